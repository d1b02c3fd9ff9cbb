"""One date with and without a record of the stations' errors on other dates."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Answer, Service, lane_of
from finefield.data.inputs import Inputs
from finefield.data.record_file import open_record
from finefield.data.station_report import Fate
from finefield.data.tables import Upload
from finefield.data.untrusted import vetted
from finefield.errors import InputError
from finefield.experiments.outcome import Outcome
from finefield.experiments.trial import NO_EDITS, Network, Table
from finefield.methods import METHODS, solve
from finefield.progress import Progress
from finefield.runs import identity
from finefield.runs.job import Job
from finefield.runs.learning import learn

MOST_STATIONS = 5000  # in an uploaded record
NEEDS_STATIONS = """A record is learned from real stations on several dates. Under “Data”, open \
the station minima or your own files, or drop a saved record here."""


@dataclass(frozen=True)
class Saved:
    """An uploaded record."""

    digest: str
    upload: Upload = field(compare=False, repr=False)

    @classmethod
    def of(cls, upload: Upload) -> Saved:
        return cls(identity.digest(upload.content), upload)

    def read(self) -> xr.Dataset:
        with tempfile.TemporaryDirectory() as sent, tempfile.TemporaryDirectory() as safe:
            (path := Path(sent, "record.nc")).write_bytes(self.upload.content)
            try:
                record = open_record(vetted([path], Path(safe))[0])
            except InputError:
                raise InputError(f"{self.upload.name} is not a record that can be read.") from None
        if record.sizes["station"] > MOST_STATIONS:
            raise InputError(f"This server takes records of up to {MOST_STATIONS:,} stations.")
        return record


@dataclass(frozen=True)
class RecordRequest:
    request: Request
    source: Saved | int  # or how many of the nearest dates to learn from
    with_today: bool  # whether the date's own stations are used


@dataclass(frozen=True, eq=False)
class Comparison:
    record: xr.Dataset
    corrected: Answer
    plain: Outcome

    @property
    def nbytes(self) -> int:
        return self.record.nbytes + self.corrected.outcome.nbytes + self.plain.nbytes


def _learned(
    service: Service, request: Request, job: Job, count: int, ticket: Ticket
) -> xr.Dataset:
    """From the dates with readings that lie nearest to the request's. `job` is of that date."""
    data, network = service.source.data, request.network
    if not isinstance(data, Inputs) or not isinstance(network, Table):
        raise InputError(NEEDS_STATIONS)
    if not request.use_climatology:
        data = replace(data, climatology=None, climatology_spread=None)
    job = replace(job, inputs=data)
    table = job.table(network.rows)
    steps = np.setdiff1d(table["step"][table["fate"] == Fate.USED], request.day)
    if not len(steps):
        raise InputError(NEEDS_STATIONS)
    steps = np.sort(steps[np.argsort(np.abs(steps - request.day), kind="stable")[:count]])
    service.check(request.with_(method="kalman", members=1), runs=len(steps))
    rows = table[table["step"].isin(steps)]
    key = "record", steps.tobytes(), network, request.use_climatology, job.settings
    return service.get(key, lambda progress: learn(job, rows, progress), "ensemble", ticket)


def compare(service: Service, asked: RecordRequest, ticket: Ticket) -> Iterator[Comparison]:
    request = asked.request
    if not METHODS[request.settings.method].is_ensemble:
        raise InputError(f"The method {request.settings.method} does not use a record.")
    if not asked.with_today:
        request = replace(request, network=Network(0.0), edits=NO_EDITS)
    task = service.task(request, ticket)
    job = task.trial.job.with_(obs_error=request.settings.obs_error)
    if isinstance(saved := asked.source, Saved):
        record = service.get((saved,), lambda _: saved.read(), "quick", ticket)
    else:
        record = _learned(service, asked.request, job, saved, ticket)
    plain, job = service.outcome(request, ticket), replace(job, record=record)

    def work(progress: Progress) -> Comparison:
        assert job.correction is not None
        problem = job.problem(job.correction.applied(task.trial.case), job.table(task.stations))
        estimate = solve(problem, request.settings, progress)
        found = Outcome.of(plain.reference, replace(task, problem=problem), estimate, complete=True)
        return Comparison(record, Answer(request, found), plain)

    yield service.get((asked,), work, lane_of(request), ticket)
