"""A filmstrip of one member's reverse diffusion."""

from collections.abc import Iterator

import panel as pn
from panel import widgets

from finefield.app.dashboard.layers import SCALES, Picture
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.strip import Strip
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.experiments.filmstrip import Filmstrip
from finefield.experiments.outcome import Outcome

NOTE = """The first member, from the highest noise level σ to the lowest. The upper rows are
departures from the prior mean. kalman-sda takes one step, and the stations act after it."""
ROWS = {"noisy": "Noisy state", "clean": "Clean estimate", "fields": "That estimate as a field"}


class DiffusionView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.film = self.follow(
            "Filming", lambda: self.state.request_for(self.state.film).with_(members=1), self._steps
        )
        chart = self.state.source.chart
        self.strips = {name: Strip(f"film-{name}", chart) for name in ROWS}
        self.depends(*DISPLAY, on_session=False)

    def __panel__(self) -> pn.viewable.Viewable:
        rows = plots.grid([(strip.plot, row, 0) for row, strip in enumerate(self.strips.values())])
        return pn.Column(
            toolbar(
                control(widgets.RadioButtonGroup, self.state.param.film, width=300),
                small_print(NOTE),
            ),
            rows,
            sizing_mode="stretch_both",
        )

    def _steps(
        self, request: Request, errand: Errand
    ) -> Iterator[tuple[Filmstrip, Outcome] | None]:
        yield None
        outcome = self.service.outcome(request.with_(method="bilinear"), errand)
        yield self.service.filmstrip(request, errand), outcome

    def draw(self) -> None:
        display = self.state.display
        for name, strip in self.strips.items():
            scale = "field" if name == "fields" else "standard"
            title, labels, frames = f"{ROWS[name]} ({display.units(SCALES[scale].units)})", [], {}
            if self.film.result:
                film, outcome = self.film.result
                labels, limits = (
                    [f"σ = {sigma:.2g}" for sigma in film.sigmas],
                    SCALES[scale].limits(outcome),
                )
                frames = {
                    place: (Picture(title, values, scale, limits), outcome.backdrop)
                    for place, values in enumerate(getattr(film, name))
                }
            strip.label(title, labels)
            strip.show(frames, display)
