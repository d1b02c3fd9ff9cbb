"""Six linked maps, or one large one."""

import panel as pn
from panel import widgets

from finefield.app.dashboard.state import OVERVIEW
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, member_slider, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture

COLUMNS = 3
KEY = "Dots are stations; crosses are likely outliers. {}Click a cell."
CONTOUR = "The black line is where the truth crosses the threshold. "


class MapsView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.keys = self.state.source.six_maps
        self.layouts: dict[bool, tuple[MapSet, pn.pane.Bokeh]] = {}  # by whether it has six maps
        bar = toolbar(
            control(widgets.Select, self.state.param.layer, width=150, label=""),
            member_slider(self.state, "member"),
            small_print(KEY.format(CONTOUR if self.state.source.has_truth else "")),
        )
        self.page = pn.Column(bar, sizing_mode="stretch_both")
        self._layout(self.state.layer == OVERVIEW)
        self.depends(*DISPLAY, "threshold", "below", "layer", "member")

    def __panel__(self) -> pn.viewable.Viewable:
        return self.page

    def _layout(self, six: bool) -> MapSet:
        if six not in self.layouts:
            maps = MapSet(self, (260, 250) if six else (970, 570))
            names = self.keys if six else ["large"]
            pane = plots.grid(
                [(maps.add(n).plot, *divmod(i, COLUMNS)) for i, n in enumerate(names)]
            )
            self.layouts[six] = maps, pane
            self.page.append(pane)
        for kind, (_, pane) in self.layouts.items():
            pane.visible = kind == six
        return self.layouts[six][0]

    def draw(self) -> None:
        if shown := self.visit.shown:
            six, display = self.state.layer == OVERVIEW, self.state.display
            keys = self.keys if six else [self.state.layer]
            self._layout(six).show(
                shown.outcome, [picture(key, shown.outcome, display) for key in keys]
            )
