"""Hazards of a result, on its own coordinates."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from finefield.data import fields
from finefield.data.axes import layout_of
from finefield.data.inputs import Inputs
from finefield.data.resampling import onto
from finefield.errors import InputError
from finefield.hazards.assessment import assess
from finefield.hazards.heat_index import heat_index
from finefield.hazards.percentile import local_percentile
from finefield.settings import check_number
from finefield.variables import TEMPERATURE, VARIABLES, Variable

FORMAT_VERSION = 1
MEANINGS = {
    "chance": ("probability of being {side} the threshold", "1"),
    "area": ("area {side} the threshold", "km2"),
    "people": ("people {side} the threshold", "1"),
    "duration": ("time {side} the threshold", "{time}"),
    "longest_spell": ("longest unbroken time {side} the threshold", "{time}"),
    "excess": ("how far {side} the threshold, summed over time", "{difference} {time}"),
}


def variable_of(result: xr.Dataset) -> Variable:
    if isinstance(result, xr.Dataset) and {"ensemble", "posterior_mean"} <= result.keys():
        for variable in VARIABLES.values():
            if result["ensemble"].attrs.get("units") == variable.units:
                return variable
    raise InputError("Hazards need a result of `downscale`, with its ensemble and its units.")


def hazard(
    result: xr.Dataset,
    threshold: float | xr.DataArray | None = None,
    *,
    percentile: float | None = None,
    archive: xr.DataArray | None = None,
    below: bool = False,
    population: xr.DataArray | None = None,
    humidity: xr.DataArray | None = None,
) -> xr.Dataset:
    """The `chance` of passing a threshold and the `area` that does, at each time of a result.

    With times that are a day apart or less, also `duration`, `longest_spell` and `excess`, which
    is degree-days or degree-hours. The dimension `statistic` holds the members' mean and the ends
    of their 80% interval. The rasters may be on any grid.

    Args:
        threshold: in degC or mm, or a map with units.
        percentile: in place of `threshold`, of each cell's own values in `archive`.
        population: counts per cell, or a density if its units say so. It adds `people`.
        humidity: relative humidity at the result's times. The threshold is then a heat index.
    """
    variable = variable_of(result)
    if (threshold is None) == (percentile is None) or (percentile is None) != (archive is None):
        raise InputError(
            "Give either a threshold, or a percentile with an archive to take it from."
        )
    if humidity is not None and (variable is not TEMPERATURE or archive is not None):
        raise InputError("The heat index needs temperatures, and a threshold of its own.")
    if result.get("diverged", xr.DataArray(0)).any():
        raise InputError("The sampler diverged in this result. Run it again with a lower λ.")
    one_time = result["ensemble"].size // result.sizes.get("time", 1)
    if (size := max(one_time, result["posterior_mean"].size)) > fields.MOST_READ:
        raise InputError(
            f"Hazards of this result need {size:,} values at once, and the limit is "
            f"{fields.MOST_READ:,}. Select fewer times or a smaller region of it."
        )
    dated = "time" in result["posterior_mean"].dims
    mean, members = (
        (result[name] if dated else result[name].expand_dims("time")).transpose("time", ...)
        for name in ("posterior_mean", "ensemble")
    )
    own = result["posterior_mean"].sortby("time") if dated else result["posterior_mean"]
    if dated:
        mean, members = mean.sortby("time"), members.sortby("time")
    grid = Inputs.of(own, mean.isel(time=0, drop=True), variable=variable)
    rows, columns = (np.argsort(order) for order in layout_of(own, "The result").order)

    def theirs(values: np.ndarray) -> np.ndarray:
        """From the canonical order to the result's."""
        return values[rows][:, columns]

    level: np.ndarray | float
    if archive is not None and percentile is not None:
        archive = onto(archive, grid.terrain, "The archive")
        level = theirs(local_percentile(archive, percentile, variable))
    elif isinstance(threshold, xr.DataArray):
        placed = fields.static(onto(threshold, grid.terrain, "The threshold"), "The threshold")
        level = theirs(fields.read_variable(placed, variable, "The threshold"))
    else:
        check_number(f"threshold, in {variable.units},", threshold, *variable.plausible)
        level = float(threshold)  # type: ignore[arg-type]
    weights = {"area": theirs(grid.grid.areas())}
    if population is not None:
        placed = grid.on_grid(population, "The population", amount=True)
        weights["people"] = theirs(
            fields.raw_values(fields.static(placed, "The population"), "The population")
        )
    humid = None if humidity is None else grid.on_grid(humidity, "The humidity")

    def steps() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for step in range(len(mean)):
            drawn = fields.raw_values(members[step], "The result")
            centre = fields.raw_values(mean[step], "The result")
            if humid is not None:
                now = humid[step] if "time" in humid.dims else humid
                relative = theirs(fields.read_values(now, "%", "The humidity"))
                drawn, centre = heat_index(drawn, relative), heat_index(centre, relative)
            yield drawn, centre

    found = assess(
        steps(),
        grid.seconds.tolist(),
        level,
        weights,
        below=below,
        is_amount=variable.accumulates,
    )
    words = {
        "side": "below" if below else "above",
        "time": found.attrs.pop("time_unit", ""),
        "difference": variable.difference_units,
    }
    for name, array in found.data_vars.items():
        long_name, units = (text.format(**words) for text in MEANINGS[str(name)])
        array.attrs = {"long_name": long_name, "units": units}
    limit = {
        "long_name": "threshold" + " of the heat index" * (humid is not None),
        "units": variable.units,
    }
    found["threshold"] = ("y", "x") * isinstance(level, np.ndarray), level, limit
    for array in found.data_vars.values():
        if "y" in array.dims and "crs" in mean.coords:
            array.attrs["grid_mapping"] = "crs"
    found = found.rename(dict(zip("yx", mean.dims[1:], strict=True)))
    found = (found if dated else found.isel(time=0)).assign_coords(own.coords)
    if "time" in found.coords:
        found = found.assign_coords(time=(found["time"].dims, found["time"].values))  # no bounds
    found["statistic"].attrs["long_name"] = "the members' mean, and their 10th and 90th percentiles"
    kept = {
        key: result.attrs[key]
        for key in ("Conventions", "model", "settings", "inputs")
        if key in result.attrs
    }
    return found.assign_attrs(kept, finefield_hazard_format=np.int32(FORMAT_VERSION))
