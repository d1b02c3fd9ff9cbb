"""The fields of one job, canonical, matched to each other, and still unread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from finefield.data import climatology as usual
from finefield.data import daily, fields, series, times, totals
from finefield.data.description import describe
from finefield.data.free_running import sign_of_free_running
from finefield.data.grids import grid_of
from finefield.data.lazy import combined, derived, retimed
from finefield.data.places import Grid
from finefield.data.reading import with_lost_bounds
from finefield.data.resampling import centred, checked, coarsen, covering, onto, variable_onto
from finefield.data.selection import check_is_ground
from finefield.data.units import scale_between
from finefield.errors import InputError, Option
from finefield.settings import Preparation
from finefield.variables import TEMPERATURE, Variable

COARSE, TERRAIN = "The coarse field", "The terrain"
ADJUSTED = "bias_adjustment"  # the attribute of a coarse field whose bias has been removed
PROBED_CELLS = 128  # along each side of the window in which running totals are looked for


def _as_fraction(mask: xr.DataArray, label: str) -> xr.DataArray:
    """One map of the share of land, from a fraction, a percentage or booleans."""
    mask = fields.static(mask, label)
    scale = scale_between(mask.attrs.get("units") or "1", "1") or 1

    def fraction(values: np.ndarray) -> np.ndarray:
        shares = scale * values.astype(float)
        if ((shares < -0.01) | (shares > 1.01)).any():
            raise InputError(f"{label} must run from 0 at sea to 1 on land, or be in '%'.")
        return shares.clip(0, 1)

    return combined(fraction, mask).assign_attrs(units="1")


def _output_grid(
    terrain: xr.DataArray, land: xr.DataArray | None, resolution: float | None
) -> xr.DataArray:
    """The sea goes before cells are averaged, so that its zeros do not lower the coast."""
    heights = fields.static(terrain, TERRAIN)
    check_is_ground(terrain, TERRAIN)
    for dim in heights.dims:
        if np.ptp(steps := np.diff(heights[dim].values)) > 0.1 * steps.mean():
            raise InputError(f"The terrain's {dim} is unevenly spaced. Use a regular grid.")
    if land is not None:
        shares = onto(_as_fraction(land, "The land mask"), heights, "The land mask")
        heights = combined(lambda z, share: np.where(share >= 0.5, z, np.nan), heights, shares)
    if resolution is None:
        return heights
    sides = grid_of(heights).cell_km()
    down, across = (max(1, round(resolution / side)) for side in sides)
    fewest_blocks = min(heights.shape[0] // down, heights.shape[1] // across)
    if min(sides) > 1.5 * resolution or fewest_blocks < 2:
        raise InputError(
            f"The terrain has {heights.shape[0]} x {heights.shape[1]} cells of {sides[0]:.3g} x "
            f"{sides[1]:.3g} km, which cannot be averaged to a resolution of {resolution:g} km."
        )
    if down == across == 1:
        return heights
    return coarsen(checked(heights, fields.read_heights, TERRAIN), (down, across))


def _probe(field: xr.DataArray, terrain: xr.DataArray) -> xr.DataArray:
    """The part of a field around the terrain's middle."""
    fine = grid_of(terrain)
    field = centred(field, fine.lonlat_at(*fine.middle())[0].item())
    grid = grid_of(field)
    window = covering(grid.positions_of(fine, *fine.middle()), PROBED_CELLS / 2, grid.shape)
    return field[..., *window] if window else field[..., :1, :1]


def _own_values(
    field: xr.DataArray, terrain: xr.DataArray, variable: Variable, how: Preparation, label: str
) -> xr.DataArray:
    """A canonical series in which each value is that of its own interval alone."""
    field = series.along_time(with_lost_bounds(field), label)
    # A plain array may repeat a time, as long as its maps are not combined.
    if how.daily or how.running_total or times.has_bounds(field) or times.is_forecast(field):
        field = series.resolved(field, label, {})
    if not variable.accumulates or how.running_total == "no":
        return field
    if how.running_total is None:
        totals.check_amounts(_probe(field, terrain), label)
    elif label == COARSE or totals.apparent_restart(_probe(field, terrain), label):
        field = totals.from_running_totals(field, how.running_total, label)
    return field


