"""A job in this process, with its result in memory."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.errors import InputError
from finefield.progress import Progress, no_progress, part_of
from finefield.runs.dates import Work, run_date
from finefield.runs.job import Job
from finefield.runs.learning import with_record
from finefield.runs.result import Maps, Record, result_of, rows_by_step
from finefield.runs.tiling.scratch import Scratch

MOST_VALUES = 1_000_000_000  # members x times x cells, 4 GB


def fill_date(job: Job, step: int, rows: pd.DataFrame, maps: Maps, progress: Progress) -> Record:
    """Writes one date into `maps`, each ([member], y, x) of the region. Others are dropped."""
    done = 0.0

    def write(job: Job, window: Window, parts: Maps) -> None:
        for name, values in maps.items():
            values[..., *relative(window, job.domain.region)] = parts[name]

    def in_turn(task: Work, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        nonlocal done
        results = []
        for own in arguments:
            progress(done)
            results.append(task(job, part_of(progress, done, share / len(arguments)), *own))
            done += share / len(arguments)
        return results

    with tempfile.TemporaryDirectory(prefix="finefield-") as folder:
        return run_date(job, step, rows, write, Scratch(Path(folder)), in_turn)


def in_memory(
    job: Job, observations: pd.DataFrame | None = None, progress: Progress = no_progress
) -> xr.Dataset:
    if (size := math.prod(job.shapes["ensemble"])) > MOST_VALUES:
        raise InputError(
            f"The ensemble would hold {size:,} values, and the limit in memory is "
            f"{MOST_VALUES:,}. `finefield downscale` writes any size to a name that ends in .zarr."
        )
    table, steps, records = job.table(observations), job.domain.steps, []
    job, progress = with_record(job, table, progress)
    maps = {name: np.full(shape, np.nan, np.float32) for name, shape in job.shapes.items()}
    for step, rows in enumerate(rows_by_step(table, steps)):
        views = {name: values[..., step, :, :] for name, values in maps.items()}
        report = part_of(progress, step / steps, 1 / steps)
        records.append(fill_date(job, step, table.iloc[rows], views, report))
    progress(1.0)
    return result_of(job, maps, records, table)
