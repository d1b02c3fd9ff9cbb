"""The laboratory's work: a sweep around the view that a visitor has, and the exact case."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finefield.app.dashboard import limits
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import State
from finefield.diagnostics.skill import gaussian_crps
from finefield.errors import InputError
from finefield.experiments import exact
from finefield.experiments.outcome import Outcome
from finefield.experiments.sweep import AXES, BASELINES, Cell, Sweep
from finefield.experiments.trial import NO_EDITS, Network
from finefield.methods import METHODS
from finefield.methods.sda import giving_up
from finefield.progress import Progress
from finefield.settings import Settings

MEMBERS = 2  # the fewest that give a fair score; more seeds make it steadier
REFERENCE = "kalman-sda"
exact_case = functools.cache(exact.ExactCase)


def changed(view: Request, changes: dict[str, Any]) -> Request:
    """With other values for its network's fields and its settings. A seed is of both."""
    assert isinstance(view.network, Network)
    network = replace(view.network, **{n: v for n, v in changes.items() if hasattr(Network, n)})
    settings = {name: value for name, value in changes.items() if hasattr(Settings, name)}
    return replace(view, network=network).with_(**settings)


@dataclass(frozen=True)
class Plan:
    view: Request  # of the scheme
    sweep: Sweep
    row: Any  # the value of the second axis whose maps are shown
    presses: int = 0  # of the button that runs a slow scheme

    @classmethod
    def of(cls, state: State) -> Plan:
        if not (state.source.has_truth and state.source.has_coarse):
            raise InputError(
                "A sweep draws its stations from a truth on a grid, under a coarse field. The "
                "sample temperature has both."
            )
        if state.stations != "Synthetic":
            raise InputError("A sweep draws its stations from a truth. Choose synthetic stations.")
        methods = state.scheme, REFERENCE, *BASELINES
        sweep = Sweep({state.across: (), state.up: ()}, methods, range(state.seeds))
        view = state.request_for(state.scheme).with_(members=MEMBERS)
        chosen, rows = (vars(view.settings) | vars(view.network))[state.up], sweep.values(state.up)
        view = changed(view, {name: AXES[name].values[0] for name in sweep.names})
        return cls(view, sweep, chosen if chosen in rows else rows[len(rows) // 2])

    @property
    def scheme(self) -> str:
        return self.view.settings.method

    @property
    def requests(self) -> dict[Cell, Request]:
        return {
            cell: changed(self.view, own | {"method": cell.method, "seed": cell.seed})
            for cell, own in self.sweep.cells()
        }


class Swept(NamedTuple):
    plan: Plan
    scores: dict[Cell, dict[str, float]]  # empty for a run that is still to come
    maps: dict[Cell, Outcome]  # of the plan's row
    refusal: str  # why the scheme cannot be run here, if it cannot


def _slow_outcome(service: Service, request: Request, ticket: Ticket, run: bool) -> Outcome | None:
    """From memory or the disk, or else computed if `run`. A run is given up once it diverges."""
    key = "sweep", request
    name, store = (service.source.identity, *key), service.store
    if request.edits != NO_EDITS:  # a visitor's own stations never reach the disk
        store = None
    if outcome := service.runner.cached(name):
        return outcome
    stored = store.get(name) if store else None
    if not (stored or run):
        return None
    task, reference = service.task(request, ticket), service.reference(request, ticket)

    def work(progress: Progress) -> Outcome:
        watched = METHODS[request.settings.method].watched
        assert watched
        estimate = stored or watched(task.problem, request.settings, progress, giving_up)
        if store and not stored:
            store.put(name, estimate)
        return Outcome.of(reference, task, estimate, complete=True)

    return service.get(key, work, "quick" if stored else "slow", ticket)


def _steadied(outcome: Outcome) -> dict[str, float]:
    """Its scores, with a Gaussian posterior's CRPS in closed form, free of two members' noise."""
    if (deviation := outcome.estimate.deviation) is None:
        return outcome.scores
    errors = outcome.estimate.mean.numpy() - outcome.reference.truth
    hidden = np.isfinite(errors) & ~outcome.observed
    return outcome.scores | {"crps": gaussian_crps(errors[hidden], deviation.numpy()[hidden])}


def _check(service: Service, plan: Plan, method: str) -> None:
    requests = {request for cell, request in plan.requests.items() if cell.method == method}
    runs = math.ceil(sum(request.settings.members for request in requests) / MEMBERS)
    settings = plan.view.with_(method=method, members=MEMBERS).settings
    limits.check_work(service.cells(plan.view), settings, runs, limits.MOST_SLOW_SWEEP)


def sweep(service: Service, plan: Plan, ticket: Ticket) -> Iterator[Swept]:
    """The quick methods first. If the scheme is refused, the rest still runs."""
    _check(service, plan, REFERENCE)
    requests, refusal = plan.requests, ""
    try:
        _check(service, plan, plan.scheme)
    except InputError as error:
        refusal = str(error).replace("fewer members", "fewer seeds")  # the members are fixed
    scores: dict[Cell, dict[str, float]] = {cell: {} for cell in requests}
    maps: dict[Cell, Outcome] = {}

    def find(cell: Cell, run: bool) -> None:
        request = requests[cell]
        run = run and not (refusal and cell.method == plan.scheme)
        if limits.is_slow(cell.method):
            outcome = _slow_outcome(service, request, ticket, run and plan.presses > 0)
        else:
            outcome = service.outcome(request, ticket) if run else service.cached(request)
        if outcome:
            scores[cell] = outcome.scores if cell.method == plan.scheme else _steadied(outcome)
            if cell.y == plan.row and cell.seed == 0:
                maps[cell] = outcome

    for cell in requests:
        find(cell, run=False)
    yield Swept(plan, dict(scores), dict(maps), refusal)
    # A row at a time, as a drawing costs the server and the browser more than a run.
    missing = [cell for cell in requests if not scores[cell]]
    missing.sort(key=lambda cell: limits.is_slow(cell.method))
    for _, row in itertools.groupby(missing, lambda cell: cell.y):
        for cell in row:
            find(cell, run=True)
        yield Swept(plan, dict(scores), dict(maps), refusal)


def exact_errors(
    service: Service, settings: Settings, ticket: Ticket
) -> Iterator[tuple[Settings, pd.DataFrame]]:
    """The rows of `exact.exact_errors` so far, with the settings that gave them."""

    def errors(own: Settings, density: float, _: Progress) -> pd.Series:
        return pd.Series(exact_case().errors(density, own))

    rows = []
    for density in exact.DENSITIES:
        for method in exact.METHODS:
            own = replace(settings, method=method)
            work = functools.partial(errors, own, density)
            found = service.get(("exact", own, density), work, "slow", ticket)
            rows.append({"method": method, "density": density, **found})
            yield settings, pd.DataFrame(rows)
