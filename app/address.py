"""The page's address holds the whole state, so that a link opens the same view."""

from typing import Any

from panel.io.location import Location

from finefield.app.state import State


def _same_kind(value: Any, like: Any) -> Any:
    """A query gives 1 for 1.0, and parameters would take True or 1.0 for the whole number 1."""
    if isinstance(value, bool) != isinstance(like, bool) or type(like)(value) != value:
        raise ValueError(value)
    return type(like)(value)


def follow_address(state: State, location: Location) -> str:
    """Set the state from the address, and keep the address up to date. Returns any complaint."""
    names = [name for name in state.param if name != "name"]
    refused = []
    for name, value in location.query_params.items():
        if name in names:
            try:
                setattr(state, name, _same_kind(value, getattr(state, name)))
            except (TypeError, ValueError, OverflowError):
                refused.append(f"{name}={str(value)[:40]}")

    def write(*_: object) -> None:
        location.update_query(**{name: getattr(state, name) for name in names})

    state.param.watch(write, names)
    complaint = f"The address has {', '.join(refused)}, which is not allowed; the default is used."
    return complaint if refused else ""
