"""What every tab shares: it is built when first opened, and works only while it is open."""

from collections.abc import Callable
from typing import Any

import panel as pn
import param

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.follower import Follower, Steps
from finefield.app.dashboard.visit import Visit

DISPLAY = ("fahrenheit", "limits", "shade")
# The parts of the sidebar: the main controls, and the folds.
CONTROLS = frozenset(
    {"day", "region", "density", "guidance", "members"}
    | {"stations", "method", "threshold", "inputs"}
)


class Tab(pn.viewable.Viewer):
    """It draws only the results of `followers`, and is greyed while any of them is stale."""

    visible = param.Boolean(False)
    controls = CONTROLS  # those that apply to it; the sidebar hides the others
    has_overlays = True  # whether its maps, if it has any, can show hill shading and towns

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state, self.service = visit, visit.state, visit.service
        self.followers: list[Follower] = []
        self.param.watch(self.redraw, "visible")

    def draw(self) -> None:
        raise NotImplementedError

    def captions(self) -> list[Caption]:
        """One for each result on show. They give the score line, and any warning."""
        if self.visit.main_follower in self.followers and self.visit.shown:
            return [Caption.of(self.visit.shown)]
        return []

    def methods(self) -> list[str]:
        """Those that it runs. The sliders that none of them has are disabled."""
        return [self.state.method]

    def redraw(self, *_: object) -> None:
        if self.visible:
            self.draw()
            self.visit.param.trigger("drawn")

    def depends(self, *choices: str, on_result: bool = True) -> None:
        """Draw again when any of these choices changes, or the visitor's result does."""
        self.state.watch(self.redraw, choices)
        if on_result:
            self._draw_from(self.visit.main_follower)

    def follow(
        self, label: str, inputs: Callable[[], Any], steps: Steps, interval: float = 0.0
    ) -> Follower:
        """Work of this tab's own, which is drawn as it comes."""
        follower = self.visit.follower(label, inputs, steps, interval)
        self._draw_from(follower)
        self.param.watch(lambda event: follower.param.update(visible=event.new), "visible")
        return follower

    def _draw_from(self, follower: Follower) -> None:
        self.followers.append(follower)
        follower.param.watch(self.redraw, "result")
