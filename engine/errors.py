"""The one error that bad input raises, and the remedies that each interface words for itself."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """Something that a user can supply: an argument in Python, a flag, or a control on the page.

    Examples:
        `Option("daily")` is a setting, and `Option("coarse")` an input. `Option("units", "coarse")`
        is a fact about one input, and `Option("running_total", value="day")` advises a value.
    """

    name: str  # as Python spells it
    input: str = ""  # the input that it describes, such as "terrain" or "stations"
    value: str = ""


def in_python(option: Option) -> str:
    argument = f"{option.name}={option.value!r}" if option.value else f"{option.name}="
    if not option.input:
        return argument
    if option.input in ("minimum", "maximum"):
        name = "observations" if option.name == "stations" else option.name
        return f'{option.input}={{"{name}": ...}}'
    if option.input not in ("stations", "points"):
        return f"open_field(..., {argument})"
    return f"read_stations(..., {argument})" if option.name == "places" else f"Hints({argument})"


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message names the cause and the remedy.

    Its arguments are the message's parts: text, and an `Option` wherever it names a remedy.
    """

    @property
    def options(self) -> list[Option]:
        return [part for part in self.args if isinstance(part, Option)]

    def worded(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else str(part) for part in self.args)

    def __str__(self) -> str:
        return self.worded(in_python)
