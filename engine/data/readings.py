"""One date's rows of a checked table as tensors, and back to what became of each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.stations import OUTLIER_WEIGHT
from finefield.data.domain import Domain
from finefield.data.station_report import Fate

ELEVATIONS = (-450, 9000)  # m; any other is a code for none


def places_of(table: pd.DataFrame, domain: Domain) -> tuple[Tensor, Tensor]:
    """Each row's cell on the whole grid, (n, 2), and its elevation in km, or NaN."""
    cells = table[["row", "column"]].to_numpy(np.int64) + [axis.start for axis in domain.maps]
    elevations = table["elevation"].where(table["elevation"].between(*ELEVATIONS)) / 1000
    return torch.from_numpy(cells), torch.tensor(elevations.to_numpy(np.float32))


class Readings(NamedTuple):
    cells: Tensor  # (reading, 2), on the whole grid
    elevations: Tensor  # km; NaN for the cell's own
    values: Tensor
    errors: Tensor  # NaN where none is stated
    of_row: np.ndarray  # (row,): the reading that each row is, or is part of; -1 for none
    fates: np.ndarray  # (row,), as far as no map decides them

    @classmethod
    def of(cls, rows: pd.DataFrame, domain: Domain, step: int, error: float | None) -> Readings:
        """`error` is for the rows that state none."""
        steps, fates = rows["step"].to_numpy(), rows["fate"].to_numpy(np.int8, copy=True)
        fates[(steps != step) & (steps >= 0)] = Fate.AT_ANOTHER_TIME
        used, of_row = np.flatnonzero(fates == Fate.USED), np.full(len(rows), -1)
        # The parts of one station's day are one reading.
        keys = np.where(rows["part"].to_numpy()[used], -1 - rows["station"].to_numpy()[used], used)
        _, first, of_row[used] = np.unique(keys, return_index=True, return_inverse=True)
        current = rows.iloc[used[first]]
        errors = current["error"] if error is None else current["error"].fillna(error)
        numbers = (torch.tensor(c.to_numpy(np.float32)) for c in (current["value"], errors))
        return cls(*places_of(current, domain), next(numbers), next(numbers), of_row, fates)

    def report(self, placed: Tensor, weights: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each row's fate and weight, from the `weights` of the readings `placed` on maps."""
        each = np.full(len(self.values) + 1, np.nan, np.float32)  # the last is for rows without one
        each[placed.cpu().numpy()] = weights.cpu().numpy()
        by_row, fates = each[self.of_row], self.fates.copy()
        fates[(self.of_row >= 0) & np.isnan(by_row)] = Fate.ON_A_MISSING_CELL
        fates[by_row < OUTLIER_WEIGHT] = Fate.OUTLIER
        return fates, by_row
