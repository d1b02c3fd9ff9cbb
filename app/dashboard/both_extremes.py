"""The minima and the maxima of a period, as `finefield extremes` would give them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import xarray as xr

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service, lane_of
from finefield.data.extreme_inputs import CORRELATIONS
from finefield.data.extremes import NAMES
from finefield.errors import InputError
from finefield.experiments.outcome import Outcome
from finefield.progress import Progress
from finefield.runs.extremes import both_in_memory
from finefield.runs.job import Job
from finefield.runs.memory import in_memory

NEEDS_BOTH = """This needs temperatures by the hour, or files that hold both daily extremes. Under \
“Data”, open the station minima or your own files."""


@dataclass(frozen=True)
class ExtremesRequest:
    request: Request  # of the period's first date
    dates: tuple[str, ...]
    day_starts: tuple[float, float]  # of the minima and of the maxima


@dataclass(frozen=True, eq=False)
class Extremes:
    asked: ExtremesRequest
    result: xr.Dataset
    outcome: Outcome  # of the page's own statistic, for its region

    @property
    def nbytes(self) -> int:
        return self.result.nbytes + self.outcome.nbytes


def run_extremes(service: Service, asked: ExtremesRequest, ticket: Ticket) -> Iterator[Extremes]:
    source, request = service.source, asked.request
    if (open_extreme := source.open_extreme) is None:
        raise InputError(NEEDS_BOTH)
    service.check(request, runs=2 * len(asked.dates))
    outcome = service.outcome(request.with_(method="first-guess"), ticket)

    def work(progress: Progress) -> Extremes:
        jobs, tables = {}, {}
        for statistic, start in zip(NAMES, asked.day_starts, strict=True):
            try:
                inputs, tables[statistic] = open_extreme(statistic, start)
            except InputError as error:  # its remedy is a flag that the page does not have
                cause = str(error.args[0]).partition(". ")[0]
                raise InputError(f"{cause}. {NEEDS_BOTH}") from None
            steps = [step for step, date in enumerate(inputs.dates) if date in asked.dates]
            if not steps:
                raise InputError(
                    f"The period has no whole day for the {statistic}. Choose another."
                )
            shared = CORRELATIONS[request.settings.represents]
            settings = replace(request.settings, statistic=statistic, extremes_correlation=shared)
            jobs[statistic] = Job(source.downscaler, inputs.at(steps), settings)
        result = both_in_memory(
            jobs, lambda name, report: in_memory(jobs[name], tables[name], report), progress
        )
        return Extremes(asked, result, outcome)

    yield service.get((asked,), work, lane_of(request), ticket)
