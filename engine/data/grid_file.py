"""The one description of a gridded input. Flags, recipes and `open_field` derive from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def _fact(meaning: str) -> Any:
    return field(default=None, metadata={"help": meaning})


@dataclass(frozen=True)
class GridFile:
    """A file, or several that make one series, and the facts that it may not state itself.

    Each fact is text as a user types it, and None if the file's own word stands.
    """

    paths: tuple[Path, ...]
    variable: str | None = _fact("Its name in the file, if that holds several.")
    units: str | None = _fact("In place of the file's own.")
    crs: str | None = _fact("In place of the file's own, such as EPSG:27700.")
    start: str | None = _fact("The date of the first map, if the file has none.")
    step: str | None = _fact("How long each value covers, such as 1h, 1D or 1month.")
    select: str | None = _fact("One member, level or forecast run, such as number=3,level=2.")
    missing: str | None = _fact("The code for missing cells, if the file does not mark them.")
