"""The threshold whose chance is mapped."""

import math

import numpy as np
import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.views.widgets import explained
from finefield.app.dashboard.visit import Visit

ROUND = 10  # the ends of the slider grow by multiples of this


class ThresholdView(pn.viewable.Viewer):
    """Its slider moves in round steps of the units shown, and reaches the values on the maps."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state = visit, visit.state
        self.reach = self.state.source.threshold_range
        self.slider = self._new_slider()
        self.row = pn.Row(self.slider, sizing_mode="stretch_width")
        self.state.watch(self._follow, ["threshold", "fahrenheit"])
        visit.main_follower.param.watch(self._widen, "result")
        self._widen()

    def __panel__(self) -> pn.viewable.Viewable:
        return self.row

    @property
    def _shown(self) -> float:
        return round(self.state.display.shown(self.state.threshold, "value"), 2)

    def _new_slider(self) -> widgets.FloatSlider:
        state, display = self.state, self.state.display
        low, high = (round(display.shown(end, "value")) for end in self.reach)
        slider = widgets.FloatSlider(
            label=f"Threshold ({display.units('value')})",
            start=min(low, self._shown),
            end=max(high, self._shown),
            step=0.5,
            value=self._shown,
            **explained("threshold", state.param.threshold.doc, sizing_mode="stretch_width"),
        )
        slider.param.watch(self._released, "value_throttled")
        return slider

    def _widen(self, *_: object) -> None:
        if (shown := self.visit.shown) is None or shown.outcome.estimate.fault:
            return
        (low, high), mean = self.reach, shown.outcome.estimate.mean.numpy()
        least, most = float(np.nanmin(mean)), float(np.nanmax(mean))
        if least < low or most > high:
            low = min(low, ROUND * math.floor(least / ROUND))
            self.reach = low, max(high, ROUND * math.ceil(most / ROUND))
            self.row[0] = self.slider = self._new_slider()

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
