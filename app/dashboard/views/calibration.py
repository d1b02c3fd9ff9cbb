"""Whether this case's ensemble knows how wrong it is."""

import numpy as np
import panel as pn
from bokeh import models

from finefield.app.dashboard.layers import NO_TRUTH
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.diagnostics import calibration
from finefield.diagnostics.skill import hidden_cells

NOTE = """Over the cells without a station; a calibrated ensemble follows the grey lines. The spread
of a few members is itself noisy, which flattens the first curve. A U-shaped histogram means too
little spread, and a dome too much."""
COLOUR = palette.LINES["Mean"]


class CalibrationView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.spread = plots.graph("spread-skill", "Spread and skill")
        self.ranks = plots.graph(
            "ranks", "Rank histogram", "Rank of the truth", "Frequency over the ideal"
        )
        self.reliability = plots.graph("reliability", " ", "Share of members", "Observed frequency")
        self.graphs = self.spread, self.ranks, self.reliability
        self.sources = [plots.source("x", "y") for _ in self.graphs]
        for plot, data in zip(self.graphs, self.sources, strict=True):
            is_histogram = plot is self.ranks
            if is_histogram:
                plot.vbar("x", top="y", width=0.94, source=data, color=COLOUR)
            else:
                plot.line("x", "y", source=data, color=COLOUR, line_width=2)
                plot.scatter("x", "y", source=data, color=COLOUR, size=5)
                plot.x_range.start = 0
            plot.y_range.start = 0
            plot.add_layout(
                models.Slope(
                    gradient=1 - is_histogram, y_intercept=int(is_histogram), line_color="grey"
                )
            )
        self.note = small_print(NOTE, css_classes=["calibration"])
        self.depends("threshold", "below", "fahrenheit")

    def __panel__(self) -> pn.viewable.Viewable:
        row = plots.grid([(plot, 0, column) for column, plot in enumerate(self.graphs)])
        return pn.Column(row, self.note, sizing_mode="stretch_both", max_height=620)

    def draw(self) -> None:
        if self.visit.shown is None or not (outcome := self.visit.shown.outcome).complete:
            return
        display, truth = self.state.display, outcome.backdrop.truth
        units = display.units("difference")
        curves: list = [([], [])] * len(self.graphs)
        self.spread.xaxis.axis_label = f"Spread ({units})"
        self.spread.yaxis.axis_label = f"RMSE of the members' mean ({units})"
        self.reliability.title.text = f"Reliability {display.event}"
        self.note.object = NO_TRUTH if truth is None else "Calibration needs two members or more."
        if truth is not None and outcome.has_members:
            self.note.object, sign = NOTE, -1 if display.below else 1
            members, values, _ = hidden_cells(outcome.estimate, truth, outcome.observed)
            spread = calibration.spread_skill(calibration.spread_sums(members, values))
            ranks = calibration.rank_counts(members, values)
            sums = calibration.reliability_sums(
                sign * members, sign * values, sign * display.threshold
            )
            curves = [
                display.shown(np.array(spread), "difference"),
                (np.arange(len(ranks)) + 1, ranks / ranks.mean()),
                calibration.reliability(sums),
            ]
        for data, (x, y) in zip(self.sources, curves, strict=True):
            plots.send(data, {"x": x, "y": y})
