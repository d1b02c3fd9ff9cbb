"""Finding a town on the terrain by its name, and going there."""

import numpy as np
import pandas as pd
import param
from panel import widgets

from finefield.app.dashboard.views.widgets import explained
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import atlas

SUGGESTIONS = 8
NEW_REGION, CLOSE_UP = 128, 48  # cells along a side
HELP = "Go to a town of 1,000 people or more. One outside the region gets a region of its own."
# Bokeh fills its menu only when a key is released or the box takes the focus, and the server's
# suggestions come after that.
REFILL = """const input = Bokeh.index.find_one(cb_obj)?.input_el
if (input?.matches(':focus')) input.dispatchEvent(new Event('focusin'))"""
MENU = """.bk-menu { color: var(--ink); background: var(--paper); width: max-content }
.bk-menu > .bk-active { color: var(--ink); background: var(--chosen) }"""


def _go_to(visit: Visit, town: pd.Series) -> None:
    state, chart = visit.state, visit.state.source.chart
    cell = chart.cell_at(town["x"], town["y"])
    window = chart.grid.cells_in(state.request.settings.region)
    if all(axis.start <= n < axis.stop for n, axis in zip(cell, window, strict=True)):
        close_up = chart.around(cell, CLOSE_UP, window)
        zoom = tuple(np.round(chart.extent(close_up), 3).tolist())
        state.zoom = None if close_up == window else zoom
    else:
        visit.draw_region(chart.region(chart.around(cell, NEW_REGION, chart.whole)))
    state.param.update(cell=cell, click="inspect")


def place_search(visit: Visit) -> widgets.AutocompleteInput:
    options = explained("place", HELP, MENU, width=135)
    box = widgets.AutocompleteInput(
        placeholder="Find a town", restrict=False, case_sensitive=False, **options
    )
    box.jscallback(options=REFILL)

    def suggest(event: param.parameterized.Event) -> None:
        found = atlas.named(visit.state.source.chart.towns, event.new or "")
        box.options = found["label"][:SUGGESTIONS].tolist()

    def go(event: param.parameterized.Event) -> None:
        if not event.new:
            return
        found = atlas.named(visit.state.source.chart.towns, event.new)
        if found.empty:
            visit.complaint = f"This terrain has no town called “{event.new[:40]}”."
        else:
            _go_to(visit, found.iloc[0])
            box.value = ""  # or the same town could not be chosen again

    box.param.watch(suggest, "value_input")
    box.param.watch(go, "value")
    return box
