"""The climatology that a pair is given. It comes from training days, without the pair's own."""

import math
from functools import cached_property

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields
from finefield.data.climatology import build_climatology, from_given
from finefield.data.daily import is_hourly
from finefield.data.lazy import map_at
from finefield.errors import InputError
from finefield.training.fine import FineFields

NEAR_HOURS = 24  # fields this close share their weather, which a real climatology would not know
MOST_OTHER_DAYS = 24
MOST_TABLE_BYTES = 16 << 30
Usual = dict[str, np.ndarray]  # keywords of `condition`; empty where there is none


class NoClimatology:
    def __init__(self, fine: FineFields) -> None:
        self.fine = fine

    def at(self, index: int, piece: Window, rng: np.random.Generator) -> Usual:
        return {}


class OtherDays(NoClimatology):
    """The mean of a few other days at the same hour: for sources too short to have seasons."""

    def at(self, index: int, piece: Window, rng: np.random.Generator) -> Usual:
        fine = self.fine
        apart = np.abs(fine.hours[fine.training] - fine.hours[index])
        others = rng.permutation(fine.training[(apart > NEAR_HOURS) & (apart % 24 == 0)])
        maps = [fine.read(n, piece) for n in others[: rng.integers(2, MOST_OTHER_DAYS + 1)]]
        return {"climatology": np.mean(maps, axis=0)} if maps else {}


class MonthHour(NoClimatology):
    """The mean and deviation for each month and, in hourly data, each hour."""

    def __init__(self, fine: FineFields) -> None:
        super().__init__(fine)
        stamps = fine.truth["time"].dt
        self.slots = 24 * stamps.month.values + stamps.hour.values * is_hourly(fine.truth)
        size = 8 * fine.terrain.size * len(set(self.slots[fine.training]))
        if size > MOST_TABLE_BYTES:
            raise InputError(
                f"The climatology of {fine.label} would take {math.ceil(size / 2**30)} GiB, and "
                f"the limit is {MOST_TABLE_BYTES >> 30}. Cut the terrain to a smaller region."
            )

    @cached_property
    def table(self) -> xr.DataArray:
        return build_climatology(self.fine.truth[self.fine.training], self.fine.variable)

    @cached_property
    def _by_time(self) -> tuple[xr.DataArray, xr.DataArray | None]:
        return from_given(self.table, self.fine.truth, self.fine.inputs.terrain)

    def at(self, index: int, piece: Window, rng: np.random.Generator) -> Usual:
        fine, (means, spreads) = self.fine, self._by_time
        assert spreads is not None
        mean = fields.read_variable(means[index, *piece], fine.variable, "The climatology")
        among = fine.training[self.slots[fine.training] == self.slots[index]]
        near = among[np.abs(fine.hours[among] - fine.hours[index]) <= NEAR_HOURS]
        if len(near) == len(among) > 0:
            return {}
        if len(near):
            total = len(among) * mean - np.sum([fine.read(n, piece) for n in near], axis=0)
            mean = (total / (len(among) - len(near))).clip(*fine.variable.plausible)
        return {"climatology": mean, "climatology_spread": map_at(spreads, index, piece)}


CLIMATOLOGIES = {"none": NoClimatology, "other-days": OtherDays, "month-hour": MonthHour}
