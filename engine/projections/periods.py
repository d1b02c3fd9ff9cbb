"""The periods that are compared: named ones, or those of global warming levels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import times
from finefield.errors import InputError, Option
from finefield.settings import check_number

# The IPCC's Sixth Assessment Report dates a warming level by these two.
PREINDUSTRIAL = (1850, 1900)
WINDOW = 20  # years
MOST_PERIODS = 12
# The share of a period's dates that may lie in other months than the reference's do.
SEASON_MISMATCH = 0.25


@dataclass(frozen=True)
class Period:
    name: str
    first: int
    last: int  # included
    warming: float | None = None  # of the globe over the baseline, K

    @classmethod
    def parse(cls, text: str) -> Period:
        """From 'present=2001-2020', or from the years alone."""
        name, _, years = text.rpartition("=")
        return cls(name.strip() or years.strip(), *parse_years(years))

    @property
    def years(self) -> str:
        return f"{self.first}–{self.last}"

    @property
    def description(self) -> str:
        """Such as "+2 K (2031–2050)", or "now (2001–2020, +0.8 K)"."""
        facts = [] if self.years == self.name else [self.years]
        if self.warming is not None and not self.name.endswith(" K"):
            facts.append(f"{self.warming:+.1f} K")
        return f"{self.name} ({', '.join(facts)})" if facts else self.name


def level_name(level: float) -> str:
    return f"{level:+g} K"


def parse_years(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,4})\s*[-–]\s*(\d{1,4})\s*", text)
    if not found or int(found[1]) > int(found[2]):
        raise InputError(f"Write years as 2001-2020, the earlier first, not {text!r}.")
    return int(found[1]), int(found[2])


def warming(annual: pd.Series, baseline: tuple[int, int] = PREINDUSTRIAL) -> pd.Series:
    """Annual global means, indexed by year, as departures from the baseline. Gaps become NaN."""
    usual = annual.reindex(range(baseline[0], baseline[1] + 1))
    if usual.isna().any():
        raise InputError(
            f"The global mean runs from {annual.index.min()} to {annual.index.max()} and lacks "
            f"{usual.isna().sum()} year(s) of the baseline. Choose other years with ",
            Option("baseline"),
            ".",
        )
    return annual.reindex(range(annual.index.min(), annual.index.max() + 1)) - usual.mean()


def at_level(anomalies: pd.Series, level: float) -> Period:
    """The first window of years whose mean warming reaches the level."""
    running = anomalies.rolling(WINDOW).mean()
    if not (running >= level).any():
        raise InputError(
            f"The global mean never reaches {level:+g} K over {WINDOW} years; "
            f"its most is {running.max():+.2f} K. Choose a lower level."
        )
    last = int((running >= level).idxmax())
    return Period(level_name(level), last - WINDOW + 1, last, float(running[last]))


def with_warming(period: Period, anomalies: pd.Series) -> Period:
    """A series often ends in 2099 and its period in 2100, so one year may be missing."""
    own = anomalies.reindex(range(period.first, period.last + 1))
    known = own.isna().sum() <= 1 and own.notna().any()
    return Period(period.name, period.first, period.last, float(own.mean()) if known else None)


def _months(months: np.ndarray) -> np.ndarray:
    return np.bincount(months, minlength=13) / len(months)


def steps_of(periods: Sequence[Period], coarse: xr.DataArray, every: int) -> list[np.ndarray]:
    """The positions on the time axis to downscale, for each period. The first is the reference."""
    if not 2 <= len(periods) <= MOST_PERIODS or len({p.name for p in periods}) < len(periods):
        raise InputError(
            f"Give 2 to {MOST_PERIODS} distinct periods, with ",
            Option("periods"),
            " or ",
            Option("levels"),
            ".",
        )
    check_number("every", every, 1, 1_000_000, whole=True)
    if not times.is_dated(coarse) or "time" not in coarse.dims:
        raise InputError(
            "A projection needs dated times. Give ",
            Option("start", "coarse"),
            " and ",
            Option("step", "coarse"),
            ".",
        )
    days = xr.DataArray(times.to_stamps(times.days_of(coarse) * times.DAY, coarse))
    years, months = days.dt.year.to_numpy(), days.dt.month.to_numpy()
    steps = []
    for period in periods:
        if absent := sorted(set(range(period.first, period.last + 1)) - set(years)):
            raise InputError(
                f"The period {period.name} is {period.years}, and the projection lacks "
                f"{len(absent)} of those years, from {absent[0]} to {absent[-1]}. "
                "Add their files, or choose another period."
            )
        steps.append(np.flatnonzero((years >= period.first) & (years <= period.last))[::every])
        if abs(_months(months[steps[-1]]) - _months(months[steps[0]])).sum() / 2 > SEASON_MISMATCH:
            raise InputError(
                f"The dates of {period.name} lie in other months than those of {periods[0].name}, "
                "so seasons would pass for change. Give both the same months, or lower ",
                Option("every"),
                ".",
            )
    return steps
