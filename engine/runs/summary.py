"""The records of all dates, and the maps, as one result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data.results import describe
from finefield.runs.dates import Record
from finefield.runs.job import Job


def rows_by_step(table: pd.DataFrame, steps: int) -> list[np.ndarray]:
    found = table.groupby("step").indices
    return [found.get(step, np.zeros(0, int)) for step in range(steps)]


def _pooled(records: Sequence[Record]) -> pd.DataFrame:
    """Each method's scores over all dates, from those of each."""
    rows = [{"method": name, **own} for record in records for name, own in record.scores.items()]
    if not rows:
        return pd.DataFrame()
    dates = pd.DataFrame(rows).set_index("method")
    means = dates[["rmse", "mae", "bias"]].assign(rmse=dates["rmse"] ** 2)
    count = dates["count"].groupby("method", sort=False).sum()
    means = means.mul(dates["count"], axis=0).groupby("method", sort=False).sum().div(count, axis=0)
    return means.assign(rmse=means["rmse"] ** 0.5, count=count)


def result_of(
    job: Job, arrays: Sequence[Any], records: Sequence[Record], table: pd.DataFrame
) -> xr.Dataset:
    fates = table["fate"].to_numpy(copy=True)
    for rows, record in zip(rows_by_step(table, len(records)), records, strict=True):
        fates[rows] = record.fates
    facts = [record.facts for record in records]
    result = describe(arrays, facts, fates, job.domain, job.settings, job.downscaler, table)
    if len(scores := _pooled(records)):
        result.attrs["leave_one_out"] = scores.to_json(orient="index", double_precision=4)
    return result
