"""A job's inputs cut to a region, ready to become a case for any date."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from finefield.core.air import SAMPLES_PER_BLOCK, Air
from finefield.core.case import Case, relative
from finefield.core.checkpoint import Model
from finefield.core.coast import SHARE_DEVIATION, SHARE_OF_GAP, gap_to_land
from finefield.core.conditioning import condition
from finefield.core.geometry import PlaceAndTime
from finefield.core.ground import Land
from finefield.core.networks.stations import STANDARD_LAPSE
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap
from finefield.core.runtime import CPU
from finefield.data import fields, times
from finefield.data.domain import Domain, shape_of, uncovered
from finefield.data.grids import grid_of
from finefield.data.inputs import Inputs
from finefield.data.places import Grid, near, strips
from finefield.data.resampling import covering, onto
from finefield.data.surroundings import Surroundings
from finefield.errors import InputError
from finefield.settings import Cells, Region, Settings

MOST_CELLS = 4_000_000  # in one piece
# Errors at real thermometers last less from day to day than an analysis's: benchmarks/extremes.py.
AIR_PERSISTENCE = 0.6


class EmptyError(InputError):
    """There is nothing to downscale here. A tiled run skips such a tile."""


def _coarse_map(coarse: Grid, held: Surroundings) -> tuple[CoarseMap, Window]:
    """With the coarse cells over and next to some cells of the fine grid."""
    whole, rows, columns = held.whole, held.lines[0][:, None], held.lines[1][None]
    # Rounding gives cells that lie exactly between two coarse ones the same owner every time.
    found = [
        [axis.round(4) for axis in coarse.positions_of(whole.fine, strip, columns)]
        for strip in strips(rows, columns)
    ]
    down, across = (np.concatenate(parts, axis=None) for parts in zip(*found, strict=True))
    cut = covering((down, across), 2.01, coarse.shape)
    if cut is None or min(shape := shape_of(cut)) < 2:
        raise EmptyError(*uncovered(coarse, whole.fine).args)

    def placed(axis: np.ndarray, part: slice) -> Tensor:
        return torch.from_numpy(np.nan_to_num(axis - part.start, nan=-2)).float().to(held.device)

    parts = [torch.broadcast_tensors(*map(placed, pair, cut, strict=True)) for pair in found]
    ys, xs = (torch.cat(axis) for axis in zip(*parts, strict=True))
    sample = held.sample() if held.is_sampled else None
    return CoarseMap(ys, xs, shape, whole.factor, sample), cut


def _at(field: xr.DataArray, step: int) -> xr.DataArray:
    return field[step % field.sizes["time"]] if "time" in field.dims else field


@dataclass(frozen=True, eq=False)
class Scene(Domain):
    """A domain, or a tile of one, with its terrain read and its coarse field cut to fit."""

    held: Surroundings
    grid: CoarseMap  # of the cells that are held; it and all other tensors are on their device
    heights: Tensor  # of the same cells, m
    whole: Domain

    @classmethod
    def of(cls, inputs: Inputs, *, region: Region | Cells | None, stride: int) -> Scene:
        domain = Domain.of(inputs, region=region, stride=stride)
        return cls.cut(domain, domain.region, domain.maps, domain.surroundings, CPU)

    @classmethod
    def cut(
        cls, whole: Domain, region: Window, maps: Window, around: Window, device: torch.device
    ) -> Scene:
        """A tile keeps the whole domain's factor, cell shape and covariate ranges."""
        held = Surroundings(whole, maps, around, device)
        grid, cut = _coarse_map(grid_of(whole.coarse), held)
        heights = held.read(
            "terrain", lambda w: fields.read_heights(whole.terrain[w], "The terrain")
        )
        if not np.isfinite(heights[held.part(region)]).any():
            raise EmptyError("The region is empty: the terrain is missing in all of its cells.")
        placed = whole.inputs, whole.box, region, maps, around, whole.coarse[..., *cut]
        tensor = torch.from_numpy(heights).to(device)
        return cls(*placed, whole.factor, whole.cell_km, held, grid, tensor, whole)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.held.device)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.within(self.region)

    @cached_property
    def grid_of_maps(self) -> CoarseMap:
        return self.grid.cut(self.held.part(self.maps))

    def heights_in(self, window: Window) -> np.ndarray:
        return self.heights[self.held.part(window)].cpu().numpy()

    def read(self, field: xr.DataArray, units: str | None, label: str, step: int = 0) -> np.ndarray:
        """The region of a field from `Inputs.on_grid`; as it is, if `units` is None."""
        part = _at(field, step)[self.region]
        values = fields.read_values(part, units, label) if units else fields.raw_values(part, label)
        return np.where(self.inside, values, np.nan)

    def truth(self, step: int = 0) -> xr.DataArray | None:
        """In the variable's units; missing where the terrain is."""
        if self.inputs.truth is None:
            return None
        part, variable = _at(self.inputs.truth, step)[self.region], self.inputs.variable
        kept = self.inside & np.isfinite(self.heights_in(self.region))
        values = np.where(kept, fields.read_variable(part, variable, "The truth"), np.nan)
        return part.copy(data=values).assign_attrs(units=variable.units)

    def _on_coarse_grid(self, field: xr.DataArray, label: str) -> xr.DataArray:
        return onto(field, _at(self.coarse, 0), label)

    @cached_property
    def coarse_heights(self) -> Tensor | None:
        """The coarse model's own orography, in m. Where it has none, the terrain's serves."""
        if self.inputs.coarse_terrain is None:
            return None
        label = "The coarse terrain"
        field = self._on_coarse_grid(self.inputs.coarse_terrain, label)
        heights = self._tensor(fields.read_heights(field, label))
        return heights.where(heights.isfinite(), self.grid.block_mean(self.heights))

    @cached_property
    def _shares_of_land(self) -> tuple[Tensor, Tensor] | None:
        """Of each coarse cell: in the coarse model, and among the output's cells."""
        if self.inputs.coarse_land is None or self.inputs.variable.accumulates:
            return None
        share = self._on_coarse_grid(self.inputs.coarse_land, "The coarse land mask").values
        is_land = ((self.heights > 0) | self.inputs.all_land).float()
        is_land[self.heights.isnan()] = torch.nan
        return self._tensor(share.astype(np.float32)), self.grid.block_mean(is_land)

    @cached_property
    def covariates(self) -> Tensor:
        """(raster, y, x) on the maps: 0 at each raster's median, and 1 far from it."""
        maps = [torch.zeros(0, *shape_of(self.maps))]
        ranges = self.whole.covariate_ranges
        for raster, (median, scale) in zip(self.inputs.covariates, ranges, strict=True):
            values = fields.raw_values(raster[self.maps], "A covariate").astype(np.float32)
            values[~np.isfinite(values + self.heights_in(self.maps))] = np.nan
            values -= median
            maps.append(torch.from_numpy(np.nan_to_num(values / scale).clip(-2, 2))[None].float())
        return torch.cat(maps).to(self.held.device)

    def coarse_at(self, step: int) -> Tensor:
        """(coarse y, coarse x), in the variable's units."""
        if not self.inputs.has_coarse:
            return STANDARD_LAPSE * self.grid.block_mean(self.heights) / 1000
        date = self.inputs.dates[step]
        label = f"The coarse field{' of ' + date if date else ''}"
        values = fields.read_variable(_at(self.coarse, step), self.inputs.variable, label)
        coarse, region = self._tensor(values), self.held.part(self.region)
        if not (self.grid.repeat(coarse) + self.heights)[region].isfinite().any():
            raise EmptyError(
                f"{label} has no values in the region. Leave it out, or move the region."
            )
        return coarse

    def _gap_to_land(self, coarse: Tensor) -> Tensor | None:
        shares = self._shares_of_land
        return None if shares is None else gap_to_land(coarse, *shares, self.coarse_heights)

    def on_land(self, coarse: Tensor) -> Tensor:
        """The coarse values without their share of sea, if the coarse model's mask is known."""
        gap = self._gap_to_land(coarse)
        return coarse if gap is None else coarse + SHARE_OF_GAP * gap

    def climatology_at(self, step: int) -> tuple[Tensor | None, Tensor | None]:
        """The mean and the standard deviation on the surroundings, where they are known."""
        inputs, label = self.inputs, "The climatology"
        if inputs.climatology is None:
            return None, None
        usual = _at(inputs.climatology, step)
        mean = self.held.read(
            ("mean", step), lambda w: fields.read_variable(usual[w], inputs.variable, label)
        )
        if inputs.climatology_spread is None:
            return self._tensor(mean), None
        stated = _at(inputs.climatology_spread, step)
        spread = self.held.read(("spread", step), lambda w: fields.raw_values(stated[w], label))
        return self._tensor(mean), self._tensor(spread)

    @cached_property
    def _places(self) -> list[Tensor]:
        lon, lat = self.fine.lonlat_at(*np.ix_(*self.held.lines))
        return [self._tensor(degrees).float() for degrees in (lat, near(lon, 0))]

    @cached_property
    def _land(self) -> Land:
        held, (lat, lon) = self.held, self._places
        every = max(1, int(min(np.divide(self.factor, self.whole.skips)) / SAMPLES_PER_BLOCK))
        return Land(
            landform=self.whole.landform_on(held.device),
            lines=held.crossing(held.lines),
            sample=held.sample(every),
            maps=held.part(self.maps),
            grid=self.grid,
            heights=self.heights / 1000,
            lat=lat,
            lon=lon,
            cell_km=self.cell_km,
        )

    def place(self, step: int) -> PlaceAndTime:
        stamp = _at(self.coarse["time"], step).values[()] if times.is_dated(self.coarse) else None
        lat, lon = self._places
        hours = None
        if "period" in self.coarse.coords:
            hours = float(_at(self.coarse["period"], step)) / times.HOUR
        return PlaceAndTime(lat, lon, self.cell_km, stamp, hours)

    def _air(self, model: Model, settings: Settings, step: int, coarse: Tensor) -> Air | None:
        """Without a coarse field its terms are all that there is, even for an analysis."""
        has_coarse = self.inputs.has_coarse
        if model.stations is None or (has_coarse and settings.represents == "analysis"):
            return None
        return Air(
            network=model.stations,
            land=self._land,
            place=self.place(step),
            statistic=self.whole.moment(settings),
            coarse=coarse if has_coarse else None,
            coarse_error=settings.coarse_error,
        )

    @cached_property
    def _terrain_channels(self) -> Callable[[bytes], dict[str, Tensor | float]]:
        """Where they are kept, for as long as the same coarse cells are missing."""
        return lru_cache(1)(lambda missing: {})

    def case(self, model: Model, settings: Settings, step: int = 0) -> Case:
        coarse, stated = self.coarse_at(step), settings.coarse_error
        climatology, spread = self.climatology_at(step)
        gap = None if stated == 0 else self._gap_to_land(coarse)
        conditioning = condition(
            self.grid,
            coarse if gap is None else self.on_land(coarse),
            self.heights,
            coarse_error=model.config.coarse_error if stated is None else stated,
            statistic=self.statistic(settings),
            config=model.config,
            place=self.place(step),
            climatology=climatology,
            climatology_spread=spread,
            coarse_terrain=self.coarse_heights,
            kept=self._terrain_channels(coarse.isnan().cpu().numpy().tobytes()),
        )
        maps, device = self.held.part(self.maps), self.held.device
        grid, (height, width) = self.grid_of_maps, self.cell_km
        usual = self.inputs.variable.persistence[climatology is not None]
        if settings.represents == "air" and model.stations is not None:
            usual = min(usual, AIR_PERSISTENCE)
        return Case(
            model=model,
            conditioning=conditioning.cut(maps, device),
            grid=grid,
            bilinear=grid.interpolate(coarse, "bilinear"),
            heights=self.heights[maps] / 1000,
            origin=(self.maps[0].start, self.maps[1].start),
            region=relative(self.region, self.maps),
            aspect=width / height,
            time=self.inputs.dates[step],
            coarse_error=stated,
            minute=int(self.inputs.seconds[step]) // 60,
            persistence=usual if settings.persistence is None else settings.persistence,
            roughness=model.config.roughness((height * width) ** 0.5),
            step=step,
            covariates=self.covariates,
            coast=None if gap is None else SHARE_DEVIATION * grid.interpolate(gap),
            air=self._air(model, settings, step, conditioning.coarse),
            level=None if self.inputs.has_coarse else 0.0,
        )