def _keys(field: xr.DataArray, period: float) -> list[str]:
    """What two series must share at a step, when their values cover about `period` seconds."""
    seconds = times.seconds_of(field)
    if period >= 28 * times.DAY:
        return [text[:7] for text in times.texts_of(seconds, field)]
    if period >= times.SHORTEST_DAY and not daily.is_hourly(field):
        return [text[:10] for text in times.texts_of(seconds, field)]
    is_short = "period" in field.coords and field["period"].max() < times.SHORTEST_DAY
    if is_short and times.is_interval(field):
        seconds = times.spans_of(field)[1]
    return list(times.texts_of(seconds, field))


def at_times_of(field: xr.DataArray, coarse: xr.DataArray, label: str) -> xr.DataArray:
    """A canonical field with a map for each coarse time, which is all missing if it has none."""
    count = coarse.sizes.get("time", 1)
    if times.is_dated(field) and times.is_dated(coarse):
        field = times.with_periods(field)
        period = coarse["period"].values.min() if "period" in coarse.coords else times.DAY
        if daily.is_hourly(field) and period >= times.SHORTEST_DAY:
            is_total = times.is_interval(coarse) and "period" in coarse.coords
            if is_total or times.statistic_of(coarse) != "point":
                raise InputError(f"{label} has several times a day, and the coarse field does not.")
            period = 0
        elif times.is_interval(coarse) or period >= times.DAY:
            times.check_same_length(field, coarse, label)
        if "period" not in field.coords:
            period = min(period, times.DAY)
        theirs = {key: step for step, key in enumerate(_keys(field, period))}
        steps = [theirs.get(key) for key in _keys(coarse, period)]
        if all(step is None for step in steps):
            dates = times.dates_of(field)
            raise InputError(f"{label}, {dates[0]} to {dates[-1]}, has none of the coarse times.")
    elif field.sizes.get("time", 1) == count:
        steps = list(range(count))
    else:
        raise InputError(f"{label} and the coarse field need dates, or as many maps as each other.")
    return retimed(field, steps, coarse)


