"""Hazards of a result, on its own coordinates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from finefield.data import daily, extremes, fields, times
from finefield.data.axes import layout_of
from finefield.data.inputs import Inputs
from finefield.data.resampling import variable_onto
from finefield.errors import InputError, Option
from finefield.hazards.assessment import STATISTICS, assess
from finefield.hazards.chance import GAUSSIAN_SPREAD, Level, chance_beyond, gaussian_chance
from finefield.hazards.indices import heat_index, local_percentile
from finefield.settings import Preparation, check_number
from finefield.variables import TEMPERATURE, VARIABLES, Variable

FORMAT_VERSION = 1
INHERITED = ("Conventions", "model", "settings", "inputs")


def check_converged(result: xr.Dataset) -> None:
    if result.get("diverged", xr.DataArray(0)).any():
        raise InputError("The sampler diverged in this result. Lower ", Option("guidance"), ".")
    if result.get("worse_than_prior", xr.DataArray(0)).any():
        raise InputError("This result is worse than no stations. Lower ", Option("guidance"), ".")


def chosen_extreme(result: xr.Dataset, extreme: str | None) -> xr.Dataset:
    """The minima or the maxima of a result that has both. Any other result is returned itself."""
    if extreme is not None:
        return extremes.one_extreme(result, extreme)
    if isinstance(result, xr.Dataset) and extremes.is_pair(result):
        choice = Option("extreme", value="minimum")
        raise InputError("The result has minima and maxima. Choose one, as with ", choice, ".")
    return result


def variable_of(result: xr.Dataset, needed: str = "ensemble") -> Variable:
    if isinstance(result, xr.Dataset) and {needed, "posterior_mean"} <= result.keys():
        for variable in VARIABLES.values():
            if result[needed].attrs.get("units") == variable.units:
                return variable
    raise InputError(
        f"This needs a result of `downscale`, with its {needed} and its units. A run that "
        "kept only its mean or its points has no members."
    )


def _intervals(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """When each time begins and ends. A value at an instant stands for the shortest step."""
    if "period" in field.coords:
        return times.spans_of(field)
    seconds = times.seconds_of(field)
    return seconds, seconds + min(np.diff(seconds), default=0)


def _threshold(given: Any, terrain: xr.DataArray, variable: Variable) -> Level:
    """One value, or a map on the canonical grid of `terrain`."""
    if isinstance(given, xr.DataArray):
        placed = fields.static(
            variable_onto(given, terrain, variable, "The threshold"), "The threshold"
        )
        return fields.read_variable(placed, variable, "The threshold")
    check_number(f"threshold, in {variable.units},", given, *variable.plausible)
    return float(given)


def _archive(given: xr.DataArray, inputs: Inputs) -> xr.DataArray:
    """On the result's grid. A percentile of hours is no threshold for days."""
    archive = variable_onto(given, inputs.terrain, inputs.variable, "The archive")
    begins, ends = _intervals(inputs.coarse)
    if daily.is_hourly(archive) and (ends - begins).min() >= times.SHORTEST_DAY:
        raise InputError(
            "The archive has several values a day, and the result does not. Give days."
        )
    times.check_same_length(times.with_periods(archive), inputs.coarse, "The archive")
    return archive


def _people(population: xr.DataArray, inputs: Inputs) -> np.ndarray:
    placed = inputs.on_grid(population, "The population", amount=True)
    people = fields.raw_values(fields.static(placed, "The population"), "The population")
    if (people < 0).any():
        advice = "If that marks missing cells, give it as ", Option("missing", "population"), "."
        raise InputError(f"The population is {np.nanmin(people):g} in places. ", *advice)
    return people


def _attributes(variable: Variable, time: str, below: bool, is_heat_index: bool) -> dict:
    side = "below" if below else "above"
    summed = f"{variable.difference_units} {time}"
    level = "threshold of the heat index" if is_heat_index else "threshold"
    return {
        "chance": {"long_name": f"probability of being {side} the threshold", "units": "1"},
        "area": {"long_name": f"area {side} the threshold", "units": "km2"},
        "people": {"long_name": f"people {side} the threshold", "units": "1"},
        "duration": {"long_name": f"time {side} the threshold", "units": time},
        "longest_spell": {"long_name": f"longest spell {side} the threshold", "units": time},
        "excess": {"long_name": f"how far {side} the threshold, summed over time", "units": summed},
        "threshold": {"long_name": level, "units": variable.units},
        "statistic": {"long_name": "the members' mean, and their 10th and 90th percentiles"},
    }


