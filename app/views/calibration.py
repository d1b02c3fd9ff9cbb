"""Whether this case's ensemble knows how wrong it is."""

import holoviews as hv
import numpy as np
import panel as pn

from finefield.app import palette
from finefield.app.session import Session
from finefield.app.views.controls import small_print
from finefield.diagnostics import calibration
from finefield.diagnostics.skill import hidden_cells

NOTE = """Over the cells without a station; a calibrated ensemble follows the grey lines. The spread
of a few members is itself noisy, which flattens the first curve. A U-shaped histogram means too
little spread, and a dome too much."""
COLOUR = palette.LINES["Mean"]
FRAME = {"responsive": True, "show_grid": True, "toolbar": None, "shared_axes": False}


def _curve(x: np.ndarray, y: np.ndarray, *labels: str) -> hv.Overlay:
    top = max(x.max(), y.max())
    ideal = hv.Curve(([0, top], [0, top]), *labels).opts(color="grey", line_width=1)
    points = hv.Scatter((x, y), *labels).opts(color=COLOUR, size=5, tools=["hover"])
    return ideal * hv.Curve((x, y), *labels).opts(color=COLOUR) * points


class CalibrationView(pn.viewable.Viewer):
    """Drawn only while it is visible."""

    def __init__(self, session: Session, tab: int) -> None:
        super().__init__()
        self.session, self.tab = session, tab
        self.panes = [
            pn.pane.HoloViews(sizing_mode="stretch_width", height=380, linked_axes=False)
            for _ in range(3)
        ]
        self.note = small_print(NOTE, css_classes=["calibration"])
        session.param.watch(self._draw, "outcome")
        session.state.param.watch(self._draw, ["tab", "threshold"])
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        plots = pn.Row(*self.panes, sizing_mode="stretch_width")
        return pn.Column(plots, self.note, sizing_mode="stretch_both")

    def _draw(self, *_: object) -> None:
        outcome, state = self.session.outcome, self.session.state
        if outcome is None or state.tab != self.tab or not self.session.complete:
            return
        self.note.object = NOTE if outcome.has_members else "Calibration needs two members or more."
        for pane in self.panes:
            pane.visible = outcome.has_members
        if not outcome.has_members:
            return
        members, truth, _error = hidden_cells(
            outcome.estimate, outcome.truth.values, outcome.observed
        )
        spread = calibration.spread_skill(calibration.spread_sums(members, truth))
        ranks = calibration.rank_counts(members, truth)
        bars = np.arange(len(ranks) + 1) + 0.5, ranks / ranks.mean()
        histogram = hv.Histogram(bars, kdims="Rank of the truth", vdims="Frequency over the ideal")
        chances = calibration.reliability(
            calibration.reliability_sums(members, truth, state.threshold)
        )
        plots = {
            "Spread and skill": _curve(*spread, "Spread (K)", "RMSE of the members' mean (K)"),
            "Rank histogram": histogram.opts(color=COLOUR, line_color="white")
            * hv.HLine(1).opts(color="grey", line_width=1),
            f"Reliability above {state.threshold:g} °C": _curve(
                *chances, "Share of members above", "Observed frequency"
            ),
        }
        for pane, (title, plot) in zip(self.panes, plots.items(), strict=True):
            pane.object = plot.opts(title=title, **FRAME)
