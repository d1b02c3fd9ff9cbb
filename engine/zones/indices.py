"""xclim's indicators, applied to each member of a result."""

import difflib
import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from finefield.data import blocks, times
from finefield.data.tables.sheet import listed
from finefield.errors import InputError, Option
from finefield.extras import impact_library
from finefield.zones.series import NAMES, Series

MEANINGS = {
    "tas": "daily means",
    "tasmin": "daily minima",
    "tasmax": "daily maxima",
    "pr": "daily precipitation",
}
ATTRIBUTES = ("long_name", "standard_name", "units")
# Plain words and numbers only, as pint would evaluate arithmetic.
SETTING = re.compile(r"(\w+)=([\w./ <>=°-]{1,40})")
NUMBER = re.compile(r"(-?\d+\.?\d*) *([a-zA-Z°][a-zA-Z/ ]*(?:-1)?)?")


def _value(text: str) -> Any:
    """xclim takes a quantity as text, with a space before its units."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if not (number := NUMBER.fullmatch(text)):
        return text
    if number[2]:
        return f"{number[1]} {number[2].replace('°', 'deg')}"
    return float(text) if "." in text else int(text)


@dataclass(frozen=True, eq=False)
class Index:
    text: str  # as the user wrote it
    indicator: Any
    settings: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> Index:
        """From "frost_days", or with settings, as in "growing_degree_days:thresh=10degC"."""
        xclim = impact_library("xclim")
        known = {
            name: indicator
            for name, indicator in vars(xclim.atmos).items()
            if isinstance(indicator, xclim.core.indicator.Indicator)
        }
        name, _, rest = text.strip().partition(":")
        if name not in known:
            like = difflib.get_close_matches(name, known) or ["frost_days", "growing_degree_days"]
            raise InputError(f"xclim has no index {name[:40]!r}. Did you mean {' or '.join(like)}?")
        taken = known[name].parameters.keys() - {*NAMES.values(), "ds", "freq", "indexer"}
        if "indexer" in known[name].parameters:
            taken |= {"month", "season"}
        pairs = [SETTING.fullmatch(part.strip()) for part in rest.split(",") if part]
        if not all(pair and pair[1] in taken for pair in pairs):
            raise InputError(
                f"Write the settings of {name} as in {name}:thresh=5degC. It takes "
                f"{listed(sorted(taken)) or 'none'}."
            )
        settings = {pair[1]: _value(pair[2].strip()) for pair in pairs if pair}
        return cls(text.strip(), known[name], settings)

    def needs(self) -> list[str]:
        """The variables that it cannot do without."""
        kind = impact_library("xclim").core.InputKind.VARIABLE
        return [name for name, one in self.indicator.parameters.items() if one.kind == kind]

    def compute(self, days: xr.Dataset, freq: str) -> xr.DataArray:
        """(period, cell). xclim leaves out any period that lacks a day."""
        xclim = impact_library("xclim")
        # The days are regular by construction, and xclim's check of that refuses exactly three.
        checks = {"cf_compliance": "log", "data_validation": "log", "check_missing": "any"}
        options = xclim.set_options(as_dataset=False, **checks)
        given = {name: days[name] for name in self.needs()}
        fills = xr.set_options(use_bottleneck=True)  # spells need it, as we turn numbagg off
        try:
            with options, fills, warnings.catch_warnings(action="ignore"):  # of missing cells
                found = self.indicator(**given, **self.settings, freq=freq)
        except Exception as error:  # xclim, pint and pandas each have errors of their own
            cause = str(error).partition("\n")[0]
            raise InputError(f"xclim cannot compute {self.text}: {cause}") from None
        periods = days["time"].resample(time=freq).count().size
        if not isinstance(found, xr.DataArray) or found.sizes.get("time") != periods:
            raise InputError(f"{self.text} is not one value for each period. Choose another index.")
        if (
            found.attrs.get("units") == "K"
            and found.attrs.get("units_metadata") == "temperature: on_scale"
        ):
            found = xclim.core.units.convert_units_to(found, "degC").assign_attrs(units="degC")
        return found.transpose("time", "cell")


@dataclass(frozen=True, eq=False)
class Indices:
    """Some indices of one result."""

    series: Mapping[str, Series]
    chosen: list[Index]
    freq: str  # of the periods, as pandas writes it

    @classmethod
    def of(
        cls, series: Mapping[str, Series], texts: str | Sequence[str], freq: str | None
    ) -> Indices:
        """Without `freq`, a result of up to a year is one period, and a longer one has years."""
        mean = next(iter(series.values())).mean
        lengths = mean["period"].values if "period" in mean.coords else np.zeros(1)
        days = np.unique(times.days_of(mean))
        is_daily = len(days) == len(mean) and (abs(lengths - times.DAY) <= times.HOUR).all()
        if not times.is_dated(mean) or len(days) < 3 or not is_daily:
            raise InputError("Indices need a result with one value a day, on three days or more.")
        texts = [texts] if isinstance(texts, str) else texts
        if not (chosen := [Index.parse(text) for text in dict.fromkeys(texts)]):
            raise InputError("Name an index, such as frost_days.")
        if freq is not None and not re.fullmatch(r"\d{0,3}(D|MS|QS|YS)(-[A-Z]{3})?", freq):
            example = " must be like YS, YS-JUL, QS-DEC, MS or 10D"
            raise InputError(Option("freq"), f"{example}, not {freq[:40]!r}.")
        span = np.ptp(days) + 1
        indices = cls(series, chosen, freq or ("YS" if span > 366 else f"{span}D"))
        for index in chosen:
            indices._check_variables(index)
        if not indices.is_whole.any():
            raise InputError(
                f"The result has {len(days):,} days from {min(times.dates_of(mean))} to "
                f"{max(times.dates_of(mean))}, and every period lacks some. Choose periods that "
                "it has whole with ",
                Option("freq"),
                ": MS for months, or QS-DEC for seasons.",
            )
        return indices

    def _check_variables(self, index: Index) -> None:
        held = {*self.series, *(["tas"] if {"tasmin", "tasmax"} <= self.series.keys() else [])}
        if not (lacking := [name for name in index.needs() if name not in held]):
            return
        needs = f"{index.text} needs {' and '.join(MEANINGS.get(name, name) for name in lacking)}"
        if held <= MEANINGS.keys():
            has = " and ".join(MEANINGS[name] for name in self.series)
            raise InputError(f"{needs}, and the result has {has}.")
        raise InputError(
            f"{needs}, and the result does not say what its values are. Give ",
            Option("statistic"),
            ".",
        )

    @cached_property
    def _timeline(self) -> xr.DataArray:
        return next(iter(self.series.values())).mean

    @cached_property
    def _days(self) -> np.ndarray:
        """Every day from the first to the last, with those that the result lacks."""
        days = times.days_of(self._timeline)
        return np.arange(days.min(), days.max() + 1)

    def _dataset(self, values: Mapping[str, np.ndarray]) -> xr.Dataset:
        """From (step, cell) of each variable."""
        places = times.days_of(self._timeline) - self._days[0]
        days = xr.Dataset(coords={"time": times.to_stamps(self._days * times.DAY, self._timeline)})
        for name, own in values.items():
            filled = np.full((len(self._days), own.shape[1]), np.nan, np.float32)
            filled[places] = own
            attrs = {"units": "degC", "standard_name": "air_temperature"}
            if name == "pr":
                attrs = {"units": "mm/d", "standard_name": "lwe_precipitation_rate"}
            days[name] = ("time", "cell"), filled, attrs
        if {"tasmin", "tasmax"} <= values.keys():
            converters = impact_library("xclim").compute.converters
            days["tas"] = converters.tas_from_tasmin_tasmax(days["tasmin"], days["tasmax"])
        return days

    @cached_property
    def _probe(self) -> xr.Dataset:
        """One cell of ones, which shows the periods and the attributes before any work is done."""
        return self._dataset(dict.fromkeys(self.series, np.ones((len(self._timeline), 1))))

    @cached_property
    def _incomplete(self) -> xr.DataArray:
        missing = impact_library("xclim").core.missing.missing_any
        days = self._probe[next(iter(self.series))].isel(cell=0)
        try:
            return missing(days, self.freq, src_timestep="D")
        except ValueError as error:
            raise InputError(Option("freq"), f" is not one of pandas': {error}") from None

    @property
    def is_whole(self) -> np.ndarray:
        """(period,): whether the result has all of its days."""
        return ~self._incomplete.values

    @cached_property
    def periods(self) -> np.ndarray:
        """(whole period, 2): its first and its last day, in the result's calendar."""
        starts = times.seconds_of(self._incomplete)
        lasts = np.append(starts[1:] - times.DAY, self._days[-1] * times.DAY)
        return times.to_stamps(np.stack([starts, lasts], axis=1)[self.is_whole], self._timeline)

    @cached_property
    def attributes(self) -> list[dict[str, str]]:
        """Of each index."""
        found = [index.compute(self._probe, self.freq).attrs for index in self.chosen]
        return [{key: str(attrs[key]) for key in ATTRIBUTES if key in attrs} for attrs in found]

    @property
    def notes(self) -> list[str]:
        left_out = (~self.is_whole).sum()
        return [f"Left out {left_out} period(s), as they lack some days."] if left_out else []

    def of_member(self, member: int, cells: np.ndarray) -> np.ndarray:
        """(index, whole period, cell)."""
        steps = blocks.slices(len(self._timeline), self._timeline[0].size)
        parts = blocks.slices(len(cells), len(self._days))
        streams = [
            blocks.by_cells(functools.partial(series.read, member, cells), steps, parts)
            for series in self.series.values()
        ]
        found = np.empty((len(self.chosen), len(self.periods), len(cells)), np.float32)
        for part, *values in zip(parts, *streams, strict=True):
            days = self._dataset(dict(zip(self.series, values, strict=True)))
            for row, index in enumerate(self.chosen):
                found[row, :, part] = index.compute(days, self.freq).values[self.is_whole]
        return found
