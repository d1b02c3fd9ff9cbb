"""A job in this process, with its result in memory."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.data.stations import checked_table
from finefield.errors import InputError
from finefield.progress import Progress
from finefield.runs.dates import Work, run_date
from finefield.runs.job import Job
from finefield.runs.summary import result_of, rows_by_step
from finefield.runs.tiling.scratch import Scratch

MOST_VALUES = 1_000_000_000  # members x times x cells, 4 GB


@dataclass(frozen=True)
class _Arrays:
    arrays: list[np.ndarray]

    def put(self, job: Job, step: int, window: Window, maps: Sequence[np.ndarray]) -> None:
        for array, values in zip(self.arrays, maps, strict=True):
            array[..., step, *relative(window, job.domain.region)] = values


@dataclass
class _InTurn:
    job: Job
    progress: Progress
    done: float = 0.0  # dates

    def __call__(self, task: Work, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        def report(part: float) -> None:
            self.progress(
                min(1, (self.done + part * share / len(arguments)) / self.job.domain.steps)
            )

        results = []
        for own in arguments:
            report(0)
            results.append(task(self.job, report, *own))
            self.done += share / len(arguments)
        return results


def in_memory(job: Job, observations: pd.DataFrame | None, progress: Progress) -> xr.Dataset:
    if (size := math.prod(job.shapes[0])) > MOST_VALUES:
        raise InputError(
            f"The ensemble would hold {size:,} values, and the limit in memory is "
            f"{MOST_VALUES:,}. Write a store of any size with `finefield downscale --out run.zarr`."
        )
    table = checked_table(observations, job.domain, job.settings)
    sink = _Arrays([np.full(shape, np.nan, np.float32) for shape in job.shapes])
    workers, records = _InTurn(job, progress), []
    for step, rows in enumerate(rows_by_step(table, job.domain.steps)):
        with tempfile.TemporaryDirectory(prefix="finefield-") as folder:
            scratch = Scratch(Path(folder))
            records.append(run_date(job, step, table.iloc[rows], sink, scratch, workers))
    progress(1.0)
    return result_of(job, sink.arrays, records, table)
