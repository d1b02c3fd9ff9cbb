"""One visitor's sweep over λ and density."""

import functools
import time
from functools import partial

import pandas as pd
import param

from finefield.app.follower import Follower
from finefield.app.runner import Errand
from finefield.app.service import Service
from finefield.app.state import Request, State
from finefield.downscaler import asset
from finefield.experiments.outcome import Outcome
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_METHODS, SWEEP_STRENGTHS, Protocol

REDRAW_INTERVAL = 0.8  # seconds; a quick cell costs less to compute than the plots to redraw
CURVES = ("drift-kriging", "nearest", "first-guess")
METRICS = {
    "RMSE at hidden cells": "rmse",
    "CRPS at hidden cells": "crps",
    "Misfit at stations": "misfit",
}
Cell = tuple[str, float, float | str]  # method, density, λ


def request_of(view: Request, cell: Cell) -> Request:
    method, density, guidance = cell
    return view.with_(density, method=method, guidance=guidance, members=Protocol.members)


@functools.cache
def shipped_scores(service: Service) -> dict[Request, dict[str, float]]:
    """`sda` for the default view, from `finefield sweep`; nothing if other weights made it."""
    table = pd.read_csv(asset("sweep.csv"), dtype={"model": str})
    default = State(service.dates).request
    return {
        request_of(default, (row["method"], row["density"], row["guidance"])): row
        for row in table[table["model"] == service.downscaler.fingerprint].to_dict("records")
    }


class Laboratory(Follower):
    """What is quick runs as soon as the tab is open. `sda` waits to be asked."""

    metric: param.Selector = param.Selector(objects=METRICS, label="Score")
    scores = param.Dict({}, doc="By cell, those that are known.")
    strip = param.Dict({}, doc="By λ, the outcomes of the chosen method and density.")

    def __init__(self, state: State, service: Service) -> None:
        super().__init__(state, service)
        self.param.watch(self._follow, "metric")

    @property
    def strip_cells(self) -> list[Cell]:
        method = self.state.method if self.state.method in SWEEP_METHODS else "kalman-sda"
        return [(method, self.state.density, strength) for strength in SWEEP_STRENGTHS]

    def inputs(self) -> object:
        return request_of(self.state.request, self.strip_cells[0]), self.metric

    def refresh(self) -> None:
        self.run(with_sda=False)

    def run(self, *, with_sda: bool) -> None:
        view, quick, strip_cells = self.state.request, self.metric != "crps", self.strip_cells
        grid: list[Cell] = [
            (method, density, strength)
            for method in reversed(SWEEP_METHODS)
            for density in SWEEP_DENSITIES
            for strength in SWEEP_STRENGTHS
        ]
        curves = [(method, density, "auto") for method in CURVES for density in SWEEP_DENSITIES]
        cells = list(dict.fromkeys([*strip_cells, *grid, *curves]))
        scores, strip, missing = {}, {}, []
        for cell in cells:
            request = request_of(view, cell)
            outcome = self.service.cached(request, quick=quick)
            if known := outcome.scores if outcome else shipped_scores(self.service).get(request):
                scores[cell] = known
            if outcome and cell in strip_cells:
                strip[cell[2]] = outcome
            elif (cell in strip_cells or not known) and (with_sda or cell[0] != "sda"):
                missing.append(cell)
        missing.sort(key=lambda cell: cell[0] == "sda")
        activity = "Sweeping" if missing else ""
        self.param.update(scores=scores, strip=strip, activity=activity, progress=0.0, failure="")
        self.begin(partial(self._compute, view, quick, missing, strip_cells, scores, strip))

    def _compute(
        self,
        view: Request,
        quick: bool,
        missing: list[Cell],
        strip_cells: list[Cell],
        scores: dict[Cell, dict[str, float]],
        strip: dict[float | str, Outcome],
        errand: Errand,
    ) -> None:
        posted = time.monotonic()
        for done, cell in enumerate(missing, start=1):
            outcome = self.service.outcome(request_of(view, cell), errand, quick=quick)
            scores = scores | {cell: outcome.scores}
            if cell in strip_cells:
                strip = strip | {cell[2]: outcome}
            if time.monotonic() - posted > REDRAW_INTERVAL:
                posted = time.monotonic()
                self.post(errand, scores=scores, strip=strip, progress=done / len(missing))
        self.post(errand, scores=scores, strip=strip, activity="")
