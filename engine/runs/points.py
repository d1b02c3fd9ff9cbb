"""A result's values at points, from each tile's estimate to the dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from finefield.core.problem import Problem
from finefield.data.readings import ELEVATIONS
from finefield.methods import Estimate
from finefield.runs.job import Job

# Of the points that one estimate holds: their rows in the table, heights in km, means, spreads, and
# members, (member, point).
PointValues = tuple[Tensor, ...]
# Not CF's longitude and latitude, of which a file's grid mapping admits one each.
EAST = {"long_name": "longitude of the point, east", "units": "degree"}
NORTH = {"long_name": "latitude of the point, north", "units": "degree"}


def point_values(problem: Problem, estimate: Estimate) -> list[PointValues]:
    if problem.points is None or estimate.points is None:
        return []
    return [(problem.points.number.cpu(), problem.points.height.cpu(), *estimate.points)]


def with_points(
    result: xr.Dataset, job: Job, dates: Sequence[list[PointValues]], value: dict[str, str]
) -> xr.Dataset:
    """`value` has the attributes of the result's own values. A point with no output is missing."""
    table, members = job.checked_points, job.members_kept
    assert table is not None
    heights = table["elevation"].where(table["elevation"].between(*ELEVATIONS))
    heights = torch.tensor(heights.to_numpy(np.float32))
    values = torch.full((2 + members, len(dates), len(table)), torch.nan)
    for step, parts in enumerate(dates):
        for rows, height, mean, spread, ensemble in parts:
            values[:, step, rows] = torch.cat([mean[None], spread[None], ensemble[:members]])
            heights[rows] = heights[rows].where(heights[rows].isfinite(), 1000 * height)
    dims, arrays = ("member", "point", "time"), values.transpose(1, 2).numpy()  # in CF's order
    spread_attrs = {"units": job.inputs.variable.difference_units}
    variables: dict[str, Any] = {
        "point_mean": (dims[1:], arrays[0], value | {"long_name": "expected reading"}),
        "point_spread": (dims[1:], arrays[1], spread_attrs | {"long_name": "its deviation"}),
    }
    if members:
        attrs = value | {"long_name": "members at the points"}
        variables["point_ensemble"] = dims, arrays[2:], attrs
    if missing := table["name"][np.isnan(arrays[0]).all(1)].tolist():
        named = "".join(filter(str.isprintable, ", ".join(missing[:10])))
        note = f"{len(missing)} point(s) lie outside the region or on missing cells: {named}."
        result.attrs["notes"] = "\n".join([*result.attrs["notes"].splitlines(), note])
    return result.assign(variables).assign_coords(
        point_name=("point", table["name"].to_numpy(object), {"long_name": "name of the point"}),
        point_lon=("point", table["lon"].to_numpy(), EAST),
        point_lat=("point", table["lat"].to_numpy(), NORTH),
        point_elevation=("point", heights.numpy(), {"long_name": "elevation", "units": "m"}),
    )
