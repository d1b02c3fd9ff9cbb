"""The fine fields of one source, in memory, split into training and validation days."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from finefield.data.fields import canonical, on_grid_of, open_field, read_values, statistic_of
from finefield.errors import InputError
from finefield.training.recipe import Source


@dataclass(frozen=True)
class Archive:
    source: Source
    statistic: str
    fields: np.ndarray  # (day, y, x), degC
    days: np.ndarray  # (day,), datetime64[D]
    terrain: np.ndarray  # (y, x), m
    lat: np.ndarray
    lon: np.ndarray

    @property
    def is_validation(self) -> np.ndarray:
        return np.isin(self.days, np.array(self.source.validation, "datetime64[D]"))

    def describe(self) -> str:
        """With a checksum, so that a stage trained on other values is not taken up again."""
        values = np.ascontiguousarray(np.nan_to_num(self.fields + self.terrain))
        days = f"{len(self.days)} fields, {self.days[0]} to {self.days[-1]}"
        return f"{self.source.fields}: {days}, CRC {zlib.crc32(values.data):08x}"


def load_archive(source: Source, folder: Path) -> Archive:
    terrain = canonical(open_field(folder / source.terrain, "surface_altitude"), source.terrain)
    fields = canonical(open_field(folder / source.fields), source.fields)
    if "time" not in fields.dims or fields["time"].dtype.kind != "M":
        raise InputError(f"{source.fields} needs a time axis in the standard calendar.")
    first, last = source.days_of_month
    day = fields["time"].dt.day.values
    fields = on_grid_of(fields[(day >= first) & (day <= last)], terrain, source.fields)
    archive = Archive(
        source=source,
        statistic=source.statistic or statistic_of(fields),
        fields=read_values(fields, "degC", source.fields),
        days=fields["time"].values.astype("datetime64[D]"),
        terrain=read_values(terrain, "m", source.terrain),
        lat=terrain["lat"].values,
        lon=terrain["lon"].values,
    )
    if absent := set(source.validation) - set(archive.days.tolist()):
        raise InputError(f"{source.fields} does not hold the validation day {min(absent)}.")
    if archive.is_validation.all():
        raise InputError(f"{source.fields} has no day left to train on.")
    return archive
