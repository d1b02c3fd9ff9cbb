"""A small U-Net. It has no normalisation layer, so a cell's output ignores far-away cells."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

EMBEDDING = 32


def channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)


def pad_to_multiple(maps: Tensor, stride: int) -> Tensor:
    """Zeros, which the networks read as missing cells, after the last row and column."""
    return functional.pad(maps, (0, -maps.shape[-1] % stride, 0, -maps.shape[-2] % stride))


class Block(nn.Module):
    """A residual block whose hidden layer is shifted by the embedded scalars."""

    def __init__(self, width: int, second_kernel: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.shift = nn.Linear(EMBEDDING, width)
        self.second = nn.Conv2d(width, width, second_kernel, padding="same", bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        shift = self.shift(embedding)
        if len(shift) == 1:  # as a bias it is free, where adding it costs more than the convolution
            hidden = functional.conv2d(maps, self.first.weight, shift[0], padding=1)
        else:
            hidden = self.first(maps).add_(shift[:, :, None, None])
        return self.second(functional.silu(hidden)).add_(maps)


class UNet(nn.Module):
    """(batch, widths[0], y, x) and (batch or 1, scalars) -> (batch, widths[0], y, x).

    The sides must be multiples of `2 ** (len(widths) - 1)`.
    """

    def __init__(self, widths: Sequence[int], scalars: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(scalars, EMBEDDING), nn.SiLU())
        # The finest level has the most cells, so its blocks end in a cheap 1 x 1 convolution.
        kernels = [1] + [3] * (len(widths) - 1)
        self.encoders = nn.ModuleList(map(Block, widths, kernels, strict=False))
        self.decoders = nn.ModuleList(map(Block, widths[:-1], kernels, strict=False))
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))

    def forward(self, maps: Tensor, scalars: Tensor) -> Tensor:
        embedding = self.embed(scalars)
        skips = []
        for level, down in enumerate(self.downs):
            skips.append(self.encoders[level](maps, embedding))
            maps = down(skips[-1])
        maps = self.encoders[-1](maps, embedding)
        for level in reversed(range(len(self.ups))):
            maps = functional.interpolate(self.ups[level](maps), scale_factor=2, mode="bilinear")
            maps = self.decoders[level](maps.add_(skips[level]), embedding)
        return maps
