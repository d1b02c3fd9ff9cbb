"""The calibration of the ensemble on show: whether its spread matches its errors."""

import panel as pn

from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import NARROW, small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import ensemble
from finefield.app.plots.layers import NO_TRUTH
from finefield.diagnostics import calibration
from finefield.diagnostics.skill import hidden_cells

NOTE = """Over the cells without a station; a calibrated ensemble follows the grey lines. The spread
of a few members is itself noisy, which flattens the first curve. A U-shaped histogram means too
little spread, and a dome too much."""
LOW = f"@media not {NARROW} {{ :host {{ max-height: 32vw }} }}"  # keeps the graphs about square
TOO_FEW = "Calibration needs two members or more."


class CalibrationView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.canvases = [plots.Canvas(name) for name in ("spread-skill", "ranks", "reliability")]
        self.note = small_print(NOTE, css_classes=["calibration"])
        self.depends("threshold", "below", "fahrenheit")

    def __panel__(self) -> pn.viewable.Viewable:
        row = plots.grid([(canvas.box, 0, column) for column, canvas in enumerate(self.canvases)])
        return pn.Column(self.note, row, sizing_mode="stretch_both", stylesheets=[LOW])

    def draw(self) -> None:
        if self.visit.shown is None:
            return
        request, outcome = self.visit.shown
        display, truth = self.state.display, outcome.reference.truth
        if truth is None or not outcome.has_members:
            why = TOO_FEW if outcome.complete else "Drawing the members…"
            self.note.object = NO_TRUTH if truth is None else why
            for canvas in self.canvases:
                canvas.say()
            return
        self.note.object = NOTE
        label = ", ".join(filter(None, (request.settings.method, outcome.estimate.fault)))
        members, values, _ = hidden_cells(outcome.estimate, truth, outcome.observed)
        spread, ranks, reliability = self.canvases
        sums = calibration.spread_sums(members, values)
        units, factor = display.units("difference"), display.shown(1.0, "difference")
        spread.draw(ensemble.spread_skill, {label: sums}, "Spread and skill", units, factor)
        counts = calibration.rank_counts(members, values)
        ranks.draw(ensemble.rank_histogram, {label: counts}, "Rank histogram")
        sign = -1 if display.below else 1
        sums = calibration.reliability_sums(sign * members, sign * values, sign * display.threshold)
        reliability.draw(ensemble.reliability, {label: sums}, f"Reliability {display.event}")
