"""Observations on the cells of a grid."""

from dataclasses import dataclass

import torch
from torch import Tensor

Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Observations:
    cells: Tensor  # (station, 2): rows and columns, all distinct
    values: Tensor  # (station,)
    variance: Tensor  # (station,): of each value's error

    def __len__(self) -> int:
        return len(self.values)

    def pick(self, fields: Tensor) -> Tensor:
        """H: (..., y, x) -> (..., station)."""
        return fields[..., *self.cells.T]

    def misfit(self, fields: Tensor) -> Tensor:
        return self.values - self.pick(fields)

    def within(self, window: Window) -> "Observations":
        """Those inside a window, with their cells counted from its corner."""
        start = torch.tensor([axis.start for axis in window]).to(self.cells)
        stop = torch.tensor([axis.stop for axis in window]).to(self.cells)
        inside = ((self.cells >= start) & (self.cells < stop)).all(1)
        return Observations(self.cells[inside] - start, self.values[inside], self.variance[inside])

    def standardised(self, mean: Tensor, deviation: Tensor) -> "Observations":
        scale = self.pick(deviation)
        return Observations(self.cells, self.misfit(mean) / scale, self.variance / scale**2)
