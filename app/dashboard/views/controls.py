"""The sidebar."""

from functools import partial

import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.overview import OverviewView
from finefield.app.dashboard.views.stations import station_controls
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

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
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
            threshold = self.state.display.native(event.new, "value")
            self.state.threshold = min(max(threshold, low), high)


def _scenes(visit: Visit) -> list[pn.Row]:
    buttons = [
        button(
            "scene",
            name,
            f"A ready-made lesson. {lesson.point.partition('. ')[0]}.",
            partial(visit.open_scene, name),
            sizing_mode="stretch_width",
            margin=(2, 5),
        )
        for name, lesson in visit.state.source.scenes.items()
    ]
    return [toolbar(*buttons[first : first + 2]) for first in range(0, len(buttons), 2)]


def _error_controls(visit: Visit) -> list[pn.viewable.Viewable]:
    """An estimate of the stations' error takes the place of its slider."""
    state, choice = visit.state, visit.state.param
    slider = control(widgets.FloatSlider, choice.obs_error)
    estimate = control(widgets.Checkbox, choice.estimate_error, width=75)
    noise, found = control(widgets.Checkbox, choice.add_noise), small_print(css_classes=["error"])

    def suit_stations(*_: object) -> None:
        estimate.visible, noise.visible = state.can_estimate_error, state.stations == "Synthetic"
        found.visible = state.can_estimate_error and state.estimate_error
        slider.visible = not found.visible
        found.object = "Observation error"
        if visit.shown and visit.shown.request.settings.obs_error is None:
            display, outcome = state.display, visit.shown.outcome
            error = display.shown(outcome.station_error, "difference")
            if len(outcome.stations):
                found.object += f": about {error:.1f} {display.units('difference')}"

    state.watch(suit_stations, ["stations", "estimate_error", "fahrenheit"])
    visit.main_follower.param.watch(suit_stations, "result")
    suit_stations()
    return [toolbar(slider, found, estimate), noise]


def sidebar(visit: Visit) -> pn.Column:
    state, choice, source = visit.state, visit.state.param, visit.state.source
    narrow = {"width": 28, "margin": (3, 2)}
    dates = toolbar(
        control(widgets.Select, choice.day),
        button("earlier", "‹", "The date before.", partial(visit.step, -1), **narrow),
        button("later", "›", "The date after.", partial(visit.step, 1), **narrow),
        control(widgets.Toggle, visit.param.playing, width=46),
    )
    places = toolbar(control(widgets.Select, choice.region, label=""))
    if len(choice.variable.objects) > 1:
        places.insert(0, sample := control(widgets.Select, choice.variable, label=""))
        sample.jscallback(value=OTHER_SAMPLE)
    guidance = control(widgets.DiscreteSlider, choice.guidance)
    automatic = control(widgets.Checkbox, choice.automatic, label="Auto", width=50)
    members, summary = control(widgets.IntSlider, choice.members), small_print()

    def suit_method(*_: object) -> None:
        method = METHODS[state.method]
        summary.object = method.summary
        guidance.disabled = state.automatic or not method.guided
        automatic.disabled = not method.guided
        members.disabled = not method.is_ensemble

    state.watch(suit_method, ["method", "automatic"])
    suit_method()
    has_climatology = source.inputs.climatology is not None
    knows_air = source.downscaler.model.stations is not None
    return pn.Column(
        pn.pane.HTML(TITLE, margin=(4, 5, 0, 5), disable_math=True),
        *_scenes(visit),
        dates,
        places,
        OverviewView(visit),
        station_controls(visit),
        toolbar(guidance, automatic),
        members,
        ThresholdView(state),
        control(widgets.Select, choice.method),
        summary,
        *_error_controls(visit),
        control(widgets.Select, choice.represents, visible=knows_air and source.has_coarse),
        control(widgets.Checkbox, choice.use_climatology, visible=has_climatology),
        small_print(source.about),
        sizing_mode="stretch_width",
        margin=(0, 5),
    )
