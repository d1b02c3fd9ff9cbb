"""A sweep over λ and density, for the view that a visitor has."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from finefield.app.dashboard import limits
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import ServedData
from finefield.app.dashboard.state import State
from finefield.downscaler import asset
from finefield.errors import InputError
from finefield.experiments import study
from finefield.experiments.outcome import Outcome
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_METHODS, SWEEP_STRENGTHS, Protocol

RUNS = len(SWEEP_DENSITIES) * len(SWEEP_STRENGTHS)
Cell = tuple[str, float, float | str]  # method, density, λ


def request_of(view: Request, cell: Cell) -> Request:
    method, density, guidance = cell
    return view.with_(density, method=method, guidance=guidance, members=Protocol.members)


@functools.cache
def shipped_scores(source: ServedData) -> dict[Request, dict[str, float]]:
    """`sda` for the sample's opening view, from `finefield sweep`, if these weights made it."""
    table = pd.read_csv(asset("sweep.csv"), dtype={"model": str})
    rows = table[(table["model"] == source.downscaler.fingerprint) & source.is_testbed]
    default = State(source).request
    return {
        request_of(default, (row["method"], row["density"], row["guidance"])): row
        for row in rows.to_dict("records")
    }


@dataclass(frozen=True)
class Plan:
    view: Request
    strip: tuple[str, float]  # the method and density whose maps are shown
    quick: bool  # whether closed forms give the score
    sda_presses: int  # how often the button for the slow sampler was pressed

    @classmethod
    def of(cls, state: State, sda_presses: int) -> Plan:
        if not (state.source.has_truth and state.source.has_coarse):
            raise InputError(
                "A sweep draws its stations from a truth on a grid, under a coarse field. The "
                "sample temperature has both."
            )
        if state.stations != "Synthetic":
            raise InputError("A sweep draws its stations from a truth. Choose synthetic stations.")
        method = state.method if state.method in SWEEP_METHODS else "kalman-sda"
        view = request_of(state.request, ("kalman-sda", 1.0, 1.0))
        return cls(view, (method, state.density), state.metric != "crps", sda_presses)


class Sweep(NamedTuple):
    plan: Plan
    scores: dict[Cell, dict[str, float]]
    strip: dict[float | str, Outcome]  # by λ


def sweep(service: Service, plan: Plan, ticket: Ticket) -> Iterator[Sweep]:
    service.check(plan.view.with_(members=1) if plan.quick else plan.view, RUNS)
    if plan.sda_presses:
        slow = plan.view.with_(method="sda").settings
        limits.check_work(service.cells(plan.view), slow, RUNS, limits.MOST_SLOW_SWEEP)
    strip: list[Cell] = [(*plan.strip, strength) for strength in SWEEP_STRENGTHS]
    grid = [(run.method, run.density, run.guidance) for run in study.plan()]
    ordered = sorted([*strip, *grid], key=lambda cell: limits.is_slow(cell[0]))
    cells = {request_of(plan.view, cell): cell for cell in ordered}
    shipped = {cells[r]: row for r, row in shipped_scores(service.source).items() if r in cells}
    wanted = [
        request
        for request, cell in cells.items()
        if not limits.is_slow(cell[0])
        or service.cached(request)
        or (plan.sda_presses and (cell in strip or cell not in shipped))
    ]
    for found in service.each(wanted, lambda outcome: outcome.scores, ticket, quick=plan.quick):
        maps = (
            (cell[2], service.cached(request_of(plan.view, cell), quick=plan.quick))
            for cell in strip
        )
        scores = shipped | {cells[request]: row for request, row in found.items()}
        yield Sweep(plan, scores, {strength: outcome for strength, outcome in maps if outcome})
