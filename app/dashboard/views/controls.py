"""The sidebar."""

from functools import partial

import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.views.overview import OverviewView
from finefield.app.dashboard.views.stations import StationsView
from finefield.app.dashboard.views.widgets import (
    TITLE,
    button,
    control,
    explained,
    small_print,
    toolbar,
)
from finefield.app.dashboard.visit import Visit
from finefield.methods import METHODS

OTHER_SAMPLE = """const dark = location.search.includes('dark=true')
location.search = `variable=${cb_obj.value}` + (dark ? '&dark=true' : '')"""


class ThresholdView(pn.viewable.Viewer):
    """Its slider moves in round steps of the units shown."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.state = state = visit.state
        self.slider = self._new_slider()
        self.row = toolbar(
            self.slider, control(widgets.RadioButtonGroup, state.param.below, width=100)
        )
        state.watch(self._follow, ["threshold", "fahrenheit"])

    def __panel__(self) -> pn.viewable.Viewable:
        return self.row

    @property
    def _shown(self) -> float:
        return round(self.state.display.shown(self.state.threshold, "value"), 2)

    def _new_slider(self) -> widgets.FloatSlider:
        state, display = self.state, self.state.display
        low, high = (round(display.shown(end, "value")) for end in state.source.threshold_range)
        slider = widgets.FloatSlider(
            label=f"Threshold ({display.units('value')})",
            start=min(low, self._shown),
            end=max(high, self._shown),
            step=0.5,
            align=("start", "end"),
            value=self._shown,
            **explained("threshold", state.param.threshold.doc, sizing_mode="stretch_width"),
        )
        slider.param.watch(self._released, "value_throttled")
        return slider

    def _follow(self, *events: param.parameterized.Event) -> None:
        """Ends never move: Bokeh 3.10 takes one that passes the value for a release there."""
        same_units = all(event.name == "threshold" for event in events)
        if same_units and self.slider.start <= self._shown <= self.slider.end:
            self.slider.value = self._shown
        else:
            self.row[0] = self.slider = self._new_slider()

    def _released(self, event: param.parameterized.Event) -> None:
        if event.new != self._shown:
            low, high = self.state.param.threshold.bounds
            self.state.threshold = min(
                max(self.state.display.native(event.new, "value"), low), high
            )


class ControlsView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state = visit, visit.state
        choice = self.state.param
        self.summary = small_print()
        self.guidance = control(widgets.DiscreteSlider, choice.guidance)
        self.automatic = control(widgets.Checkbox, choice.automatic, label="Auto", width=50)
        self.members = control(widgets.IntSlider, choice.members)
        self.state.watch(self._suit_method, ["method", "automatic"])
        self._suit_method()

    def _dates(self) -> pn.Row:
        visit, narrow = self.visit, {"width": 28, "margin": (3, 2)}
        return toolbar(
            control(widgets.Select, self.state.param.day),
            button("earlier", "‹", "The date before.", partial(visit.step, -1), **narrow),
            button("later", "›", "The date after.", partial(visit.step, 1), **narrow),
            control(widgets.Toggle, visit.param.playing, width=46),
        )

    def _places(self) -> pn.Row:
        choice = self.state.param
        row = toolbar(control(widgets.Select, choice.region, label=""))
        if len(choice.variable.objects) > 1:
            row.insert(0, sample := control(widgets.Select, choice.variable, label=""))
            sample.jscallback(value=OTHER_SAMPLE)
        return row

    def _scenes(self) -> list[pn.Row]:
        buttons = [
            button(
                "scene",
                name,
                f"A ready-made lesson. {scene.point.partition('. ')[0]}.",
                partial(self.visit.open_scene, name),
                sizing_mode="stretch_width",
                margin=(2, 5),
            )
            for name, scene in self.state.source.scenes.items()
        ]
        return [toolbar(*buttons[first : first + 2]) for first in range(0, len(buttons), 2)]

    def __panel__(self) -> pn.viewable.Viewable:
        choice, source = self.state.param, self.state.source
        return pn.Column(
            pn.pane.HTML(TITLE, margin=(4, 5, 0, 5), disable_math=True),
            *self._scenes(),
            self._dates(),
            self._places(),
            OverviewView(self.visit),
            StationsView(self.visit),
            toolbar(self.guidance, self.automatic),
            self.members,
            ThresholdView(self.visit),
            control(widgets.Select, choice.method),
            self.summary,
            control(widgets.FloatSlider, choice.obs_error),
            control(widgets.Checkbox, choice.add_noise, visible=source.has_truth),
            control(widgets.Checkbox, choice.use_climatology, visible=source.has_climatology),
            small_print(source.about),
            sizing_mode="stretch_width",
            margin=(0, 5),
        )

    def _suit_method(self, *_: object) -> None:
        method = METHODS[self.state.method]
        self.summary.object = method.summary
        self.guidance.disabled = self.state.automatic or not method.guided
        self.automatic.disabled = not method.guided
        self.members.disabled = not method.is_ensemble
