"""White noise that is a function of seed, member, time, purpose and the cell's place on the grid.

So a member is the same whatever the ensemble's size, and neighbouring regions agree.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def seed_from(*key: object) -> int:
    text = "|".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def _line_keys(seeds: list[int], start: int, size: int) -> Tensor:
    """(seed, size): 32 random bits for each row or column, by SplitMix64."""
    lines = np.arange(start, start + size).astype(np.uint64)
    bits = np.array(seeds, np.uint64)[:, None] + lines * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy((bits >> 32).astype(np.int32))


@dataclass(frozen=True)
class Noise:
    seed: int
    members: range
    time: str
    device: torch.device

    def field(self, purpose: str, origin: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
        """(member, y, x) standard normals, whose first cell is `origin` on the whole grid."""
        rows, columns = (
            _line_keys(
                [seed_from(self.seed, self.time, purpose, member, axis) for member in self.members],
                origin[axis],
                shape[axis],
            ).to(self.device)
            for axis in (0, 1)
        )
        # Two rounds of multiply and shift break up the pattern that rows and columns would leave.
        bits = (rows[:, :, None] ^ columns[:, None]).mul_(0x7FEB352D)
        bits.bitwise_xor_((bits >> 15).bitwise_and_(0x1FFFF)).mul_(0x2C1B3C6D)
        uniform = bits.bitwise_right_shift_(8).float().add_(0.5).mul_(2.0**-23)
        return uniform.erfinv_().mul_(2**0.5)
