"""The fields of one job, canonical, matched to each other, and still unread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import climatology as usual
from finefield.data import daily, fields, times
from finefield.data.grids import grid_of
from finefield.data.lazy import derived, map_at
from finefield.data.places import Grid
from finefield.data.resampling import coarsen, onto
from finefield.data.units import scale_between
from finefield.errors import InputError
from finefield.settings import Preparation
from finefield.variables import TEMPERATURE, Variable

COARSE, TERRAIN = "The coarse field", "The terrain"


def _as_fraction(mask: xr.DataArray, label: str) -> xr.DataArray:
    """One map of the share of land, from a fraction, a percentage or booleans."""
    mask = fields.static(mask, label)
    scale = scale_between(mask.attrs.get("units") or "1", "1") or 1

    def read(step: int, window: Window) -> np.ndarray:
        shares = scale * map_at(mask, 0, window).astype(float)
        if ((shares < -0.01) | (shares > 1.01)).any():
            raise InputError(f"{label} must run from 0 at sea to 1 on land, or be in '%'.")
        return shares.clip(0, 1)

    return derived(read, mask, None, mask).assign_attrs(units="1")


def _output_grid(
    terrain: xr.DataArray, land: xr.DataArray | None, resolution: float | None
) -> xr.DataArray:
    """The sea goes before cells are averaged, so that its zeros do not lower the coast."""
    heights = fields.static(terrain, TERRAIN)
    for dim in heights.dims:
        if np.ptp(steps := np.diff(heights[dim].values)) > 0.1 * steps.mean():
            raise InputError(f"The terrain's {dim} is unevenly spaced. Use a regular grid.")
    if land is not None:
        whole, share = heights, onto(_as_fraction(land, "The land mask"), heights, "The land mask")

        def read(step: int, window: Window) -> np.ndarray:
            return np.where(map_at(share, 0, window) >= 0.5, map_at(whole, 0, window), np.nan)

        heights = derived(read, whole, None, whole)
    if resolution is None:
        return heights
    sides = grid_of(heights).cell_km()
    down, across = (max(1, round(resolution / side)) for side in sides)
    if (
        min(sides) > 1.5 * resolution
        or heights.shape[0] < 2 * down
        or heights.shape[1] < 2 * across
    ):
        raise InputError(
            f"The terrain has {heights.shape[0]} x {heights.shape[1]} cells of {sides[0]:.3g} x "
            f"{sides[1]:.3g} km, which cannot be averaged to a resolution of {resolution:g} km."
        )
    return heights if down == across == 1 else coarsen(heights, (down, across))


def _by_day(field: xr.DataArray, variable: Variable, how: Preparation, label: str) -> xr.DataArray:
    if how.daily is None:
        return field
    return daily.to_daily(
        field, variable, how.daily, label, time_zone=how.time_zone, day_start=how.day_start
    )


def _coarse_series(coarse: xr.DataArray, variable: Variable, how: Preparation) -> xr.DataArray:
    coarse = fields.canonical(coarse, COARSE)
    if how.running_total is not None:
        if not variable.accumulates:
            raise InputError(f"{variable.name} has no running totals. Leave that setting out.")
        coarse = daily.from_running_totals(coarse, how.running_total, COARSE)
    elif variable.accumulates:
        daily.check_not_running(coarse, variable, COARSE)
    return times.with_periods(_by_day(coarse, variable, how, COARSE))


def _keys(field: xr.DataArray, by_day: bool) -> list[str]:
    if not by_day:
        return times.dates_of(field)
    stamps = times.to_stamps(times.days_of(field) * times.DAY, field)
    return times.dates_of(xr.DataArray(stamps, {"time": stamps}))


def at_times_of(field: xr.DataArray, coarse: xr.DataArray, label: str) -> xr.DataArray:
    """A canonical field with a map for each coarse time, which is all missing if it has none."""
    count = coarse.sizes.get("time", 1)
    if times.is_dated(field) and times.is_dated(coarse):
        period = coarse["period"].values.min() if "period" in coarse.coords else times.DAY
        if daily.is_hourly(field) and period >= times.DAY and times.statistic_of(coarse) != "point":
            raise InputError(f"{label} has several times a day, and the coarse field does not.")
        by_day = period >= times.DAY and not daily.is_hourly(field)
        theirs = {key: step for step, key in enumerate(_keys(field, by_day))}
        steps = [theirs.get(key) for key in _keys(coarse, by_day)]
        if all(step is None for step in steps):
            dates = times.dates_of(field)
            raise InputError(f"{label}, {dates[0]} to {dates[-1]}, has none of the coarse times.")
    elif field.sizes.get("time", 1) == count:
        steps = list(range(count))
    else:
        raise InputError(f"{label} and the coarse field need dates, or as many maps as each other.")

    def read(step: int, window: Window) -> np.ndarray:
        if (own := steps[step]) is None:
            return np.full([axis.stop - axis.start for axis in window], np.nan)
        return map_at(field, own, window)

    return derived(read, field, coarse, field)


@dataclass(frozen=True, eq=False)
class Inputs:
    variable: Variable
    coarse: xr.DataArray
    terrain: xr.DataArray  # the output grid; missing at sea
    frame: xr.DataArray  # the same grid with the names and order that results take
    preparation: Preparation
    sources: dict[str, str]  # each input's file, or else its name
    read_as: dict[str, str]  # for each input, a sentence on how it was read
    all_land: bool = False  # whether a land mask has removed the sea
    coarse_terrain: xr.DataArray | None = None  # these two on the coarse grid
    coarse_land: xr.DataArray | None = None
    climatology: xr.DataArray | None = None  # these on the output grid
    climatology_spread: xr.DataArray | None = None
    covariates: tuple[xr.DataArray, ...] = ()
    truth: xr.DataArray | None = None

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
    ) -> "Inputs":
        """See `Downscaler.downscale`."""
        covariates = [covariates] if isinstance(covariates, xr.DataArray) else covariates
        given = {
            "coarse": coarse,
            "terrain": terrain,
            "climatology": climatology,
            "archive": archive,
            "coarse_terrain": coarse_terrain,
            "coarse_land": coarse_land,
            "land": land,
            **{f"covariate {i + 1}": raster for i, raster in enumerate(covariates)},
        }
        sources = {
            role: str(array.encoding.get("source") or array.name or "an array")
            for role, array in given.items()
            if isinstance(array, xr.DataArray)
        }
        how = preparation or Preparation()
        coarse = _coarse_series(coarse, variable, how)
        heights = _output_grid(terrain, land, how.resolution)

        def like_coarse(field: xr.DataArray, label: str) -> xr.DataArray:
            field = fields.canonical(field, label)
            return _by_day(field, variable, how, label) if daily.is_hourly(field) else field

        spread = None
        if climatology is not None and archive is not None:
            raise InputError("Give a climatology or an archive to build one from, not both.")
        if climatology is not None:
            climatology, spread = usual.from_given(climatology, coarse, heights)
        if archive is not None:
            archive = like_coarse(archive, "The archive")
            climatology, spread = usual.from_archive(archive, coarse, heights, variable)
        if truth is not None:
            truth = onto(like_coarse(truth, "The truth"), heights, "The truth")
            truth = at_times_of(truth, coarse, "The truth")
        if coarse_terrain is not None:
            coarse_terrain = fields.static(coarse_terrain, "The coarse terrain")
        if coarse_land is not None:
            coarse_land = _as_fraction(coarse_land, "The coarse land mask")
        inputs = cls(
            variable=variable,
            coarse=coarse,
            terrain=heights,
            frame=terrain
            if heights.shape == fields.canonical(terrain, TERRAIN).shape[-2:]
            else heights,
            preparation=how,
            sources=sources,
            read_as={role: f"{name}." for role, name in sources.items()},
            all_land=land is not None,
            coarse_terrain=coarse_terrain,
            coarse_land=coarse_land,
            climatology=climatology,
            climatology_spread=spread,
            covariates=tuple(
                onto(fields.static(raster, "A covariate"), heights, "A covariate")
                for raster in covariates
            ),
            truth=truth,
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

    def at(self, step: int | list[int]) -> "Inputs":
        """The same job for one or some of its times."""
        series = {
            name: field[step]
            for name in ("coarse", "climatology", "climatology_spread", "truth")
            if (field := getattr(self, name)) is not None and field.sizes.get("time", 1) > 1
        }
        return replace(self, **series)

    def on_grid(self, field: xr.DataArray, label: str, *, amount: bool = False) -> xr.DataArray:
        """Any raster on the output grid: one map, or one for each coarse time.

        An `amount` is a count per cell, whose total is kept. If its units are per area, as km-2
        is, it is a density, and becomes a count.
        """
        per_km2 = scale_between(field.attrs.get("units") or "1", "km-2") if amount else None
        placed = onto(field, self.terrain, label, amount=amount and per_km2 is None)
        if per_km2 is not None:
            density = placed

            def read(step: int, window: Window) -> np.ndarray:
                return per_km2 * map_at(density, step, window) * self.grid.areas(window)

            placed = derived(read, density, density, density).assign_attrs(units="1")
        if placed.sizes.get("time", 1) == 1:
            return fields.static(placed, label)
        return at_times_of(placed, self.coarse, label)
