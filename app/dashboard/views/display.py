"""The bar under the views: units, shading, theme, and the limits of each colour scale."""

import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.state import Choices
from finefield.app.dashboard.views.widgets import button, control, explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import SCALES
from finefield.variables import Variable

SCHEME = "document.documentElement.style.colorScheme = cb_obj.active ? 'dark' : 'light'"


def appearance(state: Choices, variable: Variable) -> list[widgets.Widget]:
    dark = control(widgets.Checkbox, state.param.dark, width=55, margin=(6, 5))
    dark.jscallback(value=SCHEME)
    has_degrees = variable.units == "degC"
    return [
        dark,
        control(widgets.RadioButtonGroup, state.param.fahrenheit, width=70, visible=has_degrees),
    ]


class DisplayView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state = visit, visit.state
        scales = {f"Colour limits: {scale.name}": key for key, scale in SCALES.items()}
        self.scale = widgets.Select(
            options=scales,
            **explained("scale", "The colour scale whose limits the two boxes set.", width=200),
        )
        self.low, self.high = (
            widgets.FloatInput(
                value=None,
                step=0.5,
                **explained(
                    name,
                    f"The value at the {name} end. A diverging scale stays centred on zero.",
                    width=75,
                ),
            )
            for name in ("low", "high")
        )
        self._showing = False
        for box in (self.low, self.high):
            box.param.watch(self._edited, "value")
        self.scale.param.watch(self._show, "value")
        visit.param.watch(self._show, "drawn_limits")
        self.state.watch(self._show, ["limits", "fahrenheit"])
        self._show()

    def __panel__(self) -> pn.viewable.Viewable:
        choice = self.state.param
        return toolbar(
            self.scale,
            self.low,
            self.high,
            button(
                "automatic-limits",
                "Automatic",
                "Fit every colour scale to the maps again.",
                lambda: choice.update(limits={}),
            ),
            pn.layout.HSpacer(),
            control(widgets.Checkbox, choice.shade, width=90, margin=(6, 5)),
            *appearance(self.state, self.state.source.variable),
        )

    def _show(self, *_: object) -> None:
        key, display = self.scale.value, self.state.display
        limits = (self.visit.drawn_limits | self.state.limits).get(key)
        self._showing = True
        with pn.io.unlocked():  # or the second box could change under what is being typed in it
            for place, box in enumerate((self.low, self.high)):
                box.value = (
                    round(display.shown(limits[place], SCALES[key].units), 3) if limits else None
                )
        self._showing = False

    def _edited(self, event: param.parameterized.Event) -> None:
        scale, low, high = SCALES[self.scale.value], self.low.value, self.high.value
        if self._showing or (typed := event.new) is None:
            return
        if scale.centred:
            low, high = -abs(typed), abs(typed)
        if low is None or high is None:
            return
        if low < high:
            limits = tuple(self.state.display.native(end, scale.units) for end in (low, high))
            self.state.limits = self.state.limits | {self.scale.value: limits}
        else:
            self.visit.complaint = "The low end of a colour scale must lie below its high end."
