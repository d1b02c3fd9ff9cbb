"""Downscaling straight to zone means, one date after another, without keeping a map."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import blocks
from finefield.errors import InputError, Option
from finefield.hazards.results import check_converged
from finefield.progress import Progress, no_progress, part_of
from finefield.runs.job import Job
from finefield.runs.learning import with_record
from finefield.runs.memory import fill_date
from finefield.runs.result import result_of, rows_by_step
from finefield.runs.store import Store, unwritten
from finefield.zones.reading import Zones
from finefield.zones.series import name_of
from finefield.zones.tables import check_size, joined, rows_of_means
from finefield.zones.weights import Weights


def zones_only(
    job: Job,
    zones: Zones,
    observations: pd.DataFrame | None,
    work: Path,
    progress: Progress = no_progress,
) -> tuple[pd.DataFrame, xr.Dataset]:
    """What `zone_table` would give of the job's result, and that result without its maps.

    Each date waits in the folder `work`, from which the same call resumes.
    """
    if job.only:
        raise InputError(
            "Zones need the members, and keep no maps. Leave out ", Option("only"), "."
        )
    members, steps, *shape = job.shapes["ensemble"]
    check_size(zones, steps, members)
    weights = Weights.of(zones, job.inputs.grid, job.domain.region)
    table, store = job.table(observations), Store(work)
    job, progress = with_record(job, table, progress, store.work / "record")
    maps = np.empty((1 + members, *shape), np.float32)

    def reduced(step: int, rows: pd.DataFrame) -> np.ndarray:
        maps.fill(np.nan)
        views = {"posterior_mean": maps[0], "ensemble": maps[1:]}
        report = part_of(progress, step / steps, 1 / steps)
        store.keep(step, fill_date(job, step, rows, views, report))
        return weights.means(maps.reshape(len(maps), -1)[:, weights.cells])

    means = np.empty((1 + members, 2, steps, len(zones.names)))
    for step, rows in enumerate(rows_by_step(table, steps)):
        compute = functools.partial(reduced, step, table.iloc[rows])
        means[:, :, step] = blocks.remembered(work, str(step), compute).swapaxes(0, 1)
    progress(1.0)
    result = result_of(job, unwritten(job), list(map(store.record, range(steps))), table)
    check_converged(result)
    variable = job.inputs.variable
    name = name_of(variable, job.domain.statistic(job.settings))
    rows = rows_of_means(zones, name, variable, job.domain.coarse, means)
    return joined([rows], result.attrs["notes"].splitlines()), result.drop_vars(list(job.shapes))
