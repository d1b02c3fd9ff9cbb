"""The line that gives the chosen cell's value, spread and chance. Touch screens have no hover."""

import html

import panel as pn

from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.widgets import button
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture

HINTS = {
    "inspect": "Click or tap a cell for its value, spread and chance.",
    "add": "Click or tap a cell to add a station there.",
    "remove": "Click or tap a station to remove it.",
}
KEY = "Dots are stations, and crosses likely outliers."
CONTOUR = "The black line is where the truth crosses the threshold."
# Its height is fixed, so that the map does not move under a finger.
STYLE = """:host { height: 26px; color: var(--ink); font-size: 13px; line-height: 1.25 }
:host > div { align-content: center }
small { color: var(--quiet); font-size: 11.5px }
@media (width < 1200px) { :host { height: 50px } }"""


def cell_summary(state: State, shown: Answer) -> str:
    """HTML, which is empty if no cell with a value is chosen. Its numbers are the maps' own."""
    outcome, display, cell = shown.outcome, state.display, state.cell
    if (place := outcome.reference.place(cell)) is None:
        return ""
    parts = []
    for key, digits in (("mean", 1), ("spread", 2), ("exceedance", 0)):
        layer = picture(key, outcome, display, shown.request.settings.method)
        if layer.values is not None:
            value, units = display.shown(layer.values[place], layer.measure), layer.measure
            parts.append(f"{layer.title}: <b>{value:.{digits}f}&nbsp;{display.units(units)}</b>")
    chart, height = state.source.chart, outcome.reference.heights[place]
    where = f"{chart.place_name(cell)}, {height:,.0f} m up"
    return f"<span>{' · '.join(parts)} <small>at {html.escape(where)}</small></span>"


class Readout(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state = visit, visit.state
        self.text = pn.pane.HTML(
            css_classes=["readout"],
            stylesheets=[STYLE],
            sizing_mode="stretch_width",
            margin=(0, 5),
            disable_math=True,
        )
        self.details = button(
            "details",
            "Details",
            "This cell's members, its series, and the reach of a station there.",
            lambda: self.state.param.update(tab="Cell"),
            align="center",
            margin=(0, 5),
            visible=False,
        )

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.Row(self.text, self.details, sizing_mode="stretch_width")

    def draw(self, *_: object) -> None:
        state, shown = self.state, self.visit.shown
        summary = cell_summary(state, shown) if shown and state.click == "inspect" else ""
        key = CONTOUR if state.layer == "exceedance" and state.source.has_truth else KEY
        self.text.object = summary or f"<small>{HINTS[state.click]} {key}</small>"
        self.details.visible = bool(summary)
