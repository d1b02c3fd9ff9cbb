"""Chances, spells and degree-days over a period, and the area and people affected."""

from functools import partial

import numpy as np
import panel as pn
from bokeh import models
from panel import widgets

from finefield.app.dashboard.exposure import Exposure, Question, exposure
from finefield.app.dashboard.layers import Picture
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette

MAPS = ("chance", "duration", "longest_spell", "excess")
TOTALS = {"area": "Area {event} (km²)", "people": "People {event}"}
LINES = ("Members", "Truth", "Coarse")
NOTE = """Spells and sums are counted in each member, whose errors persist from day to day, and then
averaged. The band holds the middle 80% of the members."""


class Totals:
    """A sum over the cells affected, through time."""

    def __init__(self, name: str) -> None:
        self.name, self.plot = name, plots.dated_graph(f"hazard-{name}")
        self.data = plots.source("x", "low", "high", *LINES)
        self.plot.varea(
            "x", "low", "high", source=self.data, color=palette.LINES["Members"], alpha=0.25
        )
        for line in LINES:
            style = {"source": self.data, "color": palette.LINES[line], "legend_label": line}
            self.plot.line("x", line, line_width=2, **style)
            self.plot.scatter("x", line, size=5, **style)
        tips = [(line, f"@{line}{{0,0}}") for line in LINES] + [("80%", "@low{0,0} to @high{0,0}")]
        self.plot.add_tools(
            models.HoverTool(renderers=self.plot.renderers[2:3], tooltips=tips, mode="vline")
        )
        self.plot.y_range.start, self.plot.yaxis.formatter = (
            0,
            models.NumeralTickFormatter(format="0.[0]a"),
        )
        plots.legend_below(self.plot)

    def draw(self, result: Exposure, dates: list[str], event: str) -> None:
        days, members = [r.day for r in result.question.requests], result.found["Members"]
        self.plot.title.text = TOTALS[self.name].format(event=event)
        plots.label_dates(self.plot, {day: dates[day] for day in days})
        lines = {line: np.full(len(days), np.nan) for line in LINES}
        lines |= {line: found[self.name].values[0] for line, found in result.found.items()}
        _, low, high = members[self.name].values
        plots.send(self.data, {"x": days, "low": low, "high": high} | lines)


class HazardView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.exposure = self.follow(
            "Running the period", self._question, partial(exposure, self.service)
        )
        names = ["area"] if self.state.source.population is None else TOTALS
        self.maps, self.totals = MapSet(self, (250, 240)), [Totals(name) for name in names]
        for name in MAPS:
            self.maps.add(f"hazard-{name}")
        self.depends(*DISPLAY, "day", "statistic", on_session=False)

    def __panel__(self) -> pn.viewable.Viewable:
        choice, source = self.state.param, self.state.source
        bar = toolbar(
            control(widgets.Checkbox, choice.local, width=115, disabled=source.archive is None),
            control(widgets.IntSlider, choice.percentile, disabled=choice.local.rx.not_()),
            control(
                widgets.Checkbox, choice.heat_index, width=90, disabled=source.humidity is None
            ),
            *[control(widgets.IntSlider, choice.span) for _ in range(source.has_period)],
            control(widgets.RadioButtonGroup, choice.statistic, width=270),
        )
        cells: list[tuple] = [
            (each.plot, *divmod(place, 2)) for place, each in enumerate(self.maps.maps)
        ]
        cells += [
            (totals.plot, row, 2, 2 // len(self.totals), 1)
            for row, totals in enumerate(self.totals)
        ]
        return pn.Column(bar, plots.grid(cells), small_print(NOTE), sizing_mode="stretch_both")

    def _question(self) -> Question:
        state = self.state
        requests = tuple(state.request.on(day) for day in state.period)
        threshold = state.percentile if state.local else state.threshold
        return Question(requests, threshold, state.local, state.below, state.heat_index)

    def _event(self, question: Question) -> str:
        side, display = "below" if question.below else "above", self.state.display
        if question.local:
            return f"{side} percentile {question.threshold:g}"
        level = f"{display.shown(question.threshold, 'value'):.4g} {display.units('value')}"
        return f"{side} {'a heat index of ' * question.heat_index}{level}"

    def _pictures(self, result: Exposure, event: str) -> list[Picture]:
        found, days = result.found["Members"], [r.day for r in result.question.requests]
        chance = (
            100 * found["chance"].values[days.index(self.state.day)]
            if self.state.day in days
            else None
        )
        pictures = [Picture(f"Chance {event}", chance, "chance", (0, 100))]
        unit = found.attrs.get("time_unit", "")
        titles = {
            "duration": f"Time {event}",
            "longest_spell": "Longest spell",
            "excess": "Excess, summed over time",
        }
        for name, title in titles.items():
            scale = "excess" if name == "excess" else "duration"
            if name in found:
                values = found[name].sel(statistic=self.state.statistic).values
                top = (
                    float(np.ceil(np.nanmax(found["excess" if name == "excess" else "duration"])))
                    or 1.0
                )
                pictures.append(Picture(title, values, scale, (0, top), times=unit))
            else:
                pictures.append(
                    Picture(
                        title,
                        None,
                        scale,
                        (0, 1),
                        "This needs two dates within a day",
                        times="days",
                    )
                )
        return pictures

    def draw(self) -> None:
        if result := self.exposure.result:
            event = self._event(result.question)
            self.maps.show(result.outcome, self._pictures(result, event))
            for totals in self.totals:
                totals.draw(result, self.state.source.dates, event)
