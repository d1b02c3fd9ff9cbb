"""Chances, spells and degree-days over a period, and the area and people affected."""

from functools import partial

import numpy as np
import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.exposure import Exposure, HazardRequest, exposure
from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.threshold import ThresholdView
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import ensemble
from finefield.app.plots.layers import Picture

# By variable: the title, and the colour scale, which is also the variable that sets its limits.
SPELLS = {
    "duration": ("Time {event}", "duration"),
    "longest_spell": ("Longest spell", "duration"),
    "excess": ("Excess, summed over time", "excess"),
}
TOTALS = {"area": "Area {event} (km²)", "people": "People {event}"}
NOTE = """Spells and sums are counted in each member, whose errors persist from day to day, and then
averaged. The band holds the middle 80% of the members."""


class HazardView(Tab):
    controls = CONTROLS - {"threshold"}  # which is in its own bar

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.exposure = self.follow(
            "Running the period", self._hazard_request, partial(exposure, self.service)
        )
        names = ["area"] if self.state.source.population is None else TOTALS
        self.totals = {name: plots.Canvas(f"hazard-{name}") for name in names}
        self.maps = MapSet(self, (250, 240))
        for name in ("chance", *SPELLS):
            self.maps.add(f"hazard-{name}")
        self.depends(*DISPLAY, "day", "statistic", on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        choice, source = self.state.param, self.state.source
        level = pn.Row(
            ThresholdView(self.visit), sizing_mode="stretch_width", visible=choice.local.rx.not_()
        )
        event = [
            level,
            control(widgets.IntSlider, choice.percentile, visible=choice.local),
            control(widgets.RadioButtonGroup, choice.below, width=110),
            control(widgets.Checkbox, choice.local, width=115, visible=source.archive is not None),
            control(
                widgets.Checkbox, choice.heat_index, width=90, visible=source.humidity is not None
            ),
        ]
        if source.has_period:
            event.append(control(widgets.IntSlider, choice.span))
        bar = toolbar(*event, control(widgets.RadioButtonGroup, choice.statistic, width=270))
        cells: list[tuple] = [(each.box, *divmod(n, 2)) for n, each in enumerate(self.maps.maps)]
        for row, canvas in enumerate(self.totals.values()):
            cells.append((canvas.box, row, 2, 2 // len(self.totals), 1))
        return pn.Column(bar, plots.grid(cells), small_print(NOTE), sizing_mode="stretch_both")

    def captions(self) -> list[Caption]:
        if not (result := self.exposure.result):
            return []
        requests = result.hazard_request.requests
        first = Answer(requests[0], result.outcome)
        return [Caption.of(first, scores={}, last_day=requests[-1].day, warning=result.warning)]

    def _hazard_request(self) -> HazardRequest:
        state = self.state
        requests = tuple(state.request.on(day) for day in state.period)
        threshold = state.percentile if state.local else state.threshold
        return HazardRequest(requests, threshold, state.local, state.below, state.heat_index)

    def _event(self, hazard_request: HazardRequest) -> str:
        side, display = "below" if hazard_request.below else "above", self.state.display
        if hazard_request.local:
            return f"{side} percentile {hazard_request.threshold:g}"
        level = f"{display.shown(hazard_request.threshold, 'value'):.4g} {display.units('value')}"
        return f"{side} a heat index of {level}" if hazard_request.heat_index else f"{side} {level}"

    def _pictures(self, result: Exposure, event: str) -> list[Picture]:
        found, days = result.found["Members"], [r.day for r in result.hazard_request.requests]
        chance = None
        if self.state.day in days:
            chance = 100 * found["chance"].values[days.index(self.state.day)]
        pictures = [Picture(f"Chance {event}", chance, "chance", (0, 100))]
        for name, (title, scale) in SPELLS.items():
            title = title.format(event=event)
            if name in found:
                values = found[name].sel(statistic=self.state.statistic).values
                top = float(np.ceil(np.nanmax(found[scale]))) or 1.0
                unit = found["duration"].attrs["units"]
                pictures.append(Picture(title, values, scale, (0, top), times=unit))
            else:
                note = "This needs values of a day or less"
                pictures.append(Picture(title, None, scale, (0, 1), note, times="days"))
        return pictures

    def draw(self) -> None:
        if not (result := self.exposure.result):
            return
        event = self._event(result.hazard_request)
        self.maps.show(result.outcome, self._pictures(result, event))
        dates = [self.state.source.dates[request.day] for request in result.hazard_request.requests]
        for name, canvas in self.totals.items():
            means = {label: found[name].values[0] for label, found in result.found.items()}
            _, low, high = result.found["Members"][name].values
            table = pd.DataFrame(means | {"low": low, "high": high}, dates)
            canvas.draw(ensemble.hazard_totals, table, TOTALS[name].format(event=event))
