"""What a station file may not say about itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from finefield.errors import InputError, Option


def hint(name: str, value: str = "") -> Option:
    """A field of `Hints`, as an error names it."""
    return Option(name, "stations", value)


def _field(meaning: str, default: Any = None, **flag: Any) -> Any:
    return field(default=default, metadata={"help": meaning, **flag})


@dataclass(frozen=True)
class Hints:
    """Facts for `read_stations`. Each field's metadata describes its flag to argparse."""

    units: str | None = _field("degC, degF, K, mm or inch; '0.1 degC' for tenths.")
    value: str | None = _field("The column, or the element, to read.", metavar="HEADING")
    columns: Mapping[str, str] | Sequence[str] = _field(
        "Unusual headings, such as lat=Y. ROLE= ignores one.", (), nargs="+", metavar="ROLE=HEADING"
    )
    at: Sequence[float] | None = _field(
        "Longitude, latitude and perhaps elevation, for a table of one station.",
        nargs="+",
        type=float,
        metavar="NUMBER",
    )
    time_zone: str | None = _field("Of times without an offset, such as Europe/Zurich or UTC-5.")
    date_order: str | None = _field("Of dates such as 01/02/2024.", choices=("dmy", "mdy"))
    missing: Sequence[str] = _field("Further codes for no reading.", (), nargs="+", metavar="CODE")
    good_flags: Sequence[str] = _field(
        "The quality flags of readings to use.", (), nargs="+", metavar="FLAG"
    )
    trace: Sequence[str] = _field("Further codes for a trace.", (), nargs="+", metavar="CODE")
    period: str | None = _field("How long each reading covers, such as 1h or 1D.")
    totals: str | None = _field(
        "Whether a gauge's totals add up from row to row.", choices=("running", "separate")
    )
    elevation_units: str | None = _field("Default: m, or as the heading says.", choices=("m", "ft"))

    def __post_init__(self) -> None:
        for fact in fields(self):
            given, choices = getattr(self, fact.name), fact.metadata.get("choices")
            if choices and given not in (None, *choices):
                raise InputError(hint(fact.name), f" takes {' or '.join(choices)}, not {given!r}.")
            if "nargs" in fact.metadata and isinstance(given, str):
                object.__setattr__(self, fact.name, (given,))

    @property
    def headings(self) -> dict[str, str]:
        """The heading given for each role; an empty one means that no column has the role."""
        if isinstance(self.columns, Mapping):
            named = dict(self.columns)
        elif all("=" in pair for pair in self.columns):
            named = dict(pair.split("=", 1) for pair in self.columns)
        else:
            raise InputError(hint("columns"), " takes ROLE=HEADING, such as lat=Y.")
        named = {role.lower(): heading for role, heading in named.items()}
        return {**named, "value": self.value} if self.value else named
