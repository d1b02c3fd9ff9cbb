"""A correlation applied between scattered cells, by FFT on a lattice as coarse as it allows."""

import math

import torch
from torch import Tensor

from finefield.core.kernels import Kernel, cubic, ground_scale

STENCIL = torch.arange(-1, 3)


class Lattice:
    """Nodes `kernel.stride` cells apart, which cover the cells from `low` to `high`, each (2,).

    They lie on multiples of the stride, so that every tile uses the same ones.
    """

    def __init__(self, kernel: Kernel, low: Tensor, high: Tensor, aspect: float) -> None:
        self.stride = stride = kernel.stride
        self.first = low // stride - 1
        self.shape = tuple((high // stride + 3 - self.first).tolist())
        self.kernel = Kernel(
            lambda nodes: kernel.correlation(stride * nodes),
            kernel.reach / stride,
            self.shape,
            aspect,
        )

    def _along(self, axis: int, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes that rows or columns lie between, and their weights: each (cell, 4 or 1)."""
        nodes = cells[:, None] // self.stride + (STENCIL if self.stride > 1 else 0)
        return nodes - self.first[axis], cubic(cells[:, None] / self.stride - nodes)

    def stencils(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """(station, 2) -> flat nodes and their weights, each (station, 16 or 1)."""
        (rows, down), (columns, across) = (self._along(axis, places[:, axis]) for axis in (0, 1))
        nodes = rows[:, :, None] * self.shape[1] + columns[:, None]
        return nodes.flatten(1), (down[:, :, None] * across[:, None]).flatten(1)

    def convolve(self, stencils: tuple[Tensor, Tensor], values: Tensor) -> Tensor:
        """(station,) -> (y, x) on the nodes."""
        nodes, weights = stencils
        loads = torch.zeros(math.prod(self.shape))
        loads.index_add_(0, nodes.flatten(), (values[:, None] * weights).flatten())
        return self.kernel.convolve(loads.view(1, *self.shape))[0]

    def interpolation(self, axis: int, start: int, stop: int) -> Tensor:
        """A sparse (cell, node) matrix."""
        nodes, weights = self._along(axis, torch.arange(start, stop))
        return torch.zeros(stop - start, self.shape[axis]).scatter_(1, nodes, weights).to_sparse()


def spread(
    kernel: Kernel, places: Tensor, loads: Tensor, shape: tuple[int, ...], aspect: float
) -> Tensor:
    """Σ K(a - s) load(s) on a window: (batch, station) -> (batch, y, x), or (batch, 1, 1).

    `places` are counted from the window's corner, which must be on the stride, and may lie outside.
    """
    if math.isinf(kernel.reach):
        return loads.sum(1)[:, None, None]
    corner, last = torch.zeros(2, dtype=torch.long), torch.tensor(shape) - 1
    beyond = (places - places.clamp(corner, last)) * ground_scale(aspect)
    near = beyond.norm(dim=1) <= kernel.reach
    if not near.any():
        return torch.zeros(len(loads), 1, 1)
    places = places[near]
    lattice = Lattice(kernel, places.amin(0).clamp(max=0), places.amax(0).maximum(last), aspect)
    stencils = lattice.stencils(places)
    down, across = (lattice.interpolation(axis, 0, shape[axis]) for axis in (0, 1))
    nodes = (lattice.convolve(stencils, values) for values in loads[:, near])
    if kernel.stride == 1:
        top, left = (-lattice.first).tolist()
        return torch.stack([field[top:, left:][: shape[0], : shape[1]] for field in nodes])
    return torch.stack([down @ (across @ field.T).T for field in nodes])
