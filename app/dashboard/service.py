"""A model and its data, loaded once per process, and the answer to any request about them.

Every answer blocks, so ask from a follower's thread.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from finefield.app.dashboard import limits
from finefield.app.dashboard.disk_cache import DiskCache
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Lane, Runner, Ticket
from finefield.app.dashboard.sources import ServedData
from finefield.core import influence
from finefield.errors import InputError
from finefield.experiments.filmstrip import Filmstrip, filmstrip
from finefield.experiments.outcome import Outcome, ReferenceMaps
from finefield.experiments.trial import Table, Task, Trial
from finefield.methods import BASELINES, METHODS, solve, validation
from finefield.progress import Progress
from finefield.settings import Settings

LOG = logging.getLogger("finefield")
LOG.setLevel(logging.INFO)
WORTH_STORING = 1.0  # seconds of work
SUGGESTIONS = 5
Kept = TypeVar("Kept")


class Answer(NamedTuple):
    """An outcome, and the request that it answers."""

    request: Request
    outcome: Outcome


def lane_of(request: Request) -> Lane:
    return "slow" if limits.is_slow(request.settings.method) else "ensemble"


def _baselines_left_out(task: Task) -> xr.Dataset:
    if len(task.problem.stations.sound) < 2:
        raise InputError("Scores need a truth, or two stations or more to leave out in turn.")
    table = validation.scores(task.problem.stations).filter(BASELINES, axis=0)
    return table.rename_axis("method").to_xarray()


def _posterior_left_out(task: Task, settings: Settings) -> pd.Series:
    """Empty for a sampler, which would need a run for each station that is left out."""
    method, problem = METHODS[settings.method], task.problem
    if method.mean_only is None:
        return pd.Series(dtype=float)
    strength = 0.0
    if method.guided and method.strength:
        strength = method.strength(problem.stations, problem.density, settings)
    return validation.posterior_scores(problem.stations, strength)


@dataclass(frozen=True, eq=False)
class Service:
    source: ServedData
    runner: Runner
    store: DiskCache | None = None

    def get(self, key: tuple, work: Callable[[Progress], Any], lane: Lane, ticket: Ticket) -> Any:
        return self.runner.get((self.source.identity, *key), work, lane, ticket)

    def cells(self, request: Request) -> int:
        """The size of the region, if this server takes it."""
        rows, columns = self.source.grid.cells_in(request.settings.region)
        shape = rows.stop - rows.start, columns.stop - columns.start
        limits.check_region(shape)
        return shape[0] * shape[1]

    def check(self, request: Request, runs: int = 1) -> None:
        limits.check_work(self.cells(request), request.settings, runs)

    def task(self, request: Request, ticket: Ticket) -> Task:
        source, settings = self.source, request.settings
        assert settings.region is not None
        place = request.day, settings.region, request.use_climatology

        def prepare(_: Progress) -> Trial:
            trial = Trial(source.downscaler, source.data, *place, represents=settings.represents)
            _case = trial.case  # built on the lane's thread, and not by whoever first reads it
            return trial

        self.check(request)
        trial = self.get((place, settings.represents), prepare, "quick", ticket)
        posed = request.network, settings.obs_error, request.edits
        key = place, settings.represents, posed
        return self.get(key, lambda _: trial.task(*posed), "quick", ticket)

    def reference(self, request: Request, ticket: Ticket) -> ReferenceMaps:
        task, settings = self.task(request, ticket), request.settings
        key: tuple = request.day, settings.region, request.use_climatology, settings.represents
        if not self.source.has_coarse:
            key = (*key, request.network, request.edits)
        return self.get(("reference", *key), lambda _: ReferenceMaps.of(task), "quick", ticket)

    def has_closed_form(self, request: Request) -> bool:
        linear = self.source.downscaler.model.config.space.is_linear
        return linear and METHODS[request.settings.method].mean_only is not None

    def _key(self, request: Request, quick: bool) -> tuple[Request, bool]:
        quick = quick and self.has_closed_form(request)
        return request.with_(members=1) if quick else request, quick

    def cached(self, request: Request, *, quick: bool = False) -> Outcome | None:
        """The outcome if it is in memory. This does not block."""
        return self.runner.cached((self.source.identity, *self._key(request, quick)))

    def _store_for(self, request: Request) -> DiskCache | None:
        """A visitor's own stations never reach the disk."""
        uploaded = isinstance(request.network, Table) and request.network != self.source.stations
        return None if uploaded or request.edits.added or request.edits.removed else self.store

    def outcome(self, request: Request, ticket: Ticket, *, quick: bool = False) -> Outcome:
        """With `quick`, only the mean, if the method has it in closed form."""
        if (outcome := self.cached(request, quick=quick)) is not None:
            return outcome
        key = request, quick = self._key(request, quick)
        task, store = self.task(request, ticket), None if quick else self._store_for(request)
        reference, name = self.reference(request, ticket), (self.source.identity, request)
        stored = store and store.get(name)

        def work(progress: Progress) -> Outcome:
            started = time.monotonic()
            estimate = stored or solve(task.problem, request.settings, progress, quick=quick)
            if not stored and not quick:
                seconds, date = time.monotonic() - started, self.source.dates[request.day]
                LOG.info("Computed %s for %s in %.1f s", request.settings.method, date, seconds)
                if store and seconds > WORTH_STORING:
                    store.put(name, estimate)
            return Outcome.of(reference, task, estimate, complete=not quick)

        return self.get(key, work, "quick" if quick or stored else lane_of(request), ticket)

    def refine(self, request: Request, ticket: Ticket) -> Iterator[Answer]:
        """The closed form first, and the members when they are ready."""
        self.check(request)
        if self.has_closed_form(request) and not self.cached(request):
            yield Answer(request, self.outcome(request, ticket, quick=True))
        yield Answer(request, self.outcome(request, ticket))

    def each(
        self,
        requests: Sequence[Request],
        keep: Callable[[Outcome], Kept],
        ticket: Ticket,
        *,
        quick: bool = False,
    ) -> Iterator[dict[Request, Kept]]:
        """`keep` of each outcome so far: first of the cached ones, then of one more each time."""
        known = ((request, self.cached(request, quick=quick)) for request in requests)
        found = {request: keep(outcome) for request, outcome in known if outcome}
        yield found
        for request in requests:
            if request not in found:
                found = found | {request: keep(self.outcome(request, ticket, quick=quick))}
                yield found

    def scores(self, request: Request, ticket: Ticket) -> Iterator[pd.DataFrame]:
        """By method, as they come: against the truth, or without one by leaving stations out."""
        task = self.task(request, ticket)
        if task.trial.known_truth is None:
            key, settings = ("validation", request.with_(method="first-guess")), request.settings
            found = self.get(key, lambda _: _baselines_left_out(task), "ensemble", ticket)
            table = found.to_dataframe()
            if settings.method not in BASELINES:
                key = "validation", request.with_(members=1)
                own = self.get(key, lambda _: _posterior_left_out(task, settings), "quick", ticket)
                table.loc[settings.method] = own
            yield table
            return
        baselines = [name for name in reversed(BASELINES) if name in self.source.methods]
        methods = dict.fromkeys([*baselines, request.settings.method])
        requests = [request.with_(method=method) for method in methods]
        for found in self.each(requests, lambda outcome: outcome.scores, ticket):
            yield pd.DataFrame([found.get(r, {"rmse": np.nan}) for r in requests], list(methods))

    def influence(self, request: Request, place: tuple[int, int], ticket: Ticket) -> np.ndarray:
        """By Bayes' rule whatever the method, as are the suggestions."""
        request = request.with_(method="first-guess")
        task = self.task(request, ticket)

        def work(_: Progress) -> np.ndarray:
            return influence.influence(
                task.problem.posterior(1.0), place, task.station_error
            ).numpy()

        return self.get(("influence", place, request), work, "quick", ticket)

    def suggestions(self, request: Request, ticket: Ticket) -> Iterator[np.ndarray]:
        """(station, 2): rows and columns of the whole grid, the best first."""
        yield np.zeros((0, 2), int)
        request = request.with_(method="first-guess")
        task = self.task(request, ticket)

        def work(progress: Progress) -> np.ndarray:
            posterior = task.problem.posterior(1.0)
            cells = influence.suggest(posterior, SUGGESTIONS, task.station_error, progress)[0]
            return cells.numpy() + task.trial.corner

        yield self.get(("suggestions", request), work, "ensemble", ticket)

    def filmstrip(self, request: Request, ticket: Ticket) -> Filmstrip:
        request = request.with_(members=1)
        problem = self.task(request, ticket).problem
        return self.get(
            ("film", request),
            lambda progress: filmstrip(problem, request.settings, progress),
            lane_of(request),
            ticket,
        )

    def dataset(self, request: Request) -> xr.Dataset:
        """As `Downscaler.downscale` would return it."""
        task, estimate = self.task(request, Ticket()), self.outcome(request, Ticket()).estimate
        return task.result(estimate, request.settings)
