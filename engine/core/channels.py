"""The table of maps that a network may take as inputs. Each is of order one.

The default choices hold no absolute temperature, so a uniform warming passes through exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.geometry import PlaceAndTime, sky_view, sun_height
from finefield.core.guess import USUAL_LAPSE, Guess, detail
from finefield.core.regrid import CoarseMap, blur
from finefield.core.space import Space, error_scale
from finefield.errors import InputError, Option
from finefield.variables import Variable


def _required(field: Tensor | None, name: str) -> Tensor:
    if field is None:
        raise InputError(
            f"This model needs a {name}. Give fine fields with ",
            Option("archive"),
            ", or the climatology1.nc from its training's .run folder with ",
            Option("climatology"),
            ".",
        )
    return field


@dataclass(frozen=True)
class ChannelInputs:
    """What the channels are made from."""

    grid: CoarseMap
    guess: Guess
    variable: Variable
    space: Space
    given_climatology: Tensor | None
    given_spread: Tensor | None  # the climatology's standard deviation
    given_place: PlaceAndTime | None

    @property
    def place(self) -> PlaceAndTime:
        assert self.given_place, "These channels need `place`."
        return self.given_place

    @property
    def coarse(self) -> Tensor:
        return self.space.forward(self.guess.coarse)

    @property
    def bilinear(self) -> Tensor:
        return self.space.forward(self.grid.interpolate(self.guess.coarse, "bilinear"))

    @property
    def climatology(self) -> Tensor:
        return _required(self.given_climatology, "climatology")

    @property
    def climatology_spread(self) -> Tensor:
        return _required(self.given_spread, "climatology's deviation")

    def standardised(self, values: Tensor) -> Tensor:
        centre, width = self.variable.typical
        return (values - centre) / width


def _position(terrain: Tensor, cells: float, km: float) -> Tensor:
    """The topographic position index: the height above the terrain blurred over `cells`."""
    return torch.asinh((terrain - blur(terrain, cells)) / km)


def _step(hours: float | None) -> float:
    """From -1 for an hour or less to 1 for a day or more; 0 if it is not known."""
    return 0.0 if hours is None else 2 * math.log(min(max(hours, 1), 24), 24) - 1


def _unexplained_detail(c: ChannelInputs) -> Tensor:
    explained = c.guess.coarse_lapse * detail(c.guess.coarse_height)
    return c.grid.interpolate(detail(c.coarse) - explained) / (0.5 * c.guess.unit)


# The asinh channels keep a plain's few metres of relief visible beside a mountain's thousand.
CHANNELS: dict[str, Callable[[ChannelInputs], Tensor | float]] = {
    "mask": lambda c: 1.0,
    "height": lambda c: c.guess.terrain - 0.8,
    "relief": lambda c: c.guess.relief / 0.25,
    "gentle_relief": lambda c: torch.asinh(c.guess.relief / 0.02) / 2,
    "near_position": lambda c: _position(c.guess.terrain, 1.0, 0.015) / 1.5,
    "far_position": lambda c: _position(c.guess.terrain, 3.0, 0.06),
    "sky_view": lambda c: torch.asinh((1 - sky_view(c.guess.terrain, c.place.cell_km)) / 0.003),
    "departure": lambda c: c.guess.departure / c.guess.unit,
    "gentle_departure": lambda c: torch.asinh(c.guess.departure / (0.1 * c.guess.unit)) / 2,
    "climatology": lambda c: c.standardised(c.climatology),
    "climatology_deviation": lambda c: c.climatology_spread / c.variable.typical[1],
    "interpolated": lambda c: c.standardised(c.bilinear),
    "correction": lambda c: (c.guess.plain - c.grid.interpolate(c.coarse)) / (1.5 * c.guess.unit),
    "lapse": lambda c: (c.grid.interpolate(c.guess.apparent_lapse) - USUAL_LAPSE) / 2.5,
    "coarse_detail": lambda c: c.grid.interpolate(detail(c.coarse)) / c.guess.unit,
    "unexplained_detail": _unexplained_detail,
    "guess_detail": lambda c: torch.asinh(detail(c.guess.plain) / (0.1 * c.guess.unit)),
    "block_step": lambda c: torch.asinh(2 * (c.grid.repeat(c.coarse) - c.bilinear) / c.guess.unit),
    "row_phase": lambda c: (2 * math.pi * c.grid.rows).cos(),
    "column_phase": lambda c: (2 * math.pi * c.grid.columns).cos(),
    "amount": lambda c: torch.asinh(2 * c.guess.plain) - 1,
    "block_amount": lambda c: torch.tanh(2 * c.grid.repeat(c.coarse)) * 2 - 1,
    "scale": lambda c: error_scale(c.guess.plain).log(),  # the unit of the background's outputs
    "cell": lambda c: math.log2(min(max(math.prod(c.place.cell_km) ** 0.5, 1), 4)) - 1,
    "step": lambda c: _step(c.place.step_hours),
    "has_step": lambda c: float(c.place.step_hours is not None),
    "latitude": lambda c: c.place.lat / 45,
    "longitude": lambda c: ((c.place.lon + 180) % 360 - 180) / 90,
    "sun": lambda c: sun_height(c.place),
    "day_sine": lambda c: math.sin(c.place.year_angle),
    "day_cosine": lambda c: math.cos(c.place.year_angle),
    "hour_sine": lambda c: math.sin(c.place.day_angle),
    "hour_cosine": lambda c: math.cos(c.place.day_angle),
}
# The costly ones that no date changes.
OF_TERRAIN = {"gentle_relief", "near_position", "far_position", "sky_view"}

_SHARED = (
    *("mask", "relief", "departure", "gentle_relief", "gentle_departure"),
    *("near_position", "far_position", "height"),
)
DEFAULT_CHANNELS = {  # by whether the variable is an amount
    False: (*_SHARED, "correction", "lapse", "coarse_detail", "unexplained_detail"),
    True: (
        *(*_SHARED, "coarse_detail", "guess_detail", "block_step", "row_phase", "column_phase"),
        *("amount", "block_amount", "scale", "cell", "step", "has_step"),
    ),
}
