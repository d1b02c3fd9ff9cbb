"""The fine fields of one source, read piece by piece, and split by date."""

import functools
from pathlib import Path

import numpy as np
import torch

from finefield.core.geometry import PlaceAndTime
from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.daily import is_hourly
from finefield.data.input_files import located, open_files
from finefield.data.inputs import Inputs
from finefield.errors import InputError, Option
from finefield.training.recipe import TrainingSource
from finefield.training.splits import checksum, split_days
from finefield.variables import Variable

MOST_HELD_BYTES = 1 << 30  # a smaller source stays in memory once it has been read


def _of_truth(part: object) -> object:
    """Without a coarse file, the truth stands in for it, so a missing fact is the truth's."""
    if isinstance(part, Option) and part.input == "coarse":
        return part._replace(input="truth")
    return part


class FineFields:
    """`training` and `validation` are indices of times in `truth`.

    With `splits`, a source that names no validation days has its latest days held out.
    """

    def __init__(
        self, source: TrainingSource, folder: Path, variable: Variable, splits: bool
    ) -> None:
        assert source.truth
        self.source, self.variable, self.label = source, variable, str(source.truth.paths[0])
        self.files = located(source.files, folder)
        opened = open_files(self.files, variable)
        series = fields.canonical(opened["truth"], self.label)
        if "time" not in series.dims or not times.is_dated(series):
            raise InputError(f"{self.label} needs several dated fields, to be split by date.")
        try:
            opened.setdefault("coarse", opened["truth"])
            self.inputs = Inputs.of(variable=variable, preparation=source.preparation, **opened)
        except InputError as error:
            raise error if source.coarse else InputError(*map(_of_truth, error.args)) from None
        assert self.inputs.truth is not None
        self.truth = self.inputs.truth
        self.terrain = fields.read_heights(self.inputs.terrain, "The terrain")
        self.hours = self.inputs.seconds / times.HOUR
        self.days = np.array([date[:10] for date in self.inputs.dates])
        own_days = times.days_of(times.dated_by_intervals(series))
        has_truth = np.isin(times.days_of(self.truth), own_days)
        self.training, self.validation = split_days(
            source, self.label, self.days, has_truth, splits
        )
        self._whole = functools.cache(lambda index: self._read(index, (slice(None),) * 2))

    def _read(self, index: int, piece: Window) -> np.ndarray:
        label = f"{self.label} of {self.inputs.dates[index]}"
        values = fields.read_variable(self.truth[index, *piece], self.variable, label)
        return np.where(np.isnan(self.terrain[piece]), np.nan, values)

    def read(self, index: int, piece: Window) -> np.ndarray:
        """In the variable's units; missing where the terrain is."""
        if 4 * self.terrain.size * (len(self.training) + len(self.validation)) > MOST_HELD_BYTES:
            return self._read(index, piece)
        return self._whole(index)[piece].copy()

    def place(self, index: int, piece: Window) -> PlaceAndTime:
        grid = self.inputs.grid
        lon, lat = (torch.tensor(axis).float() for axis in grid.lonlat_at(*grid.cells(piece)))
        stamp = self.truth["time"].values[index]
        return PlaceAndTime(lat, lon, grid.cell_km(piece), stamp, self.step_hours)

    def around_the_land(self, side: int) -> Window:
        """A piece centred on land, on which to measure the coarse field's error."""
        row = int(np.isfinite(self.terrain).sum(1).argmax())
        column = int(np.median(np.flatnonzero(np.isfinite(self.terrain[row])).tolist() or [0]))
        rows, columns = (slice(max(0, n - side // 2), n + side // 2) for n in (row, column))
        return rows, columns

    @property
    def cell_km(self) -> list[float]:
        """The geometric mean of a cell's sides, in the first and the last row."""
        ends = slice(0, 1), slice(-1, None)
        return [float(np.prod(self.inputs.grid.cell_km((e, slice(None)))) ** 0.5) for e in ends]

    @functools.cached_property
    def statistic(self) -> str | None:
        """None if neither the recipe nor the files say."""
        if self.source.statistic:
            return self.source.statistic
        for field in (self.inputs.coarse, self.truth):
            if (stated := times.statistic_of(field)) != "point" or times.is_instant(field):
                return stated
        return "point" if is_hourly(self.truth) else None

    @functools.cached_property
    def step_hours(self) -> float:
        if "period" in self.truth.coords:
            return float(self.truth["period"].median()) / times.HOUR
        return min(times.step_of(self.truth) or times.DAY, times.DAY) / times.HOUR

    @property
    def read_as(self) -> str:
        """How each file was read, a line for each."""
        lines = self.inputs.read_as
        roles = [role for role in lines if self.source.coarse or role != "coarse"]
        return "\n".join(f"Read {role.replace('_', ' ')}: {lines[role]}" for role in roles)

    def describe(self) -> str:
        paths = (path for file in self.files.values() for path in file.paths)
        first, last = self.days[self.training[[0, -1]]]
        extent = f"{len(self.training)} fields, {first} to {last}"
        return f"{self.label}: {extent}, checksum {checksum(paths)}"
