"""The bar under the views: units, shading, theme, and the limits of each colour scale."""

import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.state import Choices
from finefield.app.dashboard.views.widgets import button, control, explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import SCALES
from finefield.variables import Variable

END = "The value at the {} end. A diverging scale stays centred on zero."
LARGEST = 1e5  # as a limit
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
    """It offers the colour scales that are on show, and none on a tab without maps."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state, choice = visit, visit.state, visit.state.param
        self.scale = widgets.Select(
            **explained("scale", "The colour scale whose limits the two boxes set.", width=150)
        )
        self.low, self.high = (
            widgets.FloatInput(step=0.5, **explained(end, END.format(end), width=70))
            for end in ("low", "high")
        )
        self.for_maps = [
            self.scale,
            self.low,
            self.high,
            button("hold-limits", "Hold", "Keep these limits as the date changes.", self._hold),
            button(
                "automatic-limits",
                "Automatic",
                "Let every colour scale follow the maps again.",
                lambda: choice.update(limits={}),
            ),
        ]
        self.overlays = [
            control(widgets.Checkbox, choice.shade, width=90, margin=(6, 5)),
            control(widgets.Checkbox, choice.towns, width=60, margin=(6, 5)),
        ]
        self._showing = False
        for box in (self.low, self.high):
            box.param.watch(self._edited, "value")
        self.scale.param.watch(self._show, "value")
        visit.param.watch(self._show, ["drawn_limits", "tab"])
        self.state.watch(self._show, ["limits", "fahrenheit"])
        self._show()

    def __panel__(self) -> pn.viewable.Viewable:
        looks = appearance(self.state, self.state.source.variable)
        return toolbar(*self.for_maps, *self.overlays, pn.layout.HSpacer(), *looks)

    def _hold(self) -> None:
        self.state.limits = self.visit.drawn_limits | self.state.limits

    def _show(self, *_: object) -> None:
        if self._showing:
            return
        drawn, typed, display = self.visit.drawn_limits, self.state.limits, self.state.display
        self._showing = True
        with pn.io.unlocked():  # or the second box could change under what is being typed in it
            for widget in self.for_maps:
                widget.visible = bool(drawn)
            for widget in self.overlays:
                widget.visible = bool(drawn and self.visit.tab and self.visit.tab.has_overlays)
            if drawn:
                key = self.scale.value if self.scale.value in drawn else next(iter(drawn))
                names = {f"Colours: {SCALES[each].name}": each for each in drawn}
                self.scale.param.update(options=names, value=key)
                for box, end in zip((self.low, self.high), (drawn | typed)[key], strict=True):
                    box.value = round(display.shown(end, SCALES[key].units), 3)
        self._showing = False

    def _edited(self, event: param.parameterized.Event) -> None:
        if self._showing or self.scale.value is None:
            return
        scale, low, high = SCALES[self.scale.value], self.low.value, self.high.value
        if scale.centred and event.new is not None:
            low, high = -abs(event.new), abs(event.new)
        if low is not None and high is not None and -LARGEST < low < high < LARGEST:
            limits = tuple(self.state.display.native(end, scale.units) for end in (low, high))
            self.state.limits = self.state.limits | {self.scale.value: limits}
        else:
            self.visit.complaint = "A colour scale needs two numbers, the low one below the high."
            self._show()
