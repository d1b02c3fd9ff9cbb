"""Putting plots on the page."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

# Not lazily: Panel imports parts of it for any page, which deadlocks with another thread's import.
import holoviews as hv
import numpy as np
import panel as pn
from bokeh import events, models
from bokeh.document import Document
from dask.base import tokenize

from finefield.app.dashboard.views.widgets import NARROW, PHONE

SHRINKING = (
    ":host > div { contain: size }"  # or a plot would keep its place as large as it once was
)
STRIP_SPAN = 3  # columns; a plot that spans as many is a low strip
REFLOW = f"""@media {NARROW} {{
  :host {{
    grid-template: none / repeat(2, minmax(0, 1fr)) !important;
    flex: 1 0 auto !important; height: auto !important; max-height: none !important
  }}
  :host > div {{ grid-area: auto !important; min-height: 280px !important }}
  :host > div.said {{ contain: none; min-height: 0 !important }}
}}
@media {PHONE} {{ :host {{ grid-template-columns: minmax(0, 1fr) !important }} }}
"""
WHOLE_ROW = """@media {narrow} {{
  :host > div:nth-of-type({number}) {{
    grid-column: 1 / -1 !important; min-height: {height}px !important
  }}
}}"""
REDRAW_INTERVAL = 1.5  # seconds between drawings of work in progress, which cost more than a run
# A click is reported through the box, as the server may have replaced the plot by then.
TAP = "box.tags = [cb_obj.x, cb_obj.y, Date.now()]"


def source(*columns: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({column: [] for column in columns})


def send(target: models.ColumnDataSource, data: dict[str, Any]) -> None:
    """Replace a source's data if it differs, as sending costs far more than comparing."""

    def same(name: str) -> bool:
        old, new = np.asarray(target.data.get(name, [])), np.asarray(data[name])
        return np.array_equal(old, new, equal_nan=old.dtype.kind == new.dtype.kind == "f")

    if not all(map(same, data)):
        target.data = data


def _reflow(cells: list[tuple]) -> str:
    """The CSS for narrow screens. A strip has a whole row, as has a plot without a neighbour."""
    rules, number = [REFLOW], 0
    for is_strip, run in groupby(cells, lambda cell: len(cell) > 4 and cell[4] >= STRIP_SPAN):
        count = len(list(run))
        for place in range(1, count + 1):
            if is_strip or (place == count and count % 2):
                height = 150 if is_strip else 280
                rules.append(WHOLE_ROW.format(narrow=NARROW, number=number + place, height=height))
        number += count
    return "".join(rules)


def grid(cells: list[tuple]) -> pn.pane.Bokeh:
    """Each cell is a plot, its row and column, and optionally how many of each it spans.

    They follow one another in two columns on a tablet, and in one on a phone. Plots that all share
    one place stay so.
    """
    equal = "minmax(0, 1fr)"
    box = models.GridBox(children=cells, rows=equal, cols=equal, sizing_mode="stretch_both")
    has_places = len({cell[1:3] for cell in cells}) > 1
    box.stylesheets = [SHRINKING + (_reflow(cells) if has_places else "")]
    return pn.pane.Bokeh(box, sizing_mode="stretch_both", margin=0)


def to_bokeh(figure: hv.Overlay) -> models.Plot:
    """A plot that fills its place and takes the page's theme. Its layers are named by label."""
    # With a renderer and a document of its own, HoloViews keeps no reference to the visitor's page.
    renderer = hv.Store.renderers["bokeh"].instance(mode="server", theme=None, webgl=False)
    rendered = renderer.get_plot(figure, doc=Document())
    for layer in rendered.subplots.values():
        layer.handles["glyph_renderer"].name = layer.current_frame.label
    plot = rendered.state
    if plot.frame_width:  # a map, which must stay true to scale in a place of any shape
        across = plot.frame_width / (plot.x_range.end - plot.x_range.start)
        up = plot.frame_height / (plot.y_range.end - plot.y_range.start)
        plot.update(
            match_aspect=True, aspect_scale=across / up, frame_width=None, frame_height=None
        )
        plot.x_range = models.DataRange1d(renderers=plot.renderers[:1], range_padding=0)
        plot.y_range = models.DataRange1d(renderers=plot.renderers[:1], range_padding=0)
    plot.update(sizing_mode="stretch_both", width=None, height=None, margin=0)
    plot.toolbar_location = None
    plot.tools = list(plot.select(models.HoverTool))
    plot.toolbar.update(active_drag=None, active_scroll=None)
    for model in plot.references():
        model.syncable = False  # or the browser would report the size of a plot already replaced
    return plot


class Canvas:
    """The place of one HoloViews figure. `on_tap` is given the x and y of a click."""

    def __init__(self, name: str, on_tap: Callable[[float, float], None] | None = None) -> None:
        self.name, self.on_tap = name, on_tap
        self.box = models.Column(sizing_mode="stretch_both", margin=0)
        self._token = ""
        if on_tap:
            self.box.on_change("tags", lambda attr, old, new: on_tap(*new[:2]))

    def draw(self, define: Callable[..., hv.Overlay], *data: object) -> None:
        """Show `define(*data)`, unless that is on show already."""
        if (token := tokenize(define, data)) != self._token:
            self.show(define(*data))
            self._token = token

    def show(self, figure: hv.Overlay) -> None:
        plot = to_bokeh(figure)
        plot.name = self.name
        if self.on_tap:
            plot.js_on_event(events.Tap, models.CustomJS(code=TAP, args={"box": self.box}))
        self.box.update(children=[plot], css_classes=[])
        self._token = ""

    def say(self, text: str = "") -> None:
        """Show a line of text in place of the figure."""
        note = models.Div(text=text, render_as_text=True, styles={"color": "var(--quiet)"})
        self.box.update(children=[note], css_classes=["said"])
        self._token = ""