@dataclass(frozen=True, eq=False)
class Inputs:
    variable: Variable
    coarse: xr.DataArray
    terrain: xr.DataArray  # the output grid; missing at sea
    frame: xr.DataArray  # the same grid with the names and order that results take
    preparation: Preparation
    sources: dict[str, str]  # each input's file, or else its name
    read_as: dict[str, str]  # for each input, a sentence on how it was read
    has_coarse: bool = True  # or else `coarse` is an empty stand-in, which only gives the times
    all_land: bool = False  # whether a land mask has removed the sea
    coarse_terrain: xr.DataArray | None = None  # these two on the coarse grid
    coarse_land: xr.DataArray | None = None
    climatology: xr.DataArray | None = None  # these on the output grid
    climatology_spread: xr.DataArray | None = None
    covariates: tuple[xr.DataArray, ...] = ()
    truth: xr.DataArray | None = None
    free_running: str = ""  # what shows that the coarse field's days are not the real ones

    @classmethod
    def of(
        cls,
        coarse: xr.DataArray,
        terrain: xr.DataArray,
        *,
        variable: Variable = TEMPERATURE,
        preparation: Preparation | None = None,
        climatology: xr.DataArray | None = None,
        archive: xr.DataArray | None = None,
        coarse_terrain: xr.DataArray | None = None,
        coarse_land: xr.DataArray | None = None,
        land: xr.DataArray | None = None,
        covariates: Sequence[xr.DataArray] = (),
        truth: xr.DataArray | None = None,
    ) -> Inputs:
        """See `Downscaler.downscale`."""
        how = preparation or Preparation()
        if climatology is not None and archive is not None:
            raise InputError("Give a climatology or an archive to build one from, not both.")
        if how.running_total is not None and not variable.accumulates:
            setting = Option("running_total")
            raise InputError(f"{variable.name} has no running totals. Leave out ", setting, ".")
        sources, read_as = {}, {}

        def given(field: xr.DataArray, role: str, name: str = "") -> xr.DataArray:
            """A copy that knows its role, so that a message about it names the right remedy."""
            field = fields.checked_array(field, f"The {role.replace('_', ' ')}").copy(deep=False)
            field.encoding["role"] = role
            sources[name or role] = str(field.encoding.get("source") or field.name or "an array")
            read_as[name or role] = describe(field)
            return field

        def given_series(field: xr.DataArray, role: str, label: str) -> xr.DataArray:
            """With its periods, in days if asked. Only the coarse field must then be hourly."""
            values = _own_values(given(field, role), heights, variable, how, label)
            read_as[role] = describe(field, values=values)
            if how.daily is None or (role != "coarse" and not daily.is_hourly(values)):
                return times.with_periods(values)
            start = f"{how.day_start:g} h {how.time_zone}"
            read_as[role] += f" Reduced to the {how.daily} of days that start at {start}."
            return daily.to_daily(values, variable, how, label)

        coarse = given(coarse, "coarse")
        stated = {"real": "", "simulated": "its weather was given as simulated"}
        free_running = stated[how.weather] if how.weather else sign_of_free_running(coarse)
        if ADJUSTED in coarse.attrs and (coarse_terrain is not None or coarse_land is not None):
            twice = Option("coarse_land" if coarse_terrain is None else "coarse_terrain")
            reason = ": the coarse field's bias has been adjusted, and it would be corrected twice."
            raise InputError("Leave out ", twice, reason)
        if coarse_land is None and fields.LAND in coarse.coords:
            coarse_land = coarse[fields.LAND].reset_coords(fields.LAND, drop=True)
            coarse_land.encoding = {"source": sources["coarse"]}
        terrain = given(terrain, "terrain")
        land = None if land is None else given(land, "land")
        heights = _output_grid(terrain, land, how.resolution)
        coarse = given_series(coarse, "coarse", COARSE)
        spread = None
        if climatology is not None:
            climatology = given(climatology, "climatology")
            climatology, spread = usual.from_given(climatology, coarse, heights)
        if archive is not None:
            archive = given_series(archive, "archive", "The archive")
            climatology, spread = usual.from_archive(archive, coarse, heights, variable)
        if truth is not None:
            truth = given_series(truth, "truth", "The truth")
            if {*map(times.statistic_of, (truth, coarse))} == {"minimum", "maximum"}:
                raise InputError("The truth and the coarse field hold opposite extremes.")
            truth = variable_onto(truth, heights, variable, "The truth")
            truth = at_times_of(truth, coarse, "The truth")
        if coarse_terrain is not None:
            coarse_terrain = given(coarse_terrain, "coarse_terrain")
            check_is_ground(coarse_terrain, "The coarse terrain")
            coarse_terrain = fields.static(coarse_terrain, "The coarse terrain")
        if coarse_land is not None:
            coarse_land = _as_fraction(given(coarse_land, "coarse_land"), "The coarse land mask")
        rasters: list[xr.DataArray] = []
        for raster in [covariates] if isinstance(covariates, xr.DataArray) else covariates:
            raster = given(raster, "covariates", f"covariate {len(rasters) + 1}")
            label = f"The covariate {raster.name or len(rasters) + 1}"
            raster = checked(fields.static(raster, label), fields.checked_values, label)
            rasters.append(onto(raster, heights, label))
        is_averaged = heights.shape != fields.canonical(terrain, TERRAIN).shape[-2:]
        inputs = cls(
            variable=variable,
            coarse=coarse,
            terrain=heights,
            frame=heights if is_averaged else terrain,
            preparation=how,
            sources=sources,
            read_as=read_as,
            all_land=land is not None,
            coarse_terrain=coarse_terrain,
            coarse_land=coarse_land,
            climatology=climatology,
            climatology_spread=spread,
            covariates=tuple(rasters),
            truth=truth,
            free_running=free_running,
        )
        return inputs if how.dates is None else inputs.at(times.between(coarse, *how.dates, COARSE))

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self.terrain)

    @cached_property
    def dates(self) -> list[str]:
        return times.dates_of(self.coarse)

    @cached_property
    def seconds(self) -> np.ndarray:
        return times.seconds_of(self.coarse)

    def at(self, step: int | list[int]) -> Inputs:
        """The same job for one or some of its times."""
        chosen = {
            name: field[step]
            for name in ("coarse", "climatology", "climatology_spread", "truth")
            if (field := getattr(self, name)) is not None and field.sizes.get("time", 1) > 1
        }
        return replace(self, **chosen)

    def on_grid(self, field: xr.DataArray, label: str, *, amount: bool = False) -> xr.DataArray:
        """Any raster on the output grid: one map, or one for each coarse time.

        An `amount` is a count per cell, whose total is kept. If its units are per area, as km-2
        is, it is a density, and becomes a count.
        """
        per_km2 = scale_between(field.attrs.get("units") or "1", "km-2") if amount else None
        placed = onto(field, self.terrain, label, amount=amount and per_km2 is None)
        if per_km2 is not None:
            areas = derived(lambda step, window: self.grid.areas(window), placed, None, placed)
            placed = combined(lambda density, km2: per_km2 * density * km2, placed, areas)
            placed.attrs["units"] = "1"
        if placed.sizes.get("time", 1) == 1:
            return fields.static(placed, label)
        return at_times_of(placed, self.coarse, label)
