"""A filmstrip of one member's reverse diffusion."""

from collections.abc import Iterator

import numpy as np
import panel as pn
from panel import widgets

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import SCALES, Picture
from finefield.app.plots.maps import strip
from finefield.experiments.filmstrip import Filmstrip
from finefield.experiments.outcome import Outcome

NOTE = """The first member, from the highest noise level σ to the lowest. The first two strips are
departures from the prior mean. kalman-sda takes one step, and the stations act after it."""
ROWS = {"noisy": "Noisy state", "clean": "Clean estimate", "fields": "That estimate as a field"}
FINISHED = "Finished member"


class DiffusionView(Tab):
    controls = CONTROLS - {"members", "method", "threshold"}
    has_overlays = False

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.film = self.follow(
            "Filming", lambda: self.state.request_for(self.state.film).with_(members=1), self._steps
        )
        self.canvases = [plots.Canvas(f"film-{name}") for name in ROWS]
        self.finished = plots.Canvas("film-finished")
        self.depends(*DISPLAY, on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        cells = [(canvas.box, row, 0, 1, 3) for row, canvas in enumerate(self.canvases)]
        rows = plots.grid([*cells, (self.finished.box, 1, 3, 2, 1)])
        sampler = control(widgets.Select, self.state.param.film, width=130)
        return pn.Column(toolbar(sampler, small_print(NOTE)), rows, sizing_mode="stretch_both")

    def methods(self) -> list[str]:
        return [self.state.film]

    def captions(self) -> list[Caption]:
        return [Caption.of(self.film.result[1], scores={})] if self.film.result else []

    def _steps(self, request: Request, ticket: Ticket) -> Iterator[tuple[Filmstrip, Answer]]:
        film, service = self.service.filmstrip(request, ticket), self.service
        reference, task = service.reference(request, ticket), service.task(request, ticket)
        yield film, Answer(request, Outcome.of(reference, task, film.finished, complete=True))

    def draw(self) -> None:
        if not self.film.result:
            for canvas, title in zip(self.canvases, ROWS.values(), strict=True):
                canvas.say(f"{title}…")
            return
        (film, (_, outcome)), display = self.film.result, self.state.display

        def show(canvas: plots.Canvas, title: str, scale: str, frames: dict) -> None:
            row = Picture(title, np.stack([*frames.values()]), scale, SCALES[scale].limits(outcome))
            fields = dict(zip(frames, row.shown(display), strict=True))
            canvas.draw(strip, fields, title, row.colouring(display), outcome.reference.aspect)
            self.visit.drawn_limits = self.visit.drawn_limits | {scale: row.automatic}

        labels = [f"σ = {sigma:.2g}" for sigma in film.sigmas]
        for canvas, (name, title) in zip(self.canvases, ROWS.items(), strict=True):
            frames = dict(zip(labels, getattr(film, name), strict=True))
            show(canvas, title, "field" if name == "fields" else "standard", frames)
        member = outcome.estimate.members[0].numpy()
        show(self.finished, FINISHED, "field", {outcome.estimate.fault or "Member 1": member})
