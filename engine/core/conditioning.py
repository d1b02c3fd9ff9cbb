"""The inputs that both networks see. Training and sampling share this code."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from finefield.core.channels import CHANNELS, OF_TERRAIN, ChannelInputs
from finefield.core.config import KNOWN_STATISTICS, SCALARS, Design
from finefield.core.geometry import PlaceAndTime
from finefield.core.guess import first_guess
from finefield.core.regrid import CoarseMap, masked_like
from finefield.variables import VARIABLES

# By the design's target: what the networks' output is added to.
BASES: dict[str, Callable[[ChannelInputs], Tensor]] = {
    "regression": lambda c: c.guess.plain + c.guess.departure,
    "interpolation": lambda c: c.bilinear,
    "anomaly": lambda c: c.space.forward(c.climatology),
}
DEFAULT_DESIGN = Design()


@dataclass(frozen=True)
class Conditioning:
    """The first guess and the networks' inputs. Maps are NaN where there is no output."""

    guess: Tensor  # (y, x), in the variable's units; includes the climatology's departure
    base: Tensor  # (y, x), in the model's space
    departure: Tensor  # (y, x): the climatology's part of that
    lapse: Tensor  # (y, x), K/km; zero for an amount
    relief: Tensor  # (y, x), km above the interpolated coarse terrain
    coarse: Tensor  # (coarse y, coarse x), at the block-mean height of the terrain
    channels: Tensor  # (channel, y, x), of order one; zero where there is no output
    scalars: Tensor  # (SCALARS,)
    statistic: str

    def cut(self, window: tuple[slice, slice], device: torch.device) -> Conditioning:
        maps = {
            name: getattr(self, name)[..., *window].to(device, copy=True)
            for name in ("guess", "base", "departure", "lapse", "relief", "channels")
        }
        return replace(self, coarse=self.coarse.to(device), scalars=self.scalars.to(device), **maps)


def condition(
    grid: CoarseMap,
    coarse: Tensor,
    terrain: Tensor,
    *,
    coarse_error: float,
    statistic: str,
    config: Design = DEFAULT_DESIGN,
    place: PlaceAndTime | None = None,
    climatology: Tensor | None = None,
    climatology_spread: Tensor | None = None,
    coarse_terrain: Tensor | None = None,
    kept: dict[str, Any] | None = None,
) -> Conditioning:
    """Fields are in the variable's units, and heights in metres.

    `kept` holds the terrain's channels between calls whose coarse fields lack the same cells.
    """
    orography = None if coarse_terrain is None else coarse_terrain / 1000
    guess = first_guess(grid, coarse, terrain / 1000, config.space, climatology, orography)
    inputs = ChannelInputs(
        grid,
        guess,
        VARIABLES[config.variable],
        config.space,
        climatology,
        climatology_spread,
        place,
    )
    base = BASES[config.target](inputs)
    base = base.where(base.isfinite(), config.space.forward(guess.field))
    channels = terrain.new_empty(len(config.channels), *terrain.shape)
    kept = {} if kept is None else kept
    for index, name in enumerate(config.channels):
        channels[index] = values = kept[name] if name in kept else CHANNELS[name](inputs)
        if name in OF_TERRAIN:
            kept[name] = values
    scalars = {
        "coarse_error": coarse_error,
        "factor_y": math.log2(grid.factor[0] / 12),
        "factor_x": math.log2(grid.factor[1] / 12),
        "has_climatology": float(climatology is not None),
        **{name: float(statistic == name) for name in KNOWN_STATISTICS},
    }
    return Conditioning(
        guess=guess.field,
        base=masked_like(base, guess.field),
        departure=guess.departure,
        lapse=grid.interpolate(guess.coarse_lapse),
        relief=guess.relief,
        coarse=guess.coarse,
        statistic=statistic,
        channels=masked_like(channels, guess.field).nan_to_num_(),
        scalars=torch.tensor([scalars[name] for name in SCALARS], device=terrain.device),
    )
