"""The sidebar."""

from typing import Any

import panel as pn
from panel import widgets

from finefield.app.session import Session
from finefield.methods import METHODS

ABOUT = """NOAA forecasts of the daily maximum serve as the truth; the model never trained on them.
The coarse field is their 16 × 16 block mean plus a seeded smooth error of 0.8 K. A day's
climatology is the mean of the other three, which knows more than a real one would."""


def small_print(text: str = "", **options: Any) -> pn.pane.HTML:
    styles = {"font-size": "11.5px", "color": "#55606b", "line-height": "1.3"}
    return pn.pane.HTML(
        text, styles=styles, margin=(0, 10, 4, 10), sizing_mode="stretch_width", **options
    )


class ControlsView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.state = session, session.state
        self.stations, self.summary = small_print(css_classes=["stations"]), small_print()
        self.guidance = self._widget(widgets.DiscreteSlider, "guidance")
        self.automatic = self._widget(widgets.Checkbox, "automatic")
        self.members = self._widget(widgets.IntSlider, "members")
        session.param.watch(self._count_stations, "outcome")
        self.state.param.watch(self._suit_method, ["method", "automatic"])
        self._count_stations()
        self._suit_method()

    def _widget(self, kind: Any, name: str, **options: Any) -> pn.widgets.Widget:
        parameter = self.state.param[name]
        classes = [f"control-{name}"]
        return kind.from_param(
            parameter, css_classes=classes, sizing_mode="stretch_width", margin=(4, 10), **options
        )

    def __panel__(self) -> pn.viewable.Viewable:
        title = '<b style="font-size: 21px">Finefield</b> &nbsp;kilometre-scale ensembles'
        place = [self._widget(widgets.Select, name, description=None) for name in ("day", "region")]
        return pn.Column(
            pn.pane.HTML(title, margin=(8, 10, 2, 10)),
            pn.Row(*place, sizing_mode="stretch_width"),
            self._widget(widgets.DiscreteSlider, "density"),
            self.stations,
            self.guidance,
            small_print(self.state.param.guidance.doc),
            self.automatic,
            self.members,
            self._widget(widgets.Select, "method", description=None),
            self.summary,
            self._widget(widgets.FloatSlider, "obs_error"),
            self._widget(widgets.Checkbox, "add_noise"),
            self._widget(widgets.FloatSlider, "threshold"),
            self._widget(widgets.Checkbox, "use_climatology"),
            small_print(ABOUT),
            width=290,
            sizing_mode="stretch_height",
            styles={"background": "#f4f6f8", "overflow-y": "auto"},
        )

    def _count_stations(self, *_: object) -> None:
        if outcome := self.session.outcome:
            count = len(outcome.stations)
            noun = "station" if count == 1 else "stations"
            self.stations.object = f"{count:,} {noun}, about {outcome.spacing:.0f} km apart"

    def _suit_method(self, *_: object) -> None:
        method = METHODS[self.state.method]
        self.summary.object = method.summary
        self.guidance.disabled = self.state.automatic or not method.guided
        self.automatic.disabled = not method.guided
        self.members.disabled = not method.is_ensemble
