"""The table of maps that a network may take as inputs. Each is of order one.

The default choices hold no absolute temperature, so a uniform warming passes through exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.geometry import Place, sky_view, sun_height
from finefield.core.guess import USUAL_LAPSE, Guess, detail
from finefield.core.regrid import CoarseMap, blur
from finefield.core.space import Space, error_scale
from finefield.errors import InputError
from finefield.variables import Variable

__all__ = ["CHANNELS", "DEFAULT_CHANNELS", "Known", "Place"]


@dataclass(frozen=True)
class Known:
    """What the channels are made from."""

    grid: CoarseMap
    guess: Guess
    variable: Variable
    space: Space
    given: dict[str, Tensor | None]  # "climatology" and "climatology's deviation"
    given_place: Place | None

    @property
    def place(self) -> Place:
        assert self.given_place, "These channels need `place`."
        return self.given_place

    @property
    def coarse(self) -> Tensor:
        return self.space.forward(self.guess.coarse)

    @property
    def bilinear(self) -> Tensor:
        return self.space.forward(self.grid.interpolate(self.guess.coarse, "bilinear"))

    def needed(self, name: str) -> Tensor:
        if (field := self.given[name]) is None:
            raise InputError(
                f"This model needs a {name}. Give an archive of fine fields, or as the "
                "climatology the file climatology1.nc that training left in its .run folder."
            )
        return field

    def standardised(self, values: Tensor) -> Tensor:
        centre, width = self.variable.typical
        return (values - centre) / width


def _position(terrain: Tensor, cells: float, km: float) -> Tensor:
    return torch.asinh((terrain - blur(terrain, cells)) / km)


def _unexplained_detail(k: Known) -> Tensor:
    explained = k.guess.coarse_lapse * detail(k.guess.coarse_height)
    return k.grid.interpolate(detail(k.coarse) - explained) / (0.5 * k.guess.unit)


# The asinh channels keep a plain's few metres of relief visible beside a mountain's thousand.
CHANNELS: dict[str, Callable[[Known], Tensor | float]] = {
    "mask": lambda k: 1.0,
    "height": lambda k: k.guess.terrain - 0.8,
    "relief": lambda k: k.guess.relief / 0.25,
    "gentle_relief": lambda k: torch.asinh(k.guess.relief / 0.02) / 2,
    "near_position": lambda k: _position(k.guess.terrain, 1.0, 0.015) / 1.5,
    "far_position": lambda k: _position(k.guess.terrain, 3.0, 0.06),
    "sky_view": lambda k: torch.asinh((1 - sky_view(k.guess.terrain, k.place.cell_km)) / 0.003),
    "departure": lambda k: k.guess.departure / k.guess.unit,
    "gentle_departure": lambda k: torch.asinh(k.guess.departure / (0.1 * k.guess.unit)) / 2,
    "climatology": lambda k: k.standardised(k.needed("climatology")),
    "climatology_deviation": lambda k: k.needed("climatology's deviation") / k.variable.typical[1],
    "interpolated": lambda k: k.standardised(k.bilinear),
    "correction": lambda k: (k.guess.plain - k.grid.interpolate(k.coarse)) / (1.5 * k.guess.unit),
    "lapse": lambda k: (k.grid.interpolate(k.guess.coarse_lapse) - USUAL_LAPSE) / 2.5,
    "coarse_detail": lambda k: k.grid.interpolate(detail(k.coarse)) / k.guess.unit,
    "unexplained_detail": _unexplained_detail,
    "guess_detail": lambda k: torch.asinh(detail(k.guess.plain) / (0.1 * k.guess.unit)),
    "block_step": lambda k: torch.asinh(2 * (k.grid.repeat(k.coarse) - k.bilinear) / k.guess.unit),
    "row_phase": lambda k: (2 * math.pi * k.grid.rows).cos(),
    "column_phase": lambda k: (2 * math.pi * k.grid.columns).cos(),
    "amount": lambda k: torch.asinh(2 * k.guess.plain) - 1,
    "block_amount": lambda k: torch.tanh(2 * k.grid.repeat(k.coarse)) * 2 - 1,
    "scale": lambda k: error_scale(k.guess.plain).log(),  # the background's outputs take this unit
    "latitude": lambda k: k.place.lat / 45,
    "longitude": lambda k: ((k.place.lon + 180) % 360 - 180) / 90,
    "sun": lambda k: sun_height(k.place),
    "day_sine": lambda k: math.sin(k.place.year_angle),
    "day_cosine": lambda k: math.cos(k.place.year_angle),
    "hour_sine": lambda k: math.sin(k.place.day_angle),
    "hour_cosine": lambda k: math.cos(k.place.day_angle),
}

_SHARED = (
    *("mask", "relief", "departure", "gentle_relief", "gentle_departure"),
    *("near_position", "far_position", "height"),
)
DEFAULT_CHANNELS = {  # by whether the variable is an amount
    False: (*_SHARED, "correction", "lapse", "coarse_detail", "unexplained_detail"),
    True: (
        *(*_SHARED, "coarse_detail", "guess_detail", "block_step", "row_phase", "column_phase"),
        *("amount", "block_amount", "scale"),
    ),
}
