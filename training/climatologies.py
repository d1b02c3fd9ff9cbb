"""The climatology that a pair is given. It comes from training days, without those near its own."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from finefield.core.observations import Window
from finefield.data.climatology import NEAR_DAYS, Climatology
from finefield.errors import InputError
from finefield.training.fine import FineFields

MOST_OTHER_DAYS = 24
MOST_TABLE_BYTES = 16 << 30
Maps = dict[str, np.ndarray]  # keywords of `condition`; empty where there is no climatology
ClimatologyReader = Callable[[int, Window, np.random.Generator], Maps]  # of a time and a piece


def _other_days(fine: FineFields, index: int, piece: Window, rng: np.random.Generator) -> Maps:
    """The mean of a few other days at the same hour: for sources too short to have seasons."""
    apart = np.abs(fine.hours[fine.training] - fine.hours[index])
    others = rng.permutation(fine.training[(apart > 24 * NEAR_DAYS) & (apart % 24 == 0)])
    maps = [fine.read(n, piece) for n in others[: rng.integers(2, MOST_OTHER_DAYS + 1)]]
    return {"climatology": np.mean(maps, axis=0)} if maps else {}


def _month_hour(usual: Climatology, index: int, piece: Window, rng: np.random.Generator) -> Maps:
    if not usual.covers(index):
        return {}
    mean, spread = usual.at(index, piece).astype(np.float32)
    return {"climatology": mean.clip(*usual.variable.plausible), "climatology_spread": spread}


def climatology_reader(kind: str, fine: FineFields) -> ClimatologyReader:
    if kind == "none":
        return lambda *_: {}
    if kind == "other-days":
        return partial(_other_days, fine)
    usual = Climatology(fine.truth[fine.training], fine.variable, fine.truth)
    size = 8 * fine.terrain.size * len(np.unique(usual.slots, axis=0))
    if size > MOST_TABLE_BYTES:
        raise InputError(
            f"The climatology of {fine.label} would take {math.ceil(size / 2**30)} GiB, and the "
            f"limit is {MOST_TABLE_BYTES >> 30}. Cut the terrain to a smaller region."
        )
    if 3 * size <= MOST_TABLE_BYTES:  # the sums take three times the room of the table
        usual = Climatology(usual.archive, fine.variable, fine.truth, whole_maps=True)
    return partial(_month_hour, usual)
