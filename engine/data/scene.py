"""The fields of one job, checked and cut to a region, ready to become a case for any date."""

from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from scipy.interpolate import make_interp_spline
from torch import Tensor

from finefield.case import Case, relative, widen
from finefield.checkpoint import Model
from finefield.conditioning import condition
from finefield.data import fields
from finefield.errors import InputError
from finefield.observations import Window
from finefield.regrid import CoarseMap
from finefield.settings import Region, Settings

HALO = 24  # cells around the region whose terrain and stations count
COARSE_HALO = 3  # further coarse cells, for the lapse rate and the interpolation
MOST_CELLS = 4_000_000
PLAUSIBLE = (-100.0, 70.0)  # degC: beyond any air temperature measured on Earth


def cells_in(terrain: xr.DataArray, region: Region | None) -> Window:
    """The rows and columns of a canonical grid whose centres lie in the region."""
    lat, lon = terrain["lat"].values, terrain["lon"].values
    if region is None:
        return slice(0, len(lat)), slice(0, len(lon))
    west, south, east, north = region
    slack = fields.SAME_CELL * min(fields.spacing(lat), fields.spacing(lon))
    width = east - west if east > west else (east - west) % 360
    rows = np.flatnonzero((lat >= south - slack) & (lat <= north + slack))
    columns = np.flatnonzero((lon - west + slack) % 360 <= width + 2 * slack)
    extent = f"{lon[0]:g} to {lon[-1]:g} east and {lat[0]:g} to {lat[-1]:g} north"
    if not len(rows) or not len(columns):
        raise InputError(f"The region {region} is empty: the terrain covers {extent}.")
    if columns[-1] - columns[0] >= len(columns):
        raise InputError(
            f"The region {region} takes in both ends of the terrain, which covers {extent}. "
            "Check that west comes before east."
        )
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def _static(field: xr.DataArray, label: str) -> xr.DataArray:
    field = fields.canonical(field, label)
    if field.sizes.get("time", 1) > 1:
        raise InputError(f"{label} must be one map, but it has {field.sizes['time']} times.")
    return field.isel(time=0, missing_dims="ignore").drop_vars("time", errors="ignore")


def _around(coarse: xr.DataArray, fine: xr.DataArray) -> xr.DataArray:
    """The coarse cells over and next to a fine grid, in the fine grid's longitudes."""
    middle = float(fine["lon"].mean())
    lon = coarse["lon"].values
    coarse = coarse.assign_coords(lon=lon - 360 * np.round((lon - middle) / 360))
    for axis in ("lat", "lon"):
        values, (low, high) = coarse[axis].values, fine[axis].values[[0, -1]]
        margin = 2.01 * np.median(np.abs(np.diff(values)))
        order = np.argsort(values)
        near = order[(values[order] >= low - margin) & (values[order] <= high + margin)]
        if len(near) < 2:
            raise InputError("The coarse field does not cover the region. Check both extents.")
        coarse = coarse.isel({axis: near})
    return coarse


def _coarse_map(coarse: xr.DataArray, fine: xr.DataArray) -> CoarseMap:
    positions, factor = [], []
    for axis in ("lat", "lon"):
        index = make_interp_spline(coarse[axis].values, np.arange(coarse.sizes[axis]), k=1)
        # Rounding gives cells that lie exactly between two coarse ones the same owner every time.
        positions.append(torch.from_numpy(index(fine[axis].values).round(4)).float())
        factor.append(fields.spacing(coarse[axis].values) / fields.spacing(fine[axis].values))
    if min(factor) < 0.99:
        raise InputError("The coarse cells are smaller than the terrain's; they must be larger.")
    rows, columns = torch.meshgrid(positions, indexing="ij")
    return CoarseMap(
        rows, columns, (coarse.sizes["lat"], coarse.sizes["lon"]), (factor[0], factor[1])
    )


def _temperatures(field: xr.DataArray, label: str) -> Tensor:
    values = fields.read_values(field, "degC", label)
    if ((values < PLAUSIBLE[0]) | (values > PLAUSIBLE[1])).any():
        raise InputError(
            f"{label} runs from {np.nanmin(values):.0f} to {np.nanmax(values):.0f} degC, if its "
            f"units are '{field.attrs['units']}'. Check them, and its value for missing cells."
        )
    return torch.from_numpy(values)


