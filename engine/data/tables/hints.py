"""What a station file may not say about itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hints:
    """Each field is the flag `--station-FIELD`, which is how messages name it."""

    units: str | None = None
    value: str | None = None  # the heading, or the element, that holds the readings
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> heading; "" for none
    at: Sequence[float] | None = None  # lon, lat and perhaps elevation of a lone station
    time_zone: str | None = None
    date_order: str | None = None  # "dmy" or "mdy"
    missing: Sequence[str] = ()
    good_flags: Sequence[str] = ()
