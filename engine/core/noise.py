"""White noise that is a function of seed, statistic, member, time, purpose and the cell's place.

So a member is the same whatever the ensemble's size, and neighbouring regions agree. It is also
coherent in time without any state: each cell is a Box-Muller pair that turns at a speed of its own,
and the spread of those speeds sets the correlation between any two times.
"""

import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

MINUTES_PER_DAY = 1440
SPEED_BITS = 10
REPEAT_ROWS = 1 << 32  # beyond any grid
# Errors that are correlated by ρ from day to day keep ρ to this power for weeks, as the model is
# wrong in the same places. It holds for ρ from 0.45 to 0.95 on the training days.
LASTING_POWER = 1.7


def seed_from(*key: object) -> int:
    text = "|".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


@functools.lru_cache(maxsize=16)
def _angles(persistence: float, minute: int) -> Tensor:
    """The phase of each speed at this time. Cauchy speeds make the correlation exponential."""
    count, lasting = 1 << SPEED_BITS, persistence**LASTING_POWER
    moving = math.ceil(count * (1 - lasting))
    rate = -math.log((persistence - lasting) / (1 - lasting))  # per day
    speeds = rate * np.tan((np.arange(moving) + 0.5) / moving * np.pi / 2)
    angles = np.pad(speeds, (0, count - moving)) * (minute / MINUTES_PER_DAY) % math.tau
    return torch.from_numpy(angles).float()


def _line_keys(seeds: list[int], lines: np.ndarray) -> Tensor:
    """(seed, line): 32 random bits for each row or column, by SplitMix64."""
    lines = lines.astype(np.uint64)
    bits = np.array(seeds, np.uint64)[:, None] + lines * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy((bits >> 32).astype(np.int32))


def _stir(bits: Tensor) -> Tensor:
    return bits.bitwise_xor_((bits >> 15).bitwise_and_(0x1FFFF)).mul_(0x2C1B3C6D)


@dataclass(frozen=True)
class Noise:
    seed: int
    members: range
    minute: int  # on any time line
    device: torch.device
    persistence: float = 0.0  # the correlation from one day to the next, below one
    statistic: str = ""  # each has noise of its own
    with_minima: float = 0.0  # its correlation with the noise of the statistic "minimum"

    def independent(self) -> Noise:
        return replace(self, persistence=0.0)

    def _keys(self, purposes: Sequence[str], axis: int, lines: np.ndarray) -> Tensor:
        """(member, purpose, line)."""
        time = "always" if self.persistence else self.minute
        pairs = itertools.product(self.members, purposes)
        stream = self.seed, self.statistic, time
        seeds = [seed_from(*stream, purpose, member, axis) for member, purpose in pairs]
        return _line_keys(seeds, lines).unflatten(0, (-1, len(purposes))).to(self.device)

    def _mixed(self, draw: Callable[[Noise], Tensor]) -> Tensor:
        if not self.with_minima:
            return draw(self)
        shared = self.with_minima * draw(replace(self, statistic="minimum"))
        return shared + math.sqrt(1 - self.with_minima**2) * draw(self)

    def fields(
        self, purposes: Sequence[str], origin: Sequence[int], shape: Sequence[int]
    ) -> Tensor:
        """(member, purpose, y, x) standard normals, from the cell `origin` of the whole grid on."""

        def draw(noise: Noise) -> Tensor:
            rows, columns = (
                noise._keys(purposes, axis, origin[axis] + np.arange(shape[axis]))
                for axis in (0, 1)
            )
            return noise._normals(rows[..., None] ^ columns[..., None, :])

        return self._mixed(draw)

    def field(self, purpose: str, origin: Sequence[int], shape: Sequence[int]) -> Tensor:
        """(member, y, x)."""
        return self.fields([purpose], origin, shape)[:, 0]

    def at(self, purpose: str, cells: Tensor) -> Tensor:
        """(member, n): `field` at (n, 2) cells. A cell that is named again gets a new number."""
        rows, columns = cells.cpu().numpy().T
        rows = rows + REPEAT_ROWS * pd.Series(rows).groupby([rows, columns]).cumcount().to_numpy()

        def draw(noise: Noise) -> Tensor:
            keys = noise._keys([purpose], 0, rows) ^ noise._keys([purpose], 1, columns)
            return noise._normals(keys[:, 0])

        return self._mixed(draw)

    def _normals(self, keys: Tensor) -> Tensor:
        # Two rounds of multiply and shift break up the pattern that rows and columns would leave.
        bits = _stir(keys.mul_(0x7FEB352D))
        radius = (bits >> 9).float().add_(2**22 + 0.5).mul_(2.0**-23).log_().mul_(-2).sqrt_()
        phase = _stir(bits).float().mul_(math.tau / 2**32)
        if self.persistence:
            speed = bits.bitwise_right_shift_(6).bitwise_and_((1 << SPEED_BITS) - 1)
            angles = _angles(self.persistence, self.minute).to(self.device)
            phase += angles.index_select(0, speed.flatten()).view_as(phase)
        return phase.cos_().mul_(radius)
