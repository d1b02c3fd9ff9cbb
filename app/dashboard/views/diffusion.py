"""A filmstrip of one member's reverse diffusion."""

from collections.abc import Iterator

import numpy as np
import panel as pn
from panel import widgets

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import SCALES, Picture
from finefield.app.plots.maps import strip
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
        self.canvases = [plots.Canvas(f"film-{name}") for name in ROWS]
        self.depends(*DISPLAY, on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        rows = plots.grid([(canvas.box, row, 0) for row, canvas in enumerate(self.canvases)])
        sampler = control(widgets.RadioButtonGroup, self.state.param.film, width=300)
        return pn.Column(toolbar(sampler, small_print(NOTE)), rows, sizing_mode="stretch_both")

    def _steps(
        self, request: Request, ticket: Ticket
    ) -> Iterator[tuple[Filmstrip, Outcome] | None]:
        yield None
        outcome = self.service.outcome(request.with_(method="first-guess"), ticket)
        yield self.service.filmstrip(request, ticket), outcome

    def draw(self) -> None:
        display = self.state.display
        for canvas, (name, title) in zip(self.canvases, ROWS.items(), strict=True):
            if not self.film.result:
                canvas.say(f"{title}…")
                continue
            film, outcome = self.film.result
            scale = "field" if name == "fields" else "standard"
            row = Picture(
                title, np.stack(getattr(film, name)), scale, SCALES[scale].limits(outcome)
            )
            labels = [f"σ = {sigma:.2g}" for sigma in film.sigmas]
            fields = dict(zip(labels, row.shown(display), strict=True))
            canvas.draw(strip, fields, title, row.colouring(display), outcome.reference.aspect)
