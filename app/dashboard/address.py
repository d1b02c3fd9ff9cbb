"""The page's address holds the whole state, so that a link opens the same view."""

import dataclasses
import functools
import json
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

import panel as pn
import param
import pydantic
from panel.io.location import Location
from pydantic import AfterValidator, Field

from finefield.app.dashboard.limits import MOST_EDITS
from finefield.app.dashboard.state import Choices
from finefield.app.plots.layers import SCALES
from finefield.settings import Cells, Region

# A change of these adds to the browser's history; any other replaces its present entry.
STEPS = ("tab", "region", "box")
STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False)


def _ascending(edges: tuple[float, ...]) -> tuple[float, ...]:
    """(low, high), or (west, south, east, north)."""
    half = len(edges) // 2
    for low, high in zip(edges[:half], edges[half:], strict=True):
        if not -1e6 < low < high < 1e6:
            raise ValueError(edges)
    return edges


Index = Annotated[int, Field(ge=0, lt=1_000_000)]
Offset = Annotated[float, Field(ge=-10, le=10)]
Box = Annotated[Region, AfterValidator(_ascending)]
Interval = Annotated[tuple[float, float], AfterValidator(_ascending)]
# The type of each choice whose default does not show it.
TYPES: dict[str, Any] = {
    "box": Box | Cells,
    "zoom": Box,
    "cell": tuple[Index, Index],
    "added": Annotated[tuple[tuple[Index, Index, Offset], ...], Field(max_length=MOST_EDITS)],
    "removed": Annotated[tuple[tuple[Index, Index], ...], Field(max_length=MOST_EDITS)],
    "steps": int,
    **dict.fromkeys(("sigma_max", "sigma_min", "gamma", "churn"), float),
    "limits": dict[Literal[*SCALES], Interval],  # type: ignore[valid-type]
}


@functools.cache
def _reader(kind: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(kind, config=STRICT)


def _as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=dataclasses.asdict)


def _allowed(state: Choices, name: str) -> str:
    parameter = state.param[name]
    if bounds := getattr(parameter, "bounds", None):
        return f"from {bounds[0]:g} to {bounds[1]:g}"
    if choices := list(getattr(parameter, "objects", [])):
        return f"one of {', '.join(map(str, choices[:12]))}{'…' if len(choices) > 12 else ''}"
    return "true or false" if isinstance(parameter.default, bool) else "as the page writes it"


def _read(state: Choices, search: str, defaults: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The choices in an address, and a complaint about any that cannot be taken."""
    found, complaints = {}, []
    for name, text in parse_qsl(search.removeprefix("?")):
        if name not in defaults:
            complaints.append(f"The address has {name[:40]}, which is no setting.")
            continue
        kind = TYPES.get(name, type(defaults[name]))
        try:
            value = text if kind is str else _reader(kind).validate_json(text)
            state.param[name]._validate(value)
        except ValueError:
            complaints.append(
                f"The address has {name}={text[:40]}, but it must be {_allowed(state, name)}; "
                "the default is used."
            )
        else:
            found[name] = value
    return found, " ".join(complaints[:5])


def follow_address(state: Choices, location: Location) -> str:
    """Keep the state and the address in step, both ways. Returns any complaint."""
    defaults = state.choices()

    def write() -> None:
        changed = {
            name: value if isinstance(value, str) else _as_json(value)
            for name, value in state.choices().items()
            if value != defaults[name]
        }
        before = dict(parse_qsl(location.search.removeprefix("?")))
        is_step = any(changed.get(name) != before.get(name) for name in STEPS)
        location.navigate(query=urlencode(changed, safe="[],:"), replace=not is_step)

    def go_back(_: param.parameterized.Event) -> None:
        if location.navigating:
            state.restore(defaults | _read(state, location.search, defaults)[0])

    choices, complaint = _read(state, location.search, defaults)
    state.param.update(**choices)
    # On the next tick, so that a change and all that follows from it make one entry.
    state.watch(lambda *_: pn.state.execute(write, schedule=True), defaults)
    location.param.watch(go_back, "search")
    return complaint
