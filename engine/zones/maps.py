"""Maps of a result's indices, on its own coordinates."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data import blocks, times
from finefield.data.axes import layout_of
from finefield.errors import InputError, Option
from finefield.progress import Progress, no_progress
from finefield.zones.indices import Indices
from finefield.zones.series import Result, series_of
from finefield.zones.summary import summarise

FORMAT_VERSION = 1
MOST_VALUES = 250_000_000  # members x indices x periods x cells
STATISTICS = ["mean", "spread", "low", "high"]
INHERITED = ("Conventions", "model", "settings", "inputs")


def index_maps(
    result: Result,
    indices: str | Sequence[str],
    *,
    freq: str | None = None,
    statistic: str | None = None,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> xr.Dataset:
    """Maps of xclim's indices, which are computed in each member and then summarised.

    Each index is a variable over `statistic` (mean, spread, low and high), `time` and the grid. The
    attribute `level` is the chance that the truth lies from low to high. The arguments are those of
    `zone_table`.
    """
    named = series_of(result, statistic)
    chosen, first = Indices.of(named, indices, freq), next(iter(named.values()))
    cells, attributes = np.arange(first.mean[0].size), chosen.attributes
    if (size := first.members * len(attributes) * len(chosen.periods) * len(cells)) > MOST_VALUES:
        raise InputError(
            f"The members' maps would hold {size:,} values, and the limit is {MOST_VALUES:,}. "
            "Choose fewer indices, or longer periods with ",
            Option("freq"),
            ".",
        )
    members = []
    for member in range(first.members):
        compute = functools.partial(chosen.of_member, member, cells)
        members.append(blocks.remembered(work, str(member), compute))
        progress(len(members) / first.members)

    source = first.result["posterior_mean"].isel(time=0, drop=True)
    layout = layout_of(source, "The result")
    own_order = np.ix_(*map(np.argsort, layout.order))
    maps = xr.Dataset(coords=source.coords)
    for row, (index, attrs) in enumerate(zip(chosen.chosen, attributes, strict=True)):
        *values, level = summarise(np.stack([member[row] for member in members]))
        summary = np.array(values, np.float32).reshape(len(values), -1, *first.grid.shape)
        described = attrs | {"level": level}
        if "crs" in maps.coords:
            described["grid_mapping"] = "crs"
        name = re.sub(r"\W+", "_", index.text.replace("=-", "_minus"))
        maps[name] = ("statistic", "time", *layout.dims), summary[..., *own_order], described
    bounds = times.to_seconds(chosen.periods) + np.array([0, times.DAY])
    maps["time_bounds"] = ("time", "bounds"), times.to_stamps(bounds, first.mean)
    stamps = "time", chosen.periods[:, 0], {"standard_name": "time", "bounds": "time_bounds"}
    maps = maps.assign_coords(statistic=STATISTICS, time=stamps)
    maps["time"].encoding = {"units": times.EPOCH, "dtype": "float64", "_FillValue": None}
    inherited = {key: first.result.attrs[key] for key in INHERITED if key in first.result.attrs}
    notes = "\n".join(chosen.notes)
    return maps.assign_attrs(inherited, notes=notes, finefield_index_format=FORMAT_VERSION)
