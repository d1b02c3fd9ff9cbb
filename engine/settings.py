"""Every setting of a run, validated once. The dashboard, flags, cache keys and metadata follow."""

import numbers
from dataclasses import dataclass, field
from typing import Any, Literal

from finefield.errors import InputError

Region = tuple[float, float, float, float]
STATISTICS = ("mean", "maximum", "minimum", "point", "sum")
MOST_MEMBERS = 1024


def check_number(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> None:
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}.")


def _checked_region(region: Any) -> Region:
    try:
        west, south, east, north = map(float, region)
    except (TypeError, ValueError):
        raise InputError(
            f"region must be four numbers, (west, south, east, north), not {region!r}."
        ) from None
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 720 and west != east):
        raise InputError(
            f"The region {region} is empty or off the globe. Give (west, south, east, north) in "
            "degrees, with south below north."
        )
    return west, south, east, north


@dataclass(frozen=True)
class Settings:
    method: str = field(default="kalman-sda", metadata={"help": "How the fine field is made."})
    members: int = field(default=8, metadata={"help": "How many equally likely fields to draw."})
    guidance: float | Literal["auto"] = field(
        default=1.0,
        metadata={
            "help": "λ: 0 ignores the stations and 1 is Bayes' rule; auto suits their density."
        },
    )
    seed: int = field(default=0, metadata={"help": "The same seed gives the same members."})
    obs_error: float = field(
        default=0.5, metadata={"help": "The assumed standard deviation of a station's error, in K."}
    )
    coarse_error: float | None = field(
        default=None,
        metadata={"help": "That of the coarse field, in K: 0 is exact. Estimated by default."},
    )
    statistic: str | None = field(
        default=None,
        metadata={
            "help": "mean, maximum, minimum or point. By default it comes from cell_methods."
        },
    )
    region: Region | None = field(
        default=None, metadata={"help": "West, south, east and north, in degrees."}
    )

    def __post_init__(self) -> None:
        from finefield.methods import METHODS  # the methods' own signatures name Settings

        if self.method not in METHODS:
            raise InputError(f"There is no method {self.method!r}. Choose {', '.join(METHODS)}.")
        check_number("members", self.members, 1, MOST_MEMBERS, whole=True)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        check_number("obs_error", self.obs_error, 0, 100)
        if self.guidance != "auto":
            check_number("guidance, unless 'auto',", self.guidance, 0, 1e6)
        if self.coarse_error is not None:
            check_number("coarse_error", self.coarse_error, 0, 10)
        if self.statistic not in (None, *STATISTICS):
            raise InputError(f"statistic must be one of {STATISTICS}, not {self.statistic!r}.")
        if self.region is not None:
            object.__setattr__(self, "region", _checked_region(self.region))
