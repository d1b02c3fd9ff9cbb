"""The first guess, and the inputs that both networks see. Training and sampling share this code.

Absolute temperature is not among the inputs, so a uniform warming passes through exactly.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.regrid import CoarseMap, blur

USUAL_LAPSE = -4.0  # K/km, which the local regression is shrunk toward
LAPSE_WINDOW = 2.0  # coarse cells
LAPSE_SHRINKAGE = 0.03**2  # km²: where coarse heights vary by 30 m, data and prior weigh the same

CHANNELS = (
    "mask",
    "relief",
    "departure",
    "gentle_relief",
    "gentle_departure",
    "near_position",
    "far_position",
    "height",
    "correction",
    "lapse",
    "coarse_detail",
    "unexplained_detail",
)
KNOWN_STATISTICS = ("mean", "maximum", "minimum")
SCALARS = ("coarse_error", "factor_y", "factor_x", "has_climatology", *KNOWN_STATISTICS)


@dataclass(frozen=True)
class Conditioning:
    """What is known of a field before any observation. Maps are NaN where there is no output."""

    guess: Tensor  # (y, x), degC; includes the climatology's departure
    lapse: Tensor  # (y, x), K/km
    relief: Tensor  # (y, x), km above the interpolated coarse terrain
    coarse: Tensor  # (coarse y, coarse x), degC at the block-mean height of the terrain
    channels: Tensor  # (CHANNELS, y, x), of order one; zero where there is no output
    scalars: Tensor  # (SCALARS,)

    def cut(self, window: tuple[slice, slice], device: torch.device) -> "Conditioning":
        guess, lapse, relief, channels = (
            maps[..., *window].to(device, copy=True)
            for maps in (self.guess, self.lapse, self.relief, self.channels)
        )
        return Conditioning(guess, lapse, relief, self.coarse, channels, self.scalars.to(device))


def _detail(coarse: Tensor) -> Tensor:
    return coarse - blur(coarse, 1.0)


def lapse_rate(coarse: Tensor, height: Tensor) -> Tensor:
    """The local slope of temperature on height, in K/km. All three are on the coarse grid."""
    rise = _detail(height.where(coarse.isfinite(), math.nan))
    warming = _detail(coarse.where(height.isfinite(), math.nan))
    covariance, variance = blur(warming * rise, LAPSE_WINDOW), blur(rise**2, LAPSE_WINDOW)
    slope = (covariance + LAPSE_SHRINKAGE * USUAL_LAPSE) / (variance + LAPSE_SHRINKAGE)
    return slope.nan_to_num(USUAL_LAPSE)


def first_guess(grid: CoarseMap, coarse: Tensor, lapse: Tensor, relief: Tensor) -> Tensor:
    """`lapse` and `relief` are on the fine grid."""
    return grid.nudge(grid.interpolate(coarse) + lapse * relief, coarse)


def _departure(grid: CoarseMap, climatology: Tensor, height: Tensor, relief: Tensor) -> Tensor:
    """The part of a climatology that a first guess from its own block means would miss."""
    coarse = grid.block_mean(climatology.where(relief.isfinite(), math.nan))
    return climatology - first_guess(
        grid, coarse, grid.interpolate(lapse_rate(coarse, height)), relief
    )


def condition(
    grid: CoarseMap,
    coarse: Tensor,
    terrain: Tensor,
    *,
    coarse_error: float,
    statistic: str,
    climatology: Tensor | None = None,
    coarse_terrain: Tensor | None = None,
) -> Conditioning:
    """Temperatures are in degC and heights in metres."""
    terrain = terrain / 1000
    height = grid.block_mean(terrain)
    if coarse_terrain is None:
        lapse = lapse_rate(coarse, height)
        coarse = coarse.where(height.isfinite(), math.nan)
    else:
        lapse = lapse_rate(coarse, coarse_terrain / 1000)
        coarse = coarse + lapse * (height - coarse_terrain / 1000)
    height = height.where(coarse.isfinite(), math.nan)
    terrain = terrain.where(grid.covered(coarse), math.nan)
    relief = terrain - grid.interpolate(height)
    interpolated, fine_lapse = grid.interpolate(coarse), grid.interpolate(lapse)
    guess = first_guess(grid, coarse, fine_lapse, relief)
    departure = torch.zeros_like(guess)
    if climatology is not None:
        departure = _departure(grid, climatology, height, relief).nan_to_num()

    # The asinh channels keep a plain's few metres of relief visible beside a mountain's thousand.
    channels = {
        "mask": torch.ones_like(guess),
        "relief": relief / 0.25,
        "departure": departure,
        "gentle_relief": torch.asinh(relief / 0.02) / 2,
        "gentle_departure": torch.asinh(departure / 0.1) / 2,
        "near_position": torch.asinh((terrain - blur(terrain, 1.0)) / 0.015) / 1.5,
        "far_position": torch.asinh((terrain - blur(terrain, 3.0)) / 0.06),
        "height": terrain - 0.8,
        "correction": (guess - interpolated) / 1.5,
        "lapse": (fine_lapse - USUAL_LAPSE) / 2.5,
        "coarse_detail": grid.interpolate(_detail(coarse)),
        "unexplained_detail": grid.interpolate(_detail(coarse) - lapse * _detail(height)) / 0.5,
    }
    scalars = {
        "coarse_error": coarse_error,
        "factor_y": math.log2(grid.factor[0] / 12),
        "factor_x": math.log2(grid.factor[1] / 12),
        "has_climatology": float(climatology is not None),
        **{name: float(statistic == name) for name in KNOWN_STATISTICS},
    }
    return Conditioning(
        guess=guess + departure,
        lapse=fine_lapse,
        relief=relief,
        coarse=coarse,
        channels=torch.stack([channels[name] for name in CHANNELS]).where(guess.isfinite(), 0),
        scalars=torch.tensor([scalars[name] for name in SCALARS]),
    )
