"""What every page shares: its address, its theme, and the places in templates/index.html."""

from typing import Any

import panel as pn

from finefield.app.dashboard.address import follow_address
from finefield.app.dashboard.state import Choices
from finefield.app.plots.theme import plot_theme


def begin(state: Choices) -> str:
    """Take the state from the visitor's address. Returns any complaint about it."""
    document, location = pn.state.curdoc, pn.state.location
    assert document is not None and location is not None

    def dress(*_: object) -> None:
        document.theme = plot_theme(state.dark)

    complaint = follow_address(state, location)
    state.watch(dress, ["dark"])
    dress()
    return complaint


def show(state: Choices, views: dict[str, Any], **parts: Any) -> None:
    """`views` share the middle of the page; `parts` are controls, status, tabs and display."""
    document: Any = pn.state.curdoc
    scheme = "dark" if state.dark else "light"
    document.template_variables.update(tabs=list(views), parts=[*views, *parts], scheme=scheme)
    with document.models.freeze():  # or Bokeh would walk every model again for each part
        for name, part in (views | parts).items():
            place = len(document.roots)
            # Each part that has a location is sent every change of the address.
            pn.panel(part).servable(title="Finefield", location=not place)
            document.roots[place].name = name
