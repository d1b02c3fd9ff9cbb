"""What every tab shares: it is built when first opened, and works only while it is open."""

from collections.abc import Callable
from typing import Any

import panel as pn
import param

from finefield.app.dashboard.follower import Follower, Steps
from finefield.app.dashboard.visit import Visit

DISPLAY = ("fahrenheit", "limits", "shade")


class Tab(pn.viewable.Viewer):
    visible = param.Boolean(False)

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state, self.service = visit, visit.state, visit.service
        self.param.watch(self.redraw, "visible")

    def draw(self) -> None:
        raise NotImplementedError

    def redraw(self, *_: object) -> None:
        if self.visible:
            self.draw()

    def depends(self, *choices: str, on_result: bool = True) -> None:
        """Draw again when any of these choices changes, or the visitor's result does."""
        self.state.watch(self.redraw, choices)
        if on_result:
            self.visit.main_follower.param.watch(self.redraw, "result")

    def follow(
        self, label: str, inputs: Callable[[], Any], steps: Steps, interval: float = 0.0
    ) -> Follower:
        """Work of this tab's own, which is drawn as it comes."""
        follower = self.visit.follower(label, inputs, steps, interval)
        follower.param.watch(self.redraw, "result")
        self.param.watch(lambda event: follower.param.update(visible=event.new), "visible")
        return follower
