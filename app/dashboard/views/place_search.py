"""Finding a town on the terrain by its name, and going there."""

from collections.abc import Callable

import numpy as np
import param
from panel import widgets

from finefield.app.dashboard.views.widgets import explained
from finefield.app.plots import atlas
from finefield.app.plots.geography import Chart, Extent
from finefield.core.observations import Window

Cell = tuple[int, int]
SUGGESTIONS = 8
CLOSE_UP = 48  # cells along the shorter side
HELP = "Go to any town of 1,000 people or more on this terrain."
# Bokeh fills its menu only when a key is released or the box takes the focus, and the server's
# suggestions come after that.
REFILL = """const input = Bokeh.index.find_one(cb_obj)?.input_el
if (input?.matches(':focus')) input.dispatchEvent(new Event('focusin'))"""
MENU = """.bk-menu { color: var(--ink); background: var(--paper); width: max-content }
.bk-menu > .bk-active { color: var(--ink); background: var(--chosen) !important }"""


def close_up(chart: Chart, cell: Cell, window: Window) -> Extent | None:
    """A zoom on a cell that has a window's shape and stays in it; None if the window is small."""
    share = CLOSE_UP / min(axis.stop - axis.start for axis in window)
    if share >= 1:
        return None
    low, high = np.reshape(chart.extent(window), (2, 2))
    size, centre = share * (high - low), np.array([chart.x[cell[1]], chart.y[cell[0]]])
    corner = np.clip(centre - size / 2, low, high - size)
    left, bottom, right, top = np.round([*corner, *(corner + size)], 3).tolist()
    return left, bottom, right, top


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
            go_to(chart.cell_at(found["x"].iloc[0], found["y"].iloc[0]))
            box.param.update(value="", options=[])  # so that the same town can be chosen again

    box.param.watch(suggest, "value_input")
    box.param.watch(go, "value")
    return box
