"""Finding a town on the terrain by its name, and going there."""

from collections.abc import Callable

import param
from panel import widgets

from finefield.app.dashboard.views.widgets import explained
from finefield.app.plots import atlas
from finefield.app.plots.geography import Chart, Extent
from finefield.core.observations import Window

Cell = tuple[int, int]
SUGGESTIONS = 8
CLOSE_UP = 48  # cells along a side
HELP = "Go to any town of 1,000 people or more on this terrain."
# Bokeh fills its menu only when a key is released or the box takes the focus, and the server's
# suggestions come after that.
REFILL = """const input = Bokeh.index.find_one(cb_obj)?.input_el
if (input?.matches(':focus')) input.dispatchEvent(new Event('focusin'))"""
MENU = """.bk-menu { color: var(--ink); background: var(--paper); width: max-content }
.bk-menu > .bk-active { color: var(--ink); background: var(--chosen) !important }"""


def close_up(chart: Chart, cell: Cell, window: Window) -> Extent | None:
    """The zoom on a cell of a window; None if the window is no larger than that."""
    around = chart.around(cell, CLOSE_UP, window)
    left, bottom, right, top = (round(edge, 3) for edge in chart.extent(around))
    return None if around == window else (left, bottom, right, top)


def place_search(
    chart: Chart, go_to: Callable[[Cell], None], complain: Callable[[str], None]
) -> widgets.AutocompleteInput:
    options = explained("place", HELP, MENU, width=135)
    box = widgets.AutocompleteInput(
        placeholder="Find a town", restrict=False, case_sensitive=False, **options
    )
    box.jscallback(options=REFILL)

    def suggest(event: param.parameterized.Event) -> None:
        box.options = atlas.named(chart.towns, event.new or "")["label"][:SUGGESTIONS].tolist()

    def go(event: param.parameterized.Event) -> None:
        if not event.new:
            return
        found = atlas.named(chart.towns, event.new)
        if found.empty:
            complain(f"This terrain has no town called “{event.new[:40]}”.")
        else:
            go_to(chart.cell_at(*found[["x", "y"]].iloc[0]))
            box.param.update(value="", options=[])  # so that the same town can be chosen again

    box.param.watch(suggest, "value_input")
    box.param.watch(go, "value")
    return box