@dataclass(frozen=True, eq=False)
class Scene:
    """Three nested windows: the region, the maps (with a halo), and their surroundings."""

    terrain: xr.DataArray  # the whole canonical grid
    region: Window
    maps: Window
    surroundings: Window
    coarse: xr.DataArray
    grid: CoarseMap  # of the surroundings
    heights: Tensor  # of the surroundings, m
    climatology: xr.DataArray | None
    coarse_heights: Tensor | None

    @classmethod
    def of(
        cls,
        coarse: xr.DataArray,
        terrain: xr.DataArray,
        *,
        region: Region | None,
        stride: int,
        climatology: xr.DataArray | None = None,
        coarse_terrain: xr.DataArray | None = None,
    ) -> "Scene":
        coarse, terrain = (
            fields.canonical(coarse, "The coarse field"),
            _static(terrain, "The terrain"),
        )
        for axis in ("lat", "lon"):
            if np.ptp(steps := np.diff(terrain[axis].values)) > 0.1 * steps.mean():
                raise InputError(f"The terrain's {axis} is unevenly spaced. Use a regular grid.")
        window = cells_in(terrain, region)
        if (size := terrain[window].size) > MOST_CELLS:
            raise InputError(
                f"The region has {size:,} cells, and the limit is {MOST_CELLS:,}. "
                "Choose a smaller region or a coarser terrain."
            )
        factor = max(
            np.median(np.diff(coarse[axis].values)) / fields.spacing(terrain[axis].values)
            for axis in ("lat", "lon")
        )
        maps = widen(window, max(HALO, round(factor)), stride, terrain.shape)
        surroundings = widen(maps, round(COARSE_HALO * factor), 1, terrain.shape)
        fine = terrain[surroundings]
        coarse = _around(coarse, fine)
        coarse_heights = None
        if coarse_terrain is not None:
            label = "The coarse terrain"
            orography = fields.on_grid_of(
                _around(_static(coarse_terrain, label), fine), coarse, label
            )
            coarse_heights = torch.from_numpy(fields.read_values(orography, "m", label))
        if climatology is not None:
            label = "The climatology"
            climatology = fields.on_grid_of(fields.canonical(climatology, label), fine, label)
            if climatology.sizes.get("time", 1) not in (1, coarse.sizes.get("time", 1)):
                raise InputError(f"{label} must be one map, or one for each of the coarse times.")
        heights = torch.from_numpy(fields.read_values(fine, "m", "The terrain"))
        if not heights[relative(window, surroundings)].isfinite().any():
            raise InputError("The region is empty: the terrain is missing in all of its cells.")
        grid = _coarse_map(coarse, fine)
        return cls(
            terrain, window, maps, surroundings, coarse, grid, heights, climatology, coarse_heights
        )

    @property
    def steps(self) -> int:
        return self.coarse.sizes.get("time", 1)

    def heights_in(self, window: Window) -> np.ndarray:
        return self.heights[relative(window, self.surroundings)].numpy()

    def case(self, model: Model, settings: Settings, step: int = 0) -> Case:
        def now(field: xr.DataArray) -> xr.DataArray:
            return field.isel(time=step % field.sizes["time"]) if "time" in field.dims else field

        date = fields.date_of(now(self.coarse))
        label = f"The coarse field{' of ' + date if date else ''}"
        coarse = _temperatures(now(self.coarse), label)
        region = relative(self.region, self.surroundings)
        if not (self.grid.repeat(coarse) + self.heights)[region].isfinite().any():
            raise InputError(
                f"{label} has no values in the region. Leave it out, or move the region."
            )
        climatology = self.climatology
        stated = settings.coarse_error
        conditioning = condition(
            self.grid,
            coarse,
            self.heights,
            coarse_error=model.config.coarse_error if stated is None else stated,
            statistic=settings.statistic or fields.statistic_of(self.coarse),
            climatology=None
            if climatology is None
            else _temperatures(now(climatology), "The climatology"),
            coarse_terrain=self.coarse_heights,
        )
        maps, device = relative(self.maps, self.surroundings), model.device
        grid = self.grid.cut(maps)
        return Case(
            model=model,
            conditioning=conditioning.cut(maps, device),
            grid=grid,
            bilinear=grid.interpolate(coarse, "bilinear").to(device),
            origin=(self.maps[0].start, self.maps[1].start),
            region=relative(self.region, self.maps),
            aspect=fields.cell_aspect(self.terrain[self.maps]),
            time=date,
            coarse_error=stated,
        )
