"""White noise that is a function of seed, statistic, member, time, purpose and the cell's place.

So a member is the same whatever the ensemble's size, and neighbouring regions agree. A hash of all
these picks each cell's value from a table of normal variates.

It is also coherent in time without any state. The time is then left out of the hash, and changes
the table instead: each entry is a Box-Muller pair that turns at a speed of its own, and the spread
of those speeds sets the correlation between any two times.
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

from finefield.core.keeping import kept

MINUTES_PER_DAY = 1440
TABLE_BITS = 16  # it stays in a core's cache, and reaches 4.5 standard deviations
REPEAT_ROWS = 1 << 32  # beyond any grid
# Errors that are correlated by ρ from day to day keep ρ to this power for weeks, as the model is
# wrong in the same places. It holds for ρ from 0.45 to 0.95 on the training days.
LASTING_POWER = 1.7


def seed_from(*key: object) -> int:
    text = "|".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


@functools.lru_cache(maxsize=16)
def _table(persistence: float, minute: int, device: torch.device) -> Tensor:
    """Each pair at four quarter turns, so that the mean is 0 and the variance 1 at any time."""
    count = (1 << TABLE_BITS) // 4
    index = np.arange(count) + 0.5
    # Multiples of irrational numbers cover all combinations of radius, phase and speed evenly.
    radii, phases = np.sqrt(-2 * np.log(index / count)), math.tau * index * math.sqrt(2)
    if persistence:
        lasting = persistence**LASTING_POWER
        rate = -math.log((persistence - lasting) / (1 - lasting))  # per day
        quantiles = (index * math.sqrt(3) % 1 - lasting).clip(0) / (1 - lasting)
        speeds = rate * np.tan(quantiles * np.pi / 2)  # Cauchy's make the correlation exponential
        phases = (phases + speeds * (minute / MINUTES_PER_DAY)) % math.tau
    half = np.concatenate([radii * np.cos(phases), radii * np.sin(phases)])
    return torch.from_numpy(np.concatenate([half, -half])).float().to(device)


def _line_keys(seeds: list[int], lines: np.ndarray) -> Tensor:
    """(seed, line): 32 random bits for each row or column, by SplitMix64."""
    lines = lines.astype(np.uint64)
    bits = np.array(seeds, np.uint64)[:, None] + lines * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy((bits >> 32).astype(np.int32))


def _keys(
    stream: tuple, members: range, purposes: Sequence[str], axis: int, lines: np.ndarray
) -> Tensor:
    """(member, purpose, line)."""
    pairs = itertools.product(members, purposes)
    seeds = [seed_from(*stream, purpose, member, axis) for member, purpose in pairs]
    return _line_keys(seeds, lines).unflatten(0, (-1, len(purposes)))


@functools.lru_cache(maxsize=1024)
def _window_keys(
    stream: tuple,
    members: range,
    purposes: tuple[str, ...],
    axes: tuple[range, ...],
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """(member, purpose, y, 1) and (member, purpose, 1, x). All dates of a series share them."""
    rows, columns = (
        _keys(stream, members, purposes, axis, np.arange(lines.start, lines.stop)).to(device)
        for axis, lines in enumerate(axes)
    )
    return rows[..., None], columns[..., None, :]


@kept
def _distinct(cells: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of (n, 2) cells. A cell that is named again gets a row of its own."""
    rows, columns = cells.cpu().numpy().T
    repeats = pd.Series(rows).groupby([rows, columns]).cumcount().to_numpy()
    return rows + REPEAT_ROWS * repeats, columns.copy()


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

    @property
    def _stream(self) -> tuple[int, str, int | str]:
        return self.seed, self.statistic, "always" if self.persistence else self.minute

    def _mixed(self, draw: Callable[[Noise], Tensor]) -> Tensor:
        if not self.with_minima:
            return draw(self)
        shared = self.with_minima * draw(replace(self, statistic="minimum"))
        return shared + math.sqrt(1 - self.with_minima**2) * draw(self)

    def fields(
        self, purposes: Sequence[str], origin: Sequence[int], shape: Sequence[int]
    ) -> Tensor:
        """(member, purpose, y, x) standard normals, from the cell `origin` of the whole grid on."""
        axes = tuple(range(start, start + size) for start, size in zip(origin, shape, strict=True))

        def draw(noise: Noise) -> Tensor:
            wanted = noise._stream, self.members, tuple(purposes)
            rows, columns = _window_keys(*wanted, axes, self.device)
            return noise._normals(rows ^ columns)

        return self._mixed(draw)

    def field(self, purpose: str, origin: Sequence[int], shape: Sequence[int]) -> Tensor:
        """(member, y, x)."""
        return self.fields([purpose], origin, shape)[:, 0]

    def at(self, purpose: str, cells: Tensor) -> Tensor:
        """(member, n): `field` at (n, 2) cells. A cell that is named again gets a new number."""

        def draw(noise: Noise) -> Tensor:
            rows, columns = (
                _keys(noise._stream, self.members, [purpose], axis, lines)[:, 0]
                for axis, lines in enumerate(_distinct(cells))
            )
            return noise._normals((rows ^ columns).to(self.device))

        return self._mixed(draw)

    def _normals(self, keys: Tensor) -> Tensor:
        # Two rounds of multiply and shift break up the pattern that rows and columns would leave.
        bits = keys.mul_(0x7FEB352D)
        bits.bitwise_xor_((bits >> 15).bitwise_and_(0x1FFFF)).mul_(0x2C1B3C6D)
        entries = bits.bitwise_right_shift_(32 - TABLE_BITS).bitwise_and_((1 << TABLE_BITS) - 1)
        table = _table(self.persistence, self.minute if self.persistence else 0, self.device)
        return table.index_select(0, entries.flatten()).view(entries.shape)
