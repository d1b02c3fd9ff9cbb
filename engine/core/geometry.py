"""A field's place and time, the height of the sun, and the sky view factor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.regrid import masked_like
from finefield.errors import InputError

HORIZON_STEPS = (1, 2, 3, 5, 8, 12)  # cells at which the horizon is looked for
DIRECTIONS = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


@dataclass(frozen=True, eq=False)
class PlaceAndTime:
    lat: Tensor  # degrees; both broadcast to (y, x)
    lon: Tensor
    cell_km: tuple[float, float]  # a cell's height and width
    time: Any  # a stamp in UTC, of any calendar; or None
    step_hours: float | None = None  # how long a value lasts, if that is known

    def _stamp(self) -> Any:
        if self.time is None:
            raise InputError("This model needs the date. Give the coarse field a time coordinate.")
        return pd.Timestamp(self.time) if isinstance(self.time, np.datetime64) else self.time

    @property
    def day_angle(self) -> float:
        """The time of day, in radians from midnight UTC."""
        stamp = self._stamp()
        return 2 * math.pi * (stamp.hour + stamp.minute / 60) / 24

    @property
    def year_angle(self) -> float:
        """The time of year, in radians from 1 January."""
        stamp = self._stamp()
        days = 360 if getattr(stamp, "calendar", "") == "360_day" else 365.25
        return (2 * math.pi * (stamp.timetuple().tm_yday - 1) + self.day_angle) / days


def sun_height(place: PlaceAndTime) -> Tensor:
    """The cosine of the solar zenith angle, by the first terms of Spencer's (1971) series."""
    year = place.year_angle
    waves = np.array([1, math.cos(year), math.sin(year), math.cos(2 * year), math.sin(2 * year)])
    declination = waves @ (0.006918, -0.399912, 0.070257, -0.006758, 0.000907)
    equation_of_time = waves @ (0.0000075, 0.001868, -0.032077, -0.014615, -0.040849)
    hour_angle = place.lon.deg2rad() + (place.day_angle - math.pi + equation_of_time)
    lat = place.lat.deg2rad()
    return math.sin(declination) * lat.sin() + math.cos(declination) * lat.cos() * hour_angle.cos()


def sky_view(terrain: Tensor, cell_km: tuple[float, float]) -> Tensor:
    """The share of a level surface's sky that is open: the mean of cos² of the horizon's angle.

    `terrain` is (y, x) in km. Missing cells hide nothing.
    """
    reach, (height, width) = HORIZON_STEPS[-1], terrain.shape
    padded = functional.pad(terrain, (reach,) * 4, value=math.nan)
    total = torch.zeros_like(terrain)
    for down, across in DIRECTIONS:
        stride = math.hypot(down * cell_km[0], across * cell_km[1])
        steepest = masked_like(torch.zeros_like(terrain), terrain)
        for step in HORIZON_STEPS:
            there = padded[reach + step * down :, reach + step * across :][:height, :width]
            steepest = steepest.fmax((there - terrain) / (step * stride))
        total += 1 / (1 + steepest**2)
    return total / len(DIRECTIONS)
