"""A job's maps and the records of its dates, as a CF dataset on the user's own coordinates."""

import json
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import Case, relative
from finefield.core.observations import Window
from finefield.data import times
from finefield.data.station_report import (
    MOST_LISTED,
    Fate,
    describe_fates,
    describe_unused,
    unused_stations,
)
from finefield.data.stored import FORMAT_VERSION
from finefield.hazards.chance import GAUSSIAN_SPREAD
from finefield.methods import Estimate
from finefield.methods.base import WARNINGS, PosedProblem
from finefield.runs.frame import framed
from finefield.runs.job import Job
from finefield.runs.points import PointValues, point_values, with_points

Maps = dict[str, Any]  # arrays, maybe lazy, by the names in `Job.shapes`
FLAGS = {"diverged": "diverged", "worse_than_prior": "worse than no stations"}  # keys of `WARNINGS`
PER_TIME = (*FLAGS, "guidance", "coarse_error")
WEIGHT = {"long_name": "1 for a sound reading, and near 0 for an outlier", "units": "1"}
DOUBTED = 0.9  # a reading with less weight is named


class Record(NamedTuple):
    """All that a date leaves besides its maps."""

    numbers: dict[str, float]  # by the names in `PER_TIME`
    fates: np.ndarray  # of its rows of the table
    weights: np.ndarray  # the same
    scores: dict[str, dict[str, float]]  # leave-one-out, by method
    points: list[PointValues]

    @classmethod
    def of(
        cls, problem: PosedProblem, estimate: Estimate, scores: dict[str, dict[str, float]]
    ) -> Record:
        """Of a domain in one piece."""
        found = problem.fates, problem.weights, scores, point_values(problem, estimate)
        return cls(numbers_of(estimate), *found)


def numbers_of(estimate: Estimate) -> dict[str, float]:
    numbers = {name: getattr(estimate, name) for name in PER_TIME}
    return {name: np.nan if value is None else float(value) for name, value in numbers.items()}


def maps_of(job: Job, case: Case, estimate: Estimate, window: Window) -> Maps:
    """([member], y, x), on a window of the output grid that lies in the case's region."""
    if not job.shapes:
        return {}
    maps = {
        "ensemble": estimate.members,
        "posterior_mean": estimate.mean,
        "spread": estimate.spread,
        "lapse_rate": case.finish(case.conditioning.lapse),
    }
    part, inside = relative(window, case.placed_region), job.domain.within(window)
    return {name: np.where(inside, maps[name][..., *part].numpy(), np.nan) for name in job.shapes}


def rows_by_step(table: pd.DataFrame, steps: int) -> list[np.ndarray]:
    found = table.groupby("step").indices
    return [found.get(step, np.zeros(0, int)) for step in range(steps)]


def _pooled_scores(records: Sequence[Record]) -> pd.DataFrame:
    """Each method's scores over all dates, from those of each."""
    rows = [{"method": name, **own} for record in records for name, own in record.scores.items()]
    dates = pd.DataFrame(rows).set_index("method")
    means = dates[["rmse", "mae", "bias", "coverage"]].assign(rmse=dates["rmse"] ** 2)
    count = dates["count"].groupby("method", sort=False).sum()
    means = (
        means.mul(dates["count"], axis=0)
        .groupby("method", sort=False)
        .sum(min_count=1)
        .div(count, axis=0)
    )
    return means.assign(rmse=means["rmse"] ** 0.5, count=count)


def _station_variables(
    fates: np.ndarray, weights: np.ndarray, unused: pd.DataFrame
) -> dict[str, Any]:
    flags = {
        "long_name": "what became of each row of the table of stations",
        "flag_values": np.array(list(Fate), np.int8),
        "flag_meanings": " ".join(fate.name.lower() for fate in Fate),
    }
    variables: dict[str, Any] = {
        "observation_fate": ("observation", fates, flags),
        "observation_weight": ("observation", weights, WEIGHT),
    }
    if len(unused):
        for name, column, kind, meaning in (
            ("unused_station", "name", object, "station with rows that were not used"),
            ("unused_reason", "reason", object, "why they were not used"),
            ("unused_rows", "rows", np.int32, "how many they are"),
        ):
            variables[name] = "unused", unused[column].to_numpy(kind), {"long_name": meaning}
    return variables