def hazard(
    result: xr.Dataset,
    threshold: float | xr.DataArray | None = None,
    *,
    percentile: float | None = None,
    archive: xr.DataArray | None = None,
    below: bool = False,
    population: xr.DataArray | None = None,
    humidity: xr.DataArray | None = None,
    extreme: str | None = None,
    chance_out: Any = None,
) -> xr.Dataset:
    """The `chance` of passing a threshold and the `area` that does, at each time of a result.

    With values that cover a day or less, also `duration`, `longest_spell` and `excess`, which is
    degree-days or degree-hours. The dimension `statistic` holds the members' mean and the ends of
    their 80% interval. The rasters may be on any grid.

    Args:
        threshold: in degC or mm, or a map with units.
        percentile: in place of `threshold`, of each cell's own values in `archive`.
        population: counts per cell, or a density if its units say so. It adds `people`.
        humidity: relative humidity at the result's times. The threshold is then a heat index.
        extreme: "minimum" or "maximum", of a result that has both.
        chance_out: a `netCDF4.Variable` of (time, y, x) to which `chance` is written, map by map,
            in place of being returned. Memory then does not grow with the period.
    """
    result = chosen_extreme(result, extreme)
    variable = variable_of(result)
    if (threshold is None) == (percentile is None) or (percentile is None) != (archive is None):
        choices = Option("threshold"), ", or ", Option("percentile"), " with ", Option("archive")
        raise InputError("Give either ", *choices, ".")
    if humidity is not None and (variable is not TEMPERATURE or archive is not None):
        raise InputError("The heat index needs temperatures and a threshold, not a percentile.")
    check_converged(result)
    is_series = "time" in result["posterior_mean"].dims
    if is_series and (np.diff(times.seconds_of(result["posterior_mean"])) < 0).any():
        result = result.sortby("time")
    mean = result["posterior_mean"]
    if chance_out is None and mean.size > fields.MOST_READ:
        raise InputError(
            f"The chances of this result are {mean.size:,} values, and {fields.MOST_READ:,} may "
            "be held in memory. Select fewer times, or use the command `finefield hazard`."
        )
    series = times.with_periods(fields.canonical(times.with_bounds(mean, result), "The result"))
    ground = series.isel(time=0, missing_dims="ignore").drop_vars(
        times.COORDINATES, errors="ignore"
    )
    inputs = Inputs(variable, series, ground, ground, Preparation(), sources={}, read_as={})
    layout = layout_of(mean, "The result")
    own_order = np.ix_(*map(np.argsort, layout.order))  # from the canonical order to the result's

    level: Level
    if archive is not None and percentile is not None:
        level = local_percentile(_archive(archive, inputs), percentile, variable)
    else:
        level = _threshold(threshold, ground, variable)
    if isinstance(level, np.ndarray):
        level = level[own_order]
    weights = {"area": inputs.grid.areas()[own_order]}
    if population is not None:
        weights["people"] = _people(population, inputs)[own_order]
    humid = None if humidity is None else inputs.on_grid(humidity, "The humidity")
    shape = mean.sizes.get("time", 1), *inputs.grid.shape
    chance = np.empty(shape, np.float32) if chance_out is None else chance_out
    spread_name = result["spread"].attrs.get("long_name") if "spread" in result else None
    is_gaussian = spread_name == GAUSSIAN_SPREAD and humid is None

    def read(name: str, step: int) -> np.ndarray:
        # Transposing a lazy array would build an index larger than its values, so that comes last.
        maps = result[name].variable.isel(time=step, missing_dims="ignore")
        axes = maps.get_axis_num(layout.dims)
        values = np.moveaxis(fields.raw_values(maps, "The result"), axes, (-2, -1))
        values = values.reshape(-1, *shape[1:])
        if humid is None:
            return values
        now = humid.isel(time=step, missing_dims="ignore")
        relative = fields.read_values(now, "%", "The humidity")[own_order]
        return np.stack([heat_index(one, relative) for one in values])

    def excesses() -> Iterator[np.ndarray]:
        """Fills `chance` on the way, so that the members are read once."""
        for step in range(shape[0]):
            members, centre = read("ensemble", step), read("posterior_mean", step)[0]
            if is_gaussian:
                chance[step] = gaussian_chance(centre, read("spread", step)[0], level, below=below)
            else:
                chance[step] = chance_beyond(
                    members, centre, level, below=below, is_amount=variable.accumulates
                )
            yield level - members if below else members - level

    totals, sums, time_unit = assess(excesses(), _intervals(series), weights)
    arrays: dict[str, tuple] = {"chance": (("time", *layout.dims), chance)}
    arrays |= {name: (("statistic", "time"), values) for name, values in totals.items()}
    arrays |= {name: (("statistic", *layout.dims), values) for name, values in sums.items()}
    arrays["threshold"] = layout.dims if np.ndim(level) else (), level
    arrays["statistic"] = ("statistic",), STATISTICS
    attrs = _attributes(variable, time_unit, below, humid is not None)
    for name, (dims, _) in arrays.items():
        if layout.dims[0] in dims and "crs" in mean.coords:
            attrs[name]["grid_mapping"] = "crs"
    if chance_out is not None:
        del arrays["chance"]
        auxiliary = " ".join(str(name) for name in mean.coords if name not in mean.dims)
        chance_out.setncatts(attrs["chance"] | {"coordinates": auxiliary})
    found = xr.Dataset({name: (*array, attrs[name]) for name, array in arrays.items()})
    coords = dict(mean.coords.variables)
    if "time" in coords:  # without its link to the bounds, which are not copied
        coords["time"] = xr.Variable(coords["time"].dims, coords["time"].values)
    found = (found if is_series else found.isel(time=0)).assign_coords(coords)
    inherited = {key: result.attrs[key] for key in INHERITED if key in result.attrs}
    return found.assign_attrs(inherited, finefield_hazard_format=np.int32(FORMAT_VERSION))
