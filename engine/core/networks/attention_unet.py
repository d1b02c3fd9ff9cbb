"""The papers' kind of U-Net (Dhariwal and Nichol 2021, arXiv:2105.05233).

It normalises over the whole map and attends at its coarsest level, so unlike the small U-Net its
output at a cell depends on the region around it, however far.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 64


def _norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(32, width // 4 or 1, width), width)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, width // HEAD_WIDTH or 1)
        self.norm, self.project = _norm(width), nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.merge.weight)

    def forward(self, maps: Tensor) -> Tensor:
        cells = self.project(self.norm(maps).flatten(2).mT).unflatten(2, (3, self.heads, -1))
        query, key, value = cells.permute(2, 0, 3, 1, 4)  # each (batch, head, cell, feature)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return maps + self.merge(attended.transpose(1, 2).flatten(2)).mT.reshape(maps.shape)


class Block(nn.Module):
    """A residual block whose hidden layer is scaled and shifted by the embedding."""

    def __init__(self, before: int, after: int, embedding: int, attends: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(_norm(before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))
        self.norm, self.modulation = _norm(after), nn.Linear(embedding, 2 * after)
        self.second = nn.Conv2d(after, after, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1)
        self.attention = Attention(after) if attends else nn.Identity()

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding)[:, :, None, None].chunk(2, dim=1)
        hidden = functional.silu(self.norm(self.first(maps)) * (1 + scale) + shift)
        return self.attention(self.skip(maps) + self.second(hidden))


class AttentionUNet(nn.Module):
    """Has `UNet`'s signature. With four widths, a crop of 256 x 256 is attended to at 32 x 32."""

    def __init__(self, widths: Sequence[int], blocks: int, scalars: int) -> None:
        super().__init__()
        size, coarsest = 4 * widths[0], len(widths) - 1
        self.embed = nn.Sequential(
            nn.Linear(scalars, size), nn.SiLU(), nn.Linear(size, size), nn.SiLU()
        )
        self.levels = [level for level in range(len(widths)) for _ in range(blocks)]
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        width = widths[0]
        for level in self.levels:
            self.encoders.append(Block(width, widths[level], size, level == coarsest))
            width = widths[level]
        self.middle = nn.ModuleList(Block(width, width, size, attends) for attends in (True, False))
        for level in reversed(self.levels):
            after = widths[level]
            self.decoders.append(Block(width + after, after, size, level == coarsest))
            width = after

    def forward(self, maps: Tensor, scalars: Tensor) -> Tensor:
        embedding, height, skips = self.embed(scalars), maps.shape[2], []
        for level, block in zip(self.levels, self.encoders, strict=True):
            if maps.shape[2] > height >> level:
                maps = functional.avg_pool2d(maps, 2)
            skips.append(maps := block(maps, embedding))
        for block in self.middle:
            maps = block(maps, embedding)
        for block, skip in zip(self.decoders, reversed(skips), strict=True):
            maps = functional.interpolate(maps, skip.shape[2:])
            maps = block(torch.cat([maps, skip], dim=1), embedding)
        return maps
