"""The page of `finefield serve --result`: one map that pans across a whole finished run."""

import html
from collections.abc import Iterator

import numpy as np
import panel as pn
import param
from panel import widgets

from finefield.app.dashboard import page
from finefield.app.dashboard.finished import Finished, Glimpse
from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.layers import Display, Limits, Picture
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.state import Choices, choice
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.display import appearance
from finefield.app.dashboard.views.map_plot import MapPlot
from finefield.app.dashboard.views.status import activity_of, status_pane, status_text
from finefield.app.dashboard.views.viewport import Viewport
from finefield.app.dashboard.views.widgets import TITLE, button, control, small_print, toolbar
from finefield.app.plots.geography import Chart

LAYERS = {"Posterior mean": "posterior_mean", "Spread": "spread", "Member": "ensemble"}
NOTE = "Where cells outnumber pixels, the map shows every so many of them. Zoom in to see all."


class ResultState(Choices):
    day = choice([0], "Date", "The date on show. The zoom and the colour limits hold.")
    layer = choice(LAYERS, "Layer", "What the map shows.")
    member = param.Integer(1, bounds=(1, 1), doc="Which member the layer Member shows.")

    def __init__(self, run: Finished) -> None:
        super().__init__()
        self.param.day.objects = {date or "Undated": day for day, date in enumerate(run.dates)}
        self.param.member.bounds = 1, run.result.sizes["member"]
        self.defaults = self.choices()


class ResultView:
    def __init__(self, run: Finished, state: ResultState, complaint: str) -> None:
        self.run, self.state, self.complaint = run, state, complaint
        self.chart, self.status = Chart.of(run.grid), status_pane()
        self.whole = slice(0, run.grid.shape[0]), slice(0, run.grid.shape[1])
        self.viewport = Viewport(self.chart, state, (970, 650), self._moved)
        self.map = MapPlot("result", self.viewport.shared)
        self.viewport.watch(self.map.plot)
        self.limits: dict[str, Limits] = {}
        self.reader = Follower("Reading", self._wanted, self._read)
        self.reader.param.watch(self._draw, "result")
        self.reader.param.watch(self._report, ["busy", "waiting", "failure"])
        state.watch(self._moved, ["day", "layer", "member", "zoom"])
        state.watch(self._draw, ["fahrenheit"])
        self._moved()
        self.reader.visible = True

    def _moved(self, *_: object) -> None:
        self.viewport.place(self.chart.extent(self.whole))
        self.reader.follow()

    def _wanted(self) -> Glimpse:
        state, window = self.state, self.chart.cells_seen(self.viewport.view, self.whole)
        member = state.member - 1 if state.layer == "ensemble" else 0
        return Glimpse.of(state.layer, member, state.day, window, self.viewport.frame)

    def _read(self, glimpse: Glimpse, errand: Errand) -> Iterator[tuple[Glimpse, np.ndarray]]:
        yield glimpse, self.run.read(glimpse, errand)

    def refit(self) -> None:
        self.limits = {}
        self._draw()

    def _draw(self, *_: object) -> None:
        if self.reader.result is None:
            return
        glimpse, values = self.reader.result
        scale, known = (
            "spread" if glimpse.name == "spread" else "field",
            values[np.isfinite(values)],
        )
        if scale not in self.limits and known.size:
            low, high = np.quantile(known, [0.005, 0.995]).tolist()
            self.limits[scale] = low * (scale == "field"), max(high, low + 0.1)
        title = next(label for label, name in LAYERS.items() if name == glimpse.name)
        title += f" {glimpse.member + 1}" * (glimpse.name == "ensemble")
        note = "" if known.size else "There are no values here"
        picture = Picture(title, values, scale, self.limits.get(scale, (0, 1)), note)
        display = Display(self.run.variable, self.state.fahrenheit)
        top, _bottom, left, _right = glimpse.edges
        rows, columns = (
            slice(n, n + size * glimpse.skip)
            for n, size in zip((top, left), values.shape, strict=True)
        )
        self.map.show(
            picture,
            display,
            self.chart.image(display.shown(values, picture.measure), (rows, columns)),
        )

    def _report(self, *_: object) -> None:
        rows, columns = self.run.grid.shape
        headline = f"<b>{html.escape(self.run.name)}</b> &nbsp;·&nbsp; {rows:,} × {columns:,} cells"
        banners = {self.complaint: "complaint", self.reader.failure: "failure"}
        self.status.object = status_text(headline, activity_of([self.reader]), banners)


def serve_result(run: Finished) -> None:
    """Fill the present visitor's document."""
    state = ResultState(run)
    view, choices = ResultView(run, state, page.begin(state)), state.param
    pn.state.on_session_destroyed(lambda _: view.reader.cancel())
    controls = pn.Column(
        pn.pane.HTML(TITLE, margin=5),
        control(widgets.Select, choices.day),
        control(widgets.Select, choices.layer),
        *[
            control(widgets.IntSlider, choices.member)
            for _ in range(run.result.sizes["member"] > 1)
        ],
        small_print(NOTE),
        small_print(run.result.attrs.get("notes", "")),
        sizing_mode="stretch_width",
        margin=(0, 5),
    )
    refit = button(
        "automatic-limits", "Automatic", "Fit the colour scale to this view.", view.refit
    )
    page.show(
        state,
        {"tab": plots.grid([(view.map.plot, 0, 0)])},
        controls=controls,
        status=view.status,
        tabs=pn.Spacer(),
        display=toolbar(refit, pn.layout.HSpacer(), *appearance(state, run.variable)),
    )
