"""Every setting of a run, validated once. The dashboard, flags, cache keys and metadata follow."""

import numbers
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from finefield.errors import InputError, Option

Region = tuple[float, float, float, float]
STATISTICS = ("mean", "maximum", "minimum", "point", "sum")
REPRESENTS = ("air", "analysis")
SCHEDULES = ("constant", "rising", "falling")
MOST_MEMBERS = 1024
# The samplers' settings, each with its range. None stands for the method's own value.
SAMPLER_RANGES = {
    "steps": (1, 1000),
    "sigma_max": (0.001, 1000),
    "sigma_min": (0.001, 1000),
    "gamma": (0, 1000),
    "churn": (0, 1000),
}
CHOICES = {
    "daily": ("mean", "maximum", "minimum", "sum"),
    "running_total": ("day", "start", "3h", "6h", "12h", "no"),
    "weather": ("real", "simulated"),
}
DATE = r"\d{4}(-\d\d(-\d\d([ T]\d\d(:\d\d){0,2})?)?)?"


def check_number(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> None:
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}.")


@dataclass(frozen=True)
class Cells:
    """A region of the output grid's own cells, which is upright on a projected grid too.

    Each pair is the first index and the one after the last, counted from the south-west.
    """

    rows: tuple[int, int]
    columns: tuple[int, int]

    def __post_init__(self) -> None:
        for first, end in (self.rows, self.columns):
            check_number("A region's first cell", first, 0, 1e6, whole=True)
            check_number("A region's end", end, first + 1, 1e6, whole=True)


def _checked_region(region: Any) -> Region | Cells:
    if isinstance(region, Cells):
        return region
    try:
        west, south, east, north = map(float, region)
    except TypeError, ValueError:
        raise InputError(
            f"region must be four numbers, (west, south, east, north), not {region!r}."
        ) from None
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 720 and west != east):
        raise InputError(
            f"The region {region} is empty or off the globe. Give (west, south, east, north) in "
            "degrees, with south below north."
        )
    return west, south, east, north


def _option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Settings:
    """How a prepared coarse field is downscaled. The method's name is checked when it runs."""

    method: str = _option(
        "auto",
        "How the fine field is made. auto is kalman-sda for temperature and kalman-flow for rain.",
    )
    members: int = _option(8, "How many equally likely fields to draw.")
    guidance: float | Literal["auto"] = _option(
        "auto",
        "λ: 0 ignores the stations and 1 is Bayes' rule. auto is 1, but for sda and "
        "edm it suits the stations' density.",
    )
    seed: int = _option(0, "The same seed gives the same members.")
    obs_error: float | None = _option(
        None,
        "The standard deviation of a station's own error, in K or mm. Default: estimated for "
        "temperature, and for rain 0.8 at 1 mm, growing with the total.",
    )
    coarse_error: float | None = _option(
        None, "The coarse field's error, as a standard deviation: 0 is exact. Default: estimated."
    )
    statistic: str | None = _option(
        None, "mean, maximum, minimum or point. By default it comes from cell_methods."
    )
    region: Region | Cells | None = field(
        default=None, metadata={"help": "West, south, east and north, in degrees."}
    )
    persistence: float | None = _option(
        None,
        "The members' correlation from one day to the next: 0 is none. "
        "Default: as measured in training.",
    )
    extremes_correlation: float | None = _option(
        None,
        "The correlation of the maxima's noise with the minima's. Default: as measured for a run "
        "of both, and 0 for maxima alone.",
    )
    learn: bool = _option(
        False, "Learn the lasting error from the stations at all times, and carry it to each."
    )
    time_window: float = _option(30.0, "How many minutes a reading may lie from a field's time.")
    check_stations: bool = _option(True, "Let outliers among the readings lose their weight.")
    represents: str = _option(
        "air", "air: what thermometers read. analysis: a gridded analysis, which is smoother."
    )
    steps: int | None = _option(
        None, "How many noise levels a sampler steps through. Default: the method's own."
    )
    sigma_max: float | None = _option(None, "The sampler's first noise level. Default: 80.")
    sigma_min: float | None = _option(None, "Its last one. Default: 0.02, and 0.002 for edm.")
    gamma: float | None = _option(
        None, "γ: sda and edm add γ σ² to the stations' error variance. Default: 0.001."
    )
    churn: float | None = _option(
        None, "How much fresh noise the sampler adds over all its steps. Default: the method's own."
    )
    schedule: str = _option(
        "constant", "How λ changes as the sampler's noise falls: constant, rising or falling."
    )

    def __post_init__(self) -> None:
        check_number("members", self.members, 1, MOST_MEMBERS, whole=True)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        if self.obs_error is not None:
            check_number("obs_error", self.obs_error, 0, 100)
        if self.represents not in REPRESENTS:
            raise InputError(f"represents must be air or analysis, not {self.represents!r}.")
        if self.guidance != "auto":
            check_number("guidance, unless 'auto',", self.guidance, 0, 1e6)
        if self.coarse_error is not None:
            check_number("coarse_error", self.coarse_error, 0, 10)
        if self.persistence is not None:
            check_number("persistence", self.persistence, 0, 0.99)
        if self.extremes_correlation is not None:
            check_number("extremes_correlation", self.extremes_correlation, -1, 1)
        check_number("time_window, in minutes,", self.time_window, 0, 1440)
        if self.statistic not in (None, *STATISTICS):
            raise InputError(f"statistic must be one of {STATISTICS}, not {self.statistic!r}.")
        for name, (low, high) in SAMPLER_RANGES.items():
            if (value := getattr(self, name)) is not None:
                check_number(name, value, low, high, whole=name == "steps")
        if self.schedule not in SCHEDULES:
            raise InputError(f"schedule must be one of {SCHEDULES}, not {self.schedule!r}.")
        if self.region is not None:
            object.__setattr__(self, "region", _checked_region(self.region))


@dataclass(frozen=True)
class Preparation:
    """What is done to the inputs before any region is cut from them."""

    resolution: float | None = _option(None, "Average the terrain to cells of about this many km.")
    dates: tuple[str, str] | None = _option(None, "The first and last date, such as 2018-05-01.")
    daily: str | None = _option(None, "Reduce hours to each day's mean, maximum, minimum or sum.")
    time_zone: str = _option("UTC", "The days' time zone, such as Europe/Zurich or UTC-5.")
    day_start: float = _option(0.0, "The hour at which a day starts; negative for the day before.")
    running_total: str | None = _option(
        None,
        "Rain adds up since 00 UTC (day), since the forecast's start (start), in buckets of some "
        "hours (6h), or not at all (no).",
    )
    weather: str | None = _option(
        None,
        "Whether the coarse field's days are the real ones, which stations can correct, or those "
        "of a free-running climate model. By default its attributes and calendar tell.",
    )

    def __post_init__(self) -> None:
        if self.resolution is not None:
            check_number("resolution, in km,", self.resolution, 0.001, 1000)
        check_number("day_start, in hours,", self.day_start, -24, 24)
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        if self.daily is None and (self.time_zone != "UTC" or self.day_start):
            given = Option("day_start" if self.day_start else "time_zone")
            raise InputError(given, " says where days begin. Give ", Option("daily"), " too.")
        if self.dates is not None:
            dates = tuple(map(str, self.dates)) if isinstance(self.dates, tuple | list) else ()
            if len(dates) != 2 or not all(re.fullmatch(DATE, date) for date in dates):
                raise InputError(f"dates must be two like 2018-05-01, not {self.dates!r}.")
            object.__setattr__(self, "dates", tuple(date[:16] for date in dates))
