"""A job in this process, with its result in memory."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
import xarray as xr

from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.core.threads import parallel_map
from finefield.data.domain import shape_of
from finefield.errors import InputError
from finefield.progress import Progress, no_progress, part_of
from finefield.runs.dates import Work, run_date
from finefield.runs.job import Job
from finefield.runs.learning import with_record
from finefield.runs.result import Maps, Record, result_of, rows_by_step
from finefield.runs.tiling.scratch import Scratch

MOST_VALUES = 1_000_000_000  # members x times x cells, 4 GB
BYTES_PER_CELL = 4000  # that a date takes while it is computed, with room to spare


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


def _runs_side_by_side(job: Job) -> bool:
    """Whether each core takes a date of its own. That keeps all busy, even while one reads."""
    cores = torch.get_num_threads()
    needed = cores * math.prod(shape_of(job.domain.maps)) * BYTES_PER_CELL
    is_small = len(job.tiles) == 1 and needed < psutil.virtual_memory().available
    return job.model.device.type == "cpu" and job.domain.steps > cores and is_small


def in_memory(
    job: Job, observations: pd.DataFrame | None = None, progress: Progress = no_progress
) -> xr.Dataset:
    if (size := max(map(math.prod, job.shapes.values()), default=0)) > MOST_VALUES:
        raise InputError(
            f"The {next(iter(job.shapes))} would hold {size:,} values, and the limit in memory is "
            f"{MOST_VALUES:,}. `finefield downscale` writes any size to a name that ends in .zarr."
        )
    table, steps = job.table(observations), job.domain.steps
    job, progress = with_record(job, table, progress)
    maps = {name: np.full(shape, np.nan, np.float32) for name, shape in job.shapes.items()}
    rows = rows_by_step(table, steps)

    def fill(step: int, report: Progress = no_progress) -> Record:
        views = {name: values[..., step, :, :] for name, values in maps.items()}
        return fill_date(job, step, table.iloc[rows[step]], views, report)

    # The first date does the work that all share.
    alone = 1 if _runs_side_by_side(job) else steps
    records = [fill(step, part_of(progress, step / steps, 1 / steps)) for step in range(alone)]
    for record in parallel_map(fill, range(alone, steps)):
        records.append(record)
        progress(len(records) / steps)
    progress(1.0)
    return result_of(job, maps, records, table)
