"""The fine fields of one source, read piece by piece, and split by date."""

import functools
import zlib
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from finefield.core.geometry import Place
from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.inputs import Inputs
from finefield.data.reading import find_field, open_field
from finefield.errors import InputError
from finefield.training.recipe import File, Source
from finefield.variables import Variable

MOST_HELD_BYTES = 1 << 30  # a smaller source stays in memory once it has been read
VALIDATION_SHARE = 0.2  # of the days, the latest, where a recipe names none
QUANTITIES = {
    "terrain": "height",
    "land": "land",
    "coarse_terrain": "height",
    "coarse_land": "land",
}


def _open(source: Source, folder: Path, variable: Variable) -> dict[str, xr.DataArray]:
    opened = {}
    for role, file in source:
        if isinstance(file, File):
            paths, quantity = [folder / p for p in file.paths], QUANTITIES.get(role, variable.name)
            opened[role] = open_field(
                paths, quantity, flag=role, **file.model_dump(exclude={"paths"})
            )
    if source.coarse and not source.coarse_land and not variable.accumulates:
        # As `finefield downscale` does, so that the model meets the same coarse field there.
        mask = find_field(folder / source.coarse.paths[0], "land")
        opened |= {} if mask is None else {"coarse_land": mask}
    return opened


class Archive:
    """Times are indices into `inputs.truth`. With `splits`, the latest days validate."""

    def __init__(self, source: Source, folder: Path, variable: Variable, splits: bool) -> None:
        self.source, self.variable, self.label = source, variable, source.truth.paths[0]
        opened = _open(source, folder, variable)
        series = fields.canonical(opened["truth"], self.label)
        if "time" not in series.dims or not times.is_dated(series):
            raise InputError(f"{self.label} needs several dated fields, to be split by date.")
        self.inputs = Inputs.of(
            **{"coarse": series} | opened,  # type: ignore[arg-type]
            variable=variable,
            preparation=source.preparation,
        )
        assert self.inputs.truth is not None
        self.truth = self.inputs.truth
        self.terrain = fields.read_values(self.inputs.terrain, "m", source.terrain.paths[0])
        self.statistic = source.statistic or times.statistic_of(self.inputs.coarse)
        self.hours = self.inputs.seconds / times.HOUR
        self.days = np.array([date[:10] for date in self.inputs.dates])
        has_truth = np.isin(times.days_of(self.truth), times.days_of(times.with_periods(series)))
        self.training, self.validation = self._split(has_truth, splits)
        self._whole = functools.cache(lambda index: self._read(index, (slice(None),) * 2))

    def _split(self, has_truth: np.ndarray, splits: bool) -> tuple[np.ndarray, np.ndarray]:
        source, days = self.source, self.days
        usable, held = has_truth & source.training.among(days), np.zeros_like(has_truth)
        extent = f"{self.label}, from {days[0]} to {days[-1]},"
        if source.validation:
            held = has_truth & source.validation.among(days)
            absent = set(map(str, source.validation.dates)) - set(days[held])
            if absent or not held.any():
                lacking = f"day {min(absent)}" if absent else "days"
                raise InputError(f"{extent} lacks the validation {lacking}. Check the split.")
        elif splits and usable.any():
            distinct = np.unique(days[usable])
            held = usable & (days >= distinct[int((1 - VALIDATION_SHARE) * len(distinct))])
        if not (usable & ~held).any():
            raise InputError(f"{extent} has no day left to train on. Check the split.")
        return np.flatnonzero(usable & ~held), np.flatnonzero(held)

    def _read(self, index: int, piece: Window) -> np.ndarray:
        label = f"{self.label} of {self.inputs.dates[index]}"
        values = fields.read_variable(self.truth[index, *piece], self.variable, label)
        return values + 0 * self.terrain[piece]

    def read(self, index: int, piece: Window) -> np.ndarray:
        """In the variable's units; missing where the terrain is."""
        if 4 * self.terrain.size * (len(self.training) + len(self.validation)) > MOST_HELD_BYTES:
            return self._read(index, piece)
        return self._whole(index)[piece].copy()

    def place(self, index: int, piece: Window) -> Place:
        grid = self.inputs.grid
        lon, lat = (torch.tensor(axis).float() for axis in grid.lonlat_at(*grid.cells(piece)))
        return Place(lat, lon, grid.cell_km(piece), self.truth["time"].values[index])

    def around_the_land(self, side: int) -> Window:
        """One piece that has cells with values, from which to measure the source."""
        row = int(np.isfinite(self.terrain).sum(1).argmax())
        column = int(np.median(np.flatnonzero(np.isfinite(self.terrain[row])).tolist() or [0]))
        rows, columns = (slice(max(0, n - side // 2), n + side // 2) for n in (row, column))
        return rows, columns

    @property
    def cell_km(self) -> list[float]:
        """The geometric mean of a cell's sides, in the first and the last row."""
        ends = slice(0, 1), slice(-1, None)
        return [float(np.prod(self.inputs.grid.cell_km((e, slice(None)))) ** 0.5) for e in ends]

    @property
    def step_hours(self) -> float:
        if "period" in self.truth.coords:
            return float(self.truth["period"].median()) / times.HOUR
        return min(times.step_of(self.truth) or times.DAY, times.DAY) / times.HOUR

    def describe(self) -> str:
        """With a checksum of some values, so that a run on other data is not taken up again."""
        piece, ends = self.around_the_land(512), self.training[[0, -1]]
        values = np.nan_to_num([self.terrain[piece], *(self.read(end, piece) for end in ends)])
        days = f"{len(self.training)} fields, {' to '.join(self.days[ends])}"
        return f"{self.label}: {days}, CRC {zlib.crc32(values.data):08x}"
