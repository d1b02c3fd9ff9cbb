"""The first guess: the coarse field on the fine grid, shaped by terrain and climatology."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.coast import water_share
from finefield.core.regrid import CoarseMap, blur
from finefield.core.space import Space, error_scale

USUAL_LAPSE = -4.0  # K/km, which the local regression is shrunk toward
LAPSE_WINDOW = 2.0  # coarse cells
LAPSE_SHRINKAGE = 0.03**2  # km²: where coarse heights vary by 30 m, data and prior weigh the same
WATER_SHRINKAGE = 0.01**2  # the same for the share of water; chosen on the training days
PATTERN_FLOOR = 0.05  # of a climatology's local mean: it may rain where it never has
AMOUNT_CONTRAST = 0.3  # rain's detail, in units of its scale, that is as large as 1 K of warmth


@dataclass(frozen=True)
class Guess:
    """Maps are NaN where there is no output, and heights are in km."""

    field: Tensor  # (y, x), in the variable's units; includes the climatology
    plain: Tensor  # (y, x), in the model's space, without the climatology
    departure: Tensor  # (y, x), in the model's space: what the climatology adds
    unit: Tensor | float  # of detail in the model's space
    coarse: Tensor  # in the variable's units, at the block-mean height of the terrain
    coarse_height: Tensor
    coarse_lapse: Tensor  # K/km
    terrain: Tensor  # (y, x)
    relief: Tensor  # (y, x), above the interpolated coarse terrain


def detail(field: Tensor) -> Tensor:
    return field - blur(field, 1.0)


def lapse_rate(coarse: Tensor, height: Tensor, water: Tensor) -> Tensor:
    """The local slope of temperature on height, in K/km. All are on the coarse grid.

    Water lies low and has a temperature of its own, which would pass for an effect of height.
    So each cell's share of `water` is a second predictor in this ridge regression.
    """
    known = (coarse + height).isfinite()
    warming, rise, wetness = (detail(x.where(known, math.nan)) for x in (coarse, height, water))
    rise_with_water = blur(rise * wetness, LAPSE_WINDOW)
    rise_per_water = rise_with_water / (blur(wetness**2, LAPSE_WINDOW) + WATER_SHRINKAGE)
    covariance = blur(warming * rise, LAPSE_WINDOW)
    covariance -= rise_per_water * blur(warming * wetness, LAPSE_WINDOW)
    variance = blur(rise**2, LAPSE_WINDOW) - rise_per_water * rise_with_water
    slope = (covariance + LAPSE_SHRINKAGE * USUAL_LAPSE) / (variance + LAPSE_SHRINKAGE)
    return slope.nan_to_num(USUAL_LAPSE)


def _lapsed(grid: CoarseMap, coarse: Tensor, lapse: Tensor, relief: Tensor) -> Tensor:
    return grid.nudge(grid.interpolate(coarse) + grid.interpolate(lapse) * relief, coarse)


def _shared_out(grid: CoarseMap, coarse: Tensor, pattern: Tensor) -> Tensor:
    """An amount in proportion to a positive pattern. In square roots, dry blocks stay dry."""
    usual = grid.block_mean(pattern)
    root = grid.interpolate((coarse / usual).sqrt())
    for _ in range(3):
        lack = coarse.sqrt() - grid.block_mean(root.relu() ** 2 * pattern).sqrt()
        root = root + grid.interpolate(lack / usual.sqrt())
    return root.relu() ** 2 * pattern * (grid.interpolate(coarse, "bilinear") > 0)


def _pattern(grid: CoarseMap, climatology: Tensor) -> Tensor:
    local = grid.interpolate(blur(grid.block_mean(climatology), 2.0).nan_to_num(), "bilinear")
    return climatology.where(climatology.isfinite(), local) + PATTERN_FLOOR * local + 0.01


def first_guess(
    grid: CoarseMap,
    coarse: Tensor,
    terrain: Tensor,
    space: Space,
    climatology: Tensor | None,
    coarse_terrain: Tensor | None,
) -> Guess:
    """Heights are in km."""
    height = grid.block_mean(terrain)
    own_height = height if coarse_terrain is None else coarse_terrain
    lapse = torch.zeros_like(coarse)
    if not space.is_amount:
        water = water_share(grid, terrain, own_height)
        lapse = lapse_rate(coarse, own_height, water)
    coarse = coarse + lapse * (height - (height if space.is_amount else own_height))
    height = height.where(coarse.isfinite(), math.nan)
    terrain = terrain.where(grid.covered(coarse), math.nan)
    relief = terrain - grid.interpolate(height)
    unit: Tensor | float = 1.0
    if space.is_amount:
        field = _shared_out(grid, coarse, 1 + 0 * relief)
        plain, unshaped = space.encode(field), space.forward(field)
        if climatology is not None:
            field = _shared_out(grid, coarse, _pattern(grid, climatology) + 0 * relief)
        departure, unit = space.forward(field) - unshaped, AMOUNT_CONTRAST * error_scale(plain)
        field = grid.scale_to(field, coarse)
    else:
        plain, departure = _lapsed(grid, coarse, lapse, relief), torch.zeros_like(relief)
        if climatology is not None:
            # The part of it that a first guess from its own block means would miss.
            usual = grid.block_mean(climatology.where(relief.isfinite(), math.nan))
            missed = climatology - _lapsed(grid, usual, lapse_rate(usual, height, water), relief)
            departure = missed.nan_to_num()
        field = plain + departure
    return Guess(field, plain, departure, unit, coarse, height, lapse, terrain, relief)
