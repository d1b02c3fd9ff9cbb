"""The cells that a scene holds: its maps, and enough beyond them for the coarse cells' means.

Those means reach several coarse cells out, which on fine terrain is thousands of cells. So they
are taken from a sample of rows and columns, and beyond the maps only that sample is held. It is
the whole domain's, so that all tiles find the same means.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from finefield.core.case import widen
from finefield.core.observations import Window
from finefield.core.regrid import Lines
from finefield.data.domain import Domain

FILTER_REACH = 16  # cells: the furthest that any of the networks' inputs looks on the fine grid


@dataclass(frozen=True, eq=False)
class Surroundings:
    whole: Domain
    maps: Window  # of the whole grid
    window: Window  # the same; it holds the maps
    device: torch.device

    @property
    def is_sampled(self) -> bool:
        return max(self.whole.skips) > 1

    @cached_property
    def _dense(self) -> Window:
        """Where it holds every cell."""
        if not self.is_sampled:
            return self.window
        return widen(self.maps, FILTER_REACH, 1, self.whole.fine.shape)

    @cached_property
    def _sampled(self) -> list[np.ndarray]:
        axes = zip(self.whole.sample_lines, self.window, strict=True)
        return [line[(line >= axis.start) & (line < axis.stop)] for line, axis in axes]

    @cached_property
    def lines(self) -> list[np.ndarray]:
        """The rows and the columns that it holds."""
        axes = zip(self._sampled, self._dense, strict=True)
        return [np.union1d(line, np.arange(axis.start, axis.stop)) for line, axis in axes]

    def crossing(self, lines: list[np.ndarray]) -> Lines:
        rows, columns = (torch.from_numpy(line).to(self.device) for line in lines)
        return rows[:, None], columns[None]

    def part(self, window: Window) -> Window:
        """Where a window of the maps lies among its cells."""
        rows, columns = (
            slice(*np.searchsorted(line, [axis.start, axis.stop]).tolist())
            for line, axis in zip(self.lines, window, strict=True)
        )
        return rows, columns

    def sample(self, every: int = 1) -> Lines:
        """Where the sample's lines, or one in `every` of them, lie among its cells."""
        axes = zip(self._sampled, self.whole.skips, strict=True)
        chosen = [line[line // skip % every == every // 2] for line, skip in axes]
        return self.crossing(list(map(np.searchsorted, self.lines, chosen, strict=True)))

    def read(self, key: Hashable, read: Callable[[Window], np.ndarray]) -> np.ndarray:
        """A map at its cells, or NaN at those that nothing needs. `key` names the map."""
        dense = read(self._dense)
        if not self.is_sampled:
            return dense
        values = np.full([len(line) for line in self.lines], np.nan, dense.dtype)
        ours, theirs = (
            np.ix_(*map(np.searchsorted, lines, self._sampled, strict=True))
            for lines in (self.lines, self.whole.sample_lines)
        )
        values[ours] = self.whole.sampled(key, read)[theirs]
        values[self.part(self._dense)] = dense
        return values
