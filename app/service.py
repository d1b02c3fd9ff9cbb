"""The model and the sample, loaded once per process, and the outcome of any request."""

import functools
from collections.abc import Callable
from dataclasses import replace

import xarray as xr

from finefield.app.runner import Errand, Lane, Runner
from finefield.app.state import Request
from finefield.data.results import to_dataset
from finefield.downscaler import load_model
from finefield.experiments.outcome import Outcome
from finefield.experiments.sample import load_sample
from finefield.experiments.trial import Task, Trial
from finefield.methods import METHODS, solve


class Service:
    def __init__(self) -> None:
        self.downscaler, self.testbed, self.runner = load_model(), load_sample(), Runner()
        self.dates = [date for _, date in self.testbed.keys]

    def _task(self, request: Request, errand: Errand) -> Task:
        settings = request.settings
        assert settings.region is not None
        place = request.day, settings.region, request.use_climatology

        def prepare() -> Trial:
            trial = Trial(self.downscaler, self.testbed, *place)
            _ = trial.case  # built on the lane's thread, and not by whoever first reads it
            return trial

        trial = self.runner.get(place, prepare, "quick", errand)
        posed = request.network, settings.obs_error
        return self.runner.get((place, posed), lambda: trial.task(*posed), "quick", errand)

    @staticmethod
    def _key(request: Request, quick: bool) -> tuple[Request, bool]:
        quick = quick and METHODS[request.settings.method].mean_only is not None
        return request.with_(members=1) if quick else request, quick

    def cached(self, request: Request, *, quick: bool = False) -> Outcome | None:
        return self.runner.cached(self._key(request, quick))

    def outcome(
        self,
        request: Request,
        errand: Errand,
        progress: Callable[[float], None] = lambda _: None,
        *,
        quick: bool = False,
    ) -> Outcome:
        """Blocks, so call it from an errand. `quick` settles for a closed form."""
        key = request, quick = self._key(request, quick)
        if (outcome := self.runner.cached(key)) is not None:
            return outcome
        task, method = self._task(request, errand), METHODS[request.settings.method]

        def report(share: float) -> None:
            errand.check()
            progress(share)

        def work() -> Outcome:
            return Outcome.of(task, solve(task.problem, request.settings, report, quick=quick))

        is_slow = method.is_ensemble and method.mean_only is None
        lane: Lane = "quick" if quick else "slow" if is_slow else "ensemble"
        return self.runner.get(key, work, lane, errand)

    def dataset(self, request: Request) -> xr.Dataset:
        """As `Downscaler.downscale` would return it. Blocks."""
        task, estimate = self._task(request, Errand()), self.outcome(request, Errand()).estimate
        settings = replace(request.settings, coarse_error=self.testbed.coarse_error)
        terrain, model = self.testbed.terrain, self.downscaler.fingerprint
        return to_dataset([estimate], task.fates, task.trial.scene, terrain, settings, model)


@functools.cache
def service() -> Service:
    return Service()
