"""White noise that is a function of seed, member, time, purpose and the cell's place on the grid.

So a member is the same whatever the ensemble's size, and neighbouring regions agree.
"""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

TILE = 64


def seed_from(*key: object) -> int:
    text = "|".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


@dataclass(frozen=True)
class Noise:
    seed: int
    members: range
    time: str
    device: torch.device

    def field(self, purpose: str, origin: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
        """(member, y, x) standard normals, whose first cell is `origin` on the whole grid."""
        rows, columns = (
            range(start // TILE, (start + size - 1) // TILE + 1)
            for start, size in zip(origin, shape, strict=True)
        )
        tiles = torch.empty(len(self.members), len(rows), len(columns), TILE, TILE)
        keys = ((m, row, column) for m in self.members for row in rows for column in columns)
        generator = torch.Generator()
        for tile, key in zip(tiles.flatten(0, 2), keys, strict=True):
            generator.manual_seed(seed_from(self.seed, self.time, purpose, *key))
            tile.normal_(generator=generator)
        whole = tiles.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        top, left = origin[0] % TILE, origin[1] % TILE
        return whole[:, top : top + shape[0], left : left + shape[1]].to(self.device)
