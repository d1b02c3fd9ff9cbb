"""One large map with the others as thumbnails, or six maps of one size."""

import math
from functools import partial

import numpy as np
import panel as pn
from bokeh import events, models
from panel import widgets

from finefield.app.dashboard.state import OVERVIEW
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.place_search import close_up, place_search
from finefield.app.dashboard.views.readout import Readout
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import PHONE, button, control, member_slider, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture

ANSWER = "mean"
NEW_REGION = 128  # cells along a side, around a town that lies outside the present region
# The large map takes the room that its shape can fill, and the thumbnails have the rest.
STAGE = """:host {
  container-type: size; min-height: 300px;
  display: grid !important; grid-template: auto 1fr / auto 1fr
}
.large {
  grid-area: 1 / 1 / 3 / 2; height: 100cqh !important;
  width: min(100cqw - 170px, (100cqh - var(--up)) * var(--aspect) + var(--across)) !important
}
.thumbnails { grid-area: 1 / 2 / 3 / 3 }
@container (aspect-ratio < 1.1) or (width < 500px) {
  .large {
    grid-area: 1 / 1 / 2 / 3; width: 100cqw !important;
    height: min(78cqh, (100cqw - var(--across)) / var(--aspect) + var(--up)) !important
  }
  .thumbnails { grid-area: 2 / 1 / 3 / 3 }
}
@container (width < 500px) and (height < 400px) {
  .large { height: 100cqh !important }
  .thumbnails { display: none !important }
}"""
STACKED = f"@media {PHONE} {{ :host {{ min-height: 2100px }} }}"


def _tiles(boxes: list[models.Column], most_columns: int, css: str = "") -> models.Row:
    """Five or six maps in as many columns as suit the shape of the room that they are given."""
    rules = [":host { container-type: size; flex-wrap: wrap }", css]
    for least_aspect, columns in ((0, 1), (0.4, 2), (0.95, 3), (2.4, most_columns)):
        rules.append(f"""@container (aspect-ratio > {least_aspect}) {{ .bk-Column {{
          flex: none !important; width: {99.9 / columns}% !important;
          height: {99.9 / math.ceil(len(boxes) / columns)}cqh !important
        }} }}""")
    return models.Row(*boxes, sizing_mode="stretch_both", stylesheets=["\n".join(rules)])


class MapsView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        state = self.state
        self.layouts: dict[bool, tuple[MapSet, pn.Column]] = {}  # by whether it has six maps
        self.switch = button(
            "six-maps", "", "Show six maps of one size, or one large.", self._switch, width=80
        )
        bar = toolbar(
            control(widgets.Select, state.param.layer, width=135, label=""),
            member_slider(state, "member"),
            self.switch,
            place_search(state.source.chart, self._go_to, partial(setattr, visit, "complaint")),
        )
        self.readout = Readout(visit)
        self.page = pn.Column(bar, self.readout, sizing_mode="stretch_both")
        self._layout(state.layer == OVERVIEW)
        self.depends(*DISPLAY, "threshold", "below", "layer", "member")
        state.watch(self.readout.draw, ["cell", "click"])

    def __panel__(self) -> pn.viewable.Viewable:
        return self.page

    @property
    def keys(self) -> list[str]:
        """Of the layers on show, the large one first. The answer takes its place among the rest."""
        six, layer = self.state.source.six_maps, self.state.layer
        if layer == OVERVIEW:
            return six
        others = [key for key in six if key != ANSWER]
        if layer != ANSWER:
            others[others.index(layer) if layer in others else 0] = ANSWER
        return [layer, *others]

    def _switch(self) -> None:
        self.state.layer = ANSWER if self.state.layer == OVERVIEW else OVERVIEW

    def _go_to(self, cell: tuple[int, int]) -> None:
        state, chart = self.state, self.state.source.chart
        region = state.source.regions.get(state.region, state.box)
        if chart.grid.within(region, *np.reshape(cell, (2, 1))).all():
            state.zoom = close_up(chart, cell, chart.grid.cells_in(region))
        else:
            self.visit.draw_region(chart.region(chart.around(cell, NEW_REGION, chart.whole)))
        state.param.update(cell=cell, click="inspect")

    def _enlarge(self, place: int, event: events.Tap) -> None:
        self.state.layer = self.keys[place]

    def _six(self) -> tuple[MapSet, models.Row]:
        maps = MapSet(self, (260, 250))
        return maps, _tiles([maps.add(key).box for key in self.keys], 3, STACKED)

    def _stage(self) -> tuple[MapSet, models.Row]:
        maps, (first, *others) = MapSet(self, (450, 570)), self.keys
        large = maps.add(first, heading=self.state.source.quantity).box
        large.css_classes = ["large"]
        for place, key in enumerate(others, start=1):
            thumbnail = maps.add_thumbnail(key)
            thumbnail.plot.on_event(events.Tap, partial(self._enlarge, place))
        thumbnails = _tiles([each.box for each in maps.maps[1:]], 5)
        thumbnails.css_classes = ["thumbnails"]
        return maps, models.Row(large, thumbnails, stylesheets=[STAGE])

    def _layout(self, six: bool) -> MapSet:
        if six not in self.layouts:
            maps, row = self._six() if six else self._stage()
            row.sizing_mode = "stretch_both"
            pane = pn.pane.Bokeh(row, sizing_mode="stretch_both", margin=0)
            # It is hidden through a holder, as its own style overrides Bokeh's way of hiding it.
            self.layouts[six] = maps, pn.Column(pane, sizing_mode="stretch_both")
            self.page.append(self.layouts[six][1])
        for kind, (maps, holder) in self.layouts.items():
            holder.visible = maps.visible = kind == six
            for each, key in zip(maps.maps, self.keys, strict=True):
                each.plot.name = key if holder.visible else ""
        self.switch.label = "One map" if six else "Six maps"
        return self.layouts[six][0]

    def draw(self) -> None:
        maps = self._layout(self.state.layer == OVERVIEW)
        self.readout.draw()
        if shown := self.visit.shown:
            outcome, method = shown.outcome, shown.request.settings.method
            maps.show(
                outcome, [picture(key, outcome, self.state.display, method) for key in self.keys]
            )