def _describe_weights(table: pd.DataFrame, weights: np.ndarray, job: Job) -> list[str]:
    """Lines on the readings that lost most weight. The hours of a station's day are one."""
    rows = table.assign(weight=weights)[weights < DOUBTED]
    rows = rows.drop_duplicates(["station", "step", "value"]).sort_values("weight", kind="stable")
    if rows.empty:
        return []
    lines = [f"{len(rows):,} reading(s) lost weight; see observation_weight. The lowest:"]
    for row in rows[: MOST_LISTED // 2].to_dict("records"):
        name = row.get("name")
        name = f"{row['lon']:.4f} E {row['lat']:.4f} N" if pd.isna(name) else str(name)
        label = f"{''.join(filter(str.isprintable, name))} {job.inputs.dates[row['step']]}".strip()
        value = f"{row['value']:.1f} {job.inputs.variable.units}"
        lines.append(f"  {label}: {value}, weight {row['weight']:.2f}")
    return lines


def _with_times(result: xr.Dataset, coarse: xr.DataArray, statistic: str) -> xr.Dataset:
    if "time" in coarse.coords:
        attrs = {"standard_name": "time", "axis": "T"} if times.is_dated(coarse) else {}
        result = result.assign_coords(time=("time", np.atleast_1d(coarse["time"].values), attrs))
    if times.is_dated(coarse):
        result["time"].encoding = {"units": times.EPOCH, "dtype": "float64", "_FillValue": None}
        if statistic != "point" and "period" in coarse.coords:
            bounds = times.to_stamps(np.stack(times.spans_of(coarse), axis=1), coarse)
            result["time_bounds"] = ("time", "bounds"), bounds
            result["time_bounds"].encoding = dict(result["time"].encoding)
            result["time"].attrs["bounds"] = "time_bounds"
    return result if "time" in coarse.dims else result.isel(time=0)


def result_of(job: Job, maps: Maps, records: Sequence[Record], table: pd.DataFrame) -> xr.Dataset:
    """`maps` have the job's shapes, `records` has one for each date, and `table` is the job's."""
    inputs, domain = job.inputs, job.domain
    variable, statistic = inputs.variable, domain.statistic(job.settings)
    value = {"standard_name": variable.standard_names[0], "units": variable.units}
    if statistic != "point" and "time" in domain.coarse.coords:
        value["cell_methods"] = f"time: {statistic}"
    spread = GAUSSIAN_SPREAD if job.is_gaussian else "members' deviation"
    attributes = {
        "ensemble": value | {"long_name": "members"},
        "posterior_mean": value | {"long_name": "posterior mean"},
        "spread": {"units": variable.difference_units, "long_name": spread},
        "lapse_rate": {
            "units": f"{variable.difference_units} km-1",
            "long_name": "change with height in the first guess; positive in an inversion",
        },
        "diverged": {"long_name": "1 if the sampler diverged"},
        "worse_than_prior": {"long_name": "1 if guidance left the members worse than no stations"},
        "guidance": {"long_name": "guidance strength used", "units": "1"},
        # UDUNITS has no square roots, so these units are a comment.
        "coarse_error": {
            "long_name": "coarse error",
            "comment": f"in {variable.coarse_error_units}",
        },
    }
    dims = "member", "time", *domain.terrain.dims
    variables = {
        name: (dims[-array.ndim :], array, attributes[name]) for name, array in maps.items()
    }
    numbers = pd.DataFrame([record.numbers for record in records])
    numbers = numbers.astype(dict.fromkeys(FLAGS, np.int8))
    variables |= {
        name: (("time",), numbers[name].to_numpy(), attributes[name]) for name in PER_TIME
    }

    notes = [domain.coarse.attrs["note"]] if "note" in domain.coarse.attrs else []
    read_as = dict(inputs.read_as)
    if "read_as" in table.attrs:
        read_as["stations"] = table.attrs["read_as"]
    if len(table):
        fates = table["fate"].to_numpy(np.int8, copy=True)
        weights = np.full(len(table), np.nan, np.float32)
        for rows, record in zip(rows_by_step(table, len(records)), records, strict=True):
            fates[rows], weights[rows] = record.fates, record.weights
        unused = unused_stations(table, fates)
        variables |= _station_variables(fates, weights, unused)
        notes += [describe_fates(fates), *describe_unused(unused)]
        notes += _describe_weights(table, weights, job)
    notes += [WARNINGS[fault] for flag, fault in FLAGS.items() if numbers[flag].any()]
    members = np.arange(job.members_kept, dtype=np.int32)
    labels = "member", members, {"standard_name": "realization", "units": "1"}
    result = xr.Dataset(
        variables,
        {"member": labels} if job.members_kept else {},
        {
            "Conventions": "CF-1.10",
            "title": f"Downscaled {variable.name}",
            "history": f"Made by Finefield {metadata.version('finefield')}",
            "finefield_format": np.int32(FORMAT_VERSION),
            "model": job.loaded.fingerprint,
            "model_name": job.loaded.name,
            "settings": json.dumps(job.options, default=lambda number: number.item()),
            "inputs": json.dumps(inputs.sources),
            "read_as": json.dumps(read_as),
            "notes": "\n".join([*notes, *job.notes]),
        },
    )
    if job.points is not None:
        result = with_points(result, job, [record.points for record in records], value)
    if any(record.scores for record in records):
        scores = _pooled_scores(records)
        result.attrs["leave_one_out"] = scores.to_json(orient="index", double_precision=4)
    return framed(_with_times(result, domain.coarse, statistic), domain)
