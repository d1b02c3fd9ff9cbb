"""Observations on the cells of a grid."""

from dataclasses import dataclass

import torch
from torch import Tensor

Window = tuple[slice, slice]


def inside(cells: Tensor, window: Window) -> Tensor:
    """(n, 2) rows and columns -> (n,): whether each lies in the window."""
    start, stop = cells.new_tensor([[axis.start, axis.stop] for axis in window]).T
    return ((cells >= start) & (cells < stop)).all(1)


@dataclass(frozen=True, eq=False)
class Observations:
    cells: Tensor  # (station, 2): rows and columns
    values: Tensor  # (station,)
    variance: Tensor  # (station,): of each value's error

    def __len__(self) -> int:
        return len(self.values)

    def pick(self, fields: Tensor) -> Tensor:
        """H: (..., y, x) -> (..., station)."""
        return fields[..., *self.cells.T]

    def misfit(self, fields: Tensor) -> Tensor:
        return self.values - self.pick(fields)

    def within(self, window: Window) -> Observations:
        """Those inside a window, with their cells counted from its corner."""
        kept, corner = inside(self.cells, window), self.cells.new_tensor([a.start for a in window])
        return Observations(self.cells[kept] - corner, self.values[kept], self.variance[kept])

    def merged(self) -> Observations:
        """With those that share a cell averaged, each weighted by its precision."""
        cells, owner = self.cells.unique(dim=0, return_inverse=True)
        precision = 1 / self.variance.double().clamp(min=1e-12)
        total = precision.new_zeros(len(cells)).index_add_(0, owner, precision)
        means = torch.zeros_like(total).index_add_(0, owner, precision * self.values) / total
        return Observations(cells, means.float(), (1 / total).float())

    def standardised(self, mean: Tensor, deviation: Tensor) -> Observations:
        scale = self.pick(deviation)
        return Observations(self.cells, self.misfit(mean) / scale, self.variance / scale**2)
