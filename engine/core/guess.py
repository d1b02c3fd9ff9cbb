"""The first guess: the coarse field on the fine grid, shaped by terrain and climatology."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.coast import water_share
from finefield.core.regrid import CoarseMap, blur, masked_like
from finefield.core.space import Space, error_scale

USUAL_LAPSE = -4.0  # K/km, which the local regression is shrunk toward
LAPSE_WINDOW = 2.0  # coarse cells
LAPSE_SHRINKAGE = 0.03**2  # km²: where coarse heights vary by 30 m, data and prior weigh the same
WATER_SHRINKAGE = 0.01**2  # the same for the share of water; chosen on the training days
PATTERN_FLOOR = 0.05  # of a climatology's local mean, so that rain can fall on its dry cells
AMOUNT_CONTRAST = 0.3  # of `error_scale`: the detail in rain that a network sees as it does 1 K


@dataclass(frozen=True)
class Guess:
    """Maps are NaN where there is no output, and heights are in km."""

    field: Tensor  # (y, x), in the variable's units; includes the climatology
    plain: Tensor  # (y, x), in the model's space, without the climatology
    departure: Tensor  # (y, x), in the model's space: what the climatology adds
    unit: Tensor | float  # the typical size of fine detail, in the model's space
    coarse: Tensor  # in the variable's units, at the block-mean height of the terrain
    coarse_height: Tensor
    coarse_lapse: Tensor  # K/km
    apparent_lapse: Tensor  # the same without regard to water, as the networks were trained on it
    terrain: Tensor  # (y, x)
    relief: Tensor  # (y, x), above the interpolated coarse terrain


def detail(field: Tensor) -> Tensor:
    """A high-pass filter."""
    return field - blur(field, 1.0)


def lapse_rate(coarse: Tensor, height: Tensor, water: Tensor) -> Tensor:
    """The local slope of temperature on height, in K/km. All are on the coarse grid.

    Water lies low and has a temperature of its own, which would pass for an effect of height.
    So each cell's share of `water` is a second predictor in this ridge regression.
    """
    warming, rise, wetness = detail(
        masked_like(torch.stack([coarse, height, water]), coarse + height)
    )
    products = warming * rise, warming * wetness, rise**2, rise * wetness, wetness**2
    with_rise, with_water, rise_variance, rise_with_water, water_variance = blur(
        torch.stack(products), LAPSE_WINDOW
    )
    rise_per_water = rise_with_water / (water_variance + WATER_SHRINKAGE)
    covariance = with_rise - rise_per_water * with_water
    variance = rise_variance - rise_per_water * rise_with_water
    slope = (covariance + LAPSE_SHRINKAGE * USUAL_LAPSE) / (variance + LAPSE_SHRINKAGE)
    return slope.nan_to_num(USUAL_LAPSE)


def _with_relief(grid: CoarseMap, coarse: Tensor, lapse: Tensor, relief: Tensor) -> Tensor:
    return grid.nudge(grid.interpolate(coarse) + grid.interpolate(lapse) * relief, coarse)


def _shared_out(grid: CoarseMap, coarse: Tensor, pattern: Tensor) -> Tensor:
    """Spread coarse amounts in proportion to a positive pattern, interpolating square roots."""
    usual = grid.block_mean(pattern)
    root = grid.interpolate((coarse / usual).sqrt())
    for _ in range(3):
        lack = coarse.sqrt() - grid.block_mean(root.relu() ** 2 * pattern).sqrt()
        root = root + grid.interpolate(lack / usual.sqrt())
    return root.relu() ** 2 * pattern * (grid.interpolate(coarse, "bilinear") > 0)


def _pattern(grid: CoarseMap, climatology: Tensor) -> Tensor:
    """A climatology of amounts, with its gaps filled and its zeros raised."""
    local = grid.interpolate(blur(grid.block_mean(climatology), 2.0).nan_to_num(), "bilinear")
    return climatology.where(climatology.isfinite(), local) + PATTERN_FLOOR * local + 0.01


def _heights(grid: CoarseMap, coarse: Tensor, terrain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The terrain's block means, the terrain and the relief, where the coarse field has values."""
    height = masked_like(grid.block_mean(terrain), coarse)
    terrain = terrain.where(grid.covered(coarse), math.nan)
    return height, terrain, terrain - grid.interpolate(height)


def _amount_guess(
    grid: CoarseMap, coarse: Tensor, terrain: Tensor, space: Space, climatology: Tensor | None
) -> Guess:
    coarse = masked_like(coarse, grid.block_mean(terrain))
    height, terrain, relief = _heights(grid, coarse, terrain)
    field = uniform = _shared_out(grid, coarse, masked_like(torch.ones_like(relief), relief))
    if climatology is not None:
        field = _shared_out(grid, coarse, masked_like(_pattern(grid, climatology), relief))
    plain, departure = space.encode(uniform), space.forward(field) - space.forward(uniform)
    unit, lapse = AMOUNT_CONTRAST * error_scale(plain), torch.zeros_like(coarse)
    field = grid.scale_to(field, coarse)
    return Guess(field, plain, departure, unit, coarse, height, lapse, lapse, terrain, relief)


def first_guess(
    grid: CoarseMap,
    coarse: Tensor,
    terrain: Tensor,
    space: Space,
    climatology: Tensor | None,
    coarse_terrain: Tensor | None,
) -> Guess:
    """Interpolate with a local lapse rate, or share out an amount. Heights are in km."""
    if space.is_amount:
        return _amount_guess(grid, coarse, terrain, space, climatology)
    block_height = grid.block_mean(terrain)
    own_height = block_height if coarse_terrain is None else coarse_terrain
    water = water_share(grid, terrain, own_height)
    lapse = lapse_rate(coarse, own_height, water)
    apparent = lapse_rate(coarse, own_height, torch.zeros_like(water))
    coarse = coarse + lapse * (block_height - own_height)
    height, terrain, relief = _heights(grid, coarse, terrain)
    plain, departure = _with_relief(grid, coarse, lapse, relief), torch.zeros_like(relief)
    if climatology is not None:
        # Add the part of it that a first guess from its own block means would miss.
        usual = grid.block_mean(masked_like(climatology, relief))
        usual_guess = _with_relief(grid, usual, lapse_rate(usual, height, water), relief)
        departure = (climatology - usual_guess).nan_to_num()
    field = plain + departure
    return Guess(field, plain, departure, 1.0, coarse, height, lapse, apparent, terrain, relief)
