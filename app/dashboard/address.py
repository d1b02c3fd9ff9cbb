"""The page's address holds the whole state, so that a link opens the same view."""

import functools
import json
from typing import Any
from urllib.parse import parse_qsl, urlencode

import pydantic
from panel.io.location import Location

from finefield.app.dashboard.state import SHAPES, Choices

STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False)


@functools.cache
def _reader(shape: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(shape, config=STRICT)


def _allowed(state: Choices, name: str) -> str:
    parameter = state.param[name]
    if bounds := getattr(parameter, "bounds", None):
        return f"from {bounds[0]:g} to {bounds[1]:g}"
    if choices := list(getattr(parameter, "objects", [])):
        return f"one of {', '.join(map(str, choices[:12]))}{'…' * (len(choices) > 12)}"
    return "true or false" if isinstance(parameter.default, bool) else "as the page writes it"


def follow_address(state: Choices, location: Location) -> str:
    """Set the state from the address, and keep the address up to date. Returns any complaint."""
    defaults, complaints = state.defaults, []
    for name, text in parse_qsl(location.search.removeprefix("?")):
        if name not in defaults:
            complaints.append(f"The address has {name[:40]}, which is no setting.")
            continue
        shape = SHAPES.get(name, type(defaults[name]))
        try:
            setattr(state, name, text if shape is str else _reader(shape).validate_json(text))
        except ValueError:
            complaints.append(
                f"The address has {name}={text[:40]}, but it must be {_allowed(state, name)}; "
                "the default is used."
            )

    def write(*_: object) -> None:
        changed = {
            name: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            for name, value in state.choices().items()
            if value != defaults[name]
        }
        location.search = "?" * bool(changed) + urlencode(changed, safe="[],:")

    state.watch(write, defaults)
    return " ".join(complaints[:5])
