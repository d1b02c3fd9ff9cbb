"""One visitor: their choices, the work that follows them, and what their clicks do."""

from collections.abc import Callable
from typing import Any

import numpy as np
import panel as pn
import param

from finefield.app.dashboard import limits
from finefield.app.dashboard.follower import Follower, Steps
from finefield.app.dashboard.service import Answer, Service
from finefield.app.dashboard.state import DRAWN, State
from finefield.errors import InputError
from finefield.settings import Cells, Region

FRAME_TIME = 900  # ms for which a finished date stays up during play
DISPLAY_CHOICES = ("fahrenheit", "dark", "shade", "towns")  # a scene leaves these alone
LOOKING = {*DISPLAY_CHOICES, "zoom", "limits", "cell", "swipe"}  # these leave its caption true


class Visit(param.Parameterized):
    playing = param.Boolean(False, label="Play", doc="Go through the dates, each once it is ready.")
    complaint = param.Parameter("", doc="Text or an `InputError`: why an action had no effect.")
    work = param.Event(doc="Some follower has begun, progressed, finished or failed.")
    tab = param.Parameter(None, doc="The open `Tab`, once it has been built.")
    drawn = param.Event(doc="The open tab has been drawn.")
    drawn_limits = param.Dict({}, doc="By scale, the automatic limits of the maps on show.")

    def __init__(self, state: State, service: Service, complaint: str = "") -> None:
        super().__init__(complaint=complaint)
        self.state, self.service, self.followers = state, service, list[Follower]()
        self._document: Any = pn.state.curdoc
        self._frame = None
        # These come first, so that no follower starts on a state that they are about to change.
        state.watch(self._forget_place, ["region", "box"])
        state.watch(self._forget_scales, ["tab"])
        state.watch(self._changed, state.param)
        self.main_follower = self.follower("Running", lambda: state.request, service.refine)
        self.suggestions = self.follower(
            "Ranking places", lambda: state.request.with_(members=1), service.suggestions
        )
        self.param.watch(self._plan_frame, ["playing", "work"])
        self.main_follower.visible, self.suggestions.visible = True, state.suggest

    def follower(
        self, label: str, inputs: Callable[[], Any], steps: Steps, interval: float = 0.0
    ) -> Follower:
        follower = Follower(label, inputs, steps, interval)
        news = ["busy", "stale", "waiting", "failure"]
        follower.param.watch(lambda *_: self.param.trigger("work"), news)
        self.followers.append(follower)
        return follower

    @property
    def shown(self) -> Answer | None:
        return self.main_follower.result

    @property
    def errors(self) -> list[InputError]:
        """The complaint, if it is one, and the failures of the work that is on show."""
        on_show = [*self.tab.followers, self.suggestions] if self.tab else self.followers
        found = [self.complaint, *(each.failure for each in on_show if each.visible)]
        return [error for error in found if isinstance(error, InputError)]

    def close(self, *_: object) -> None:
        for follower in self.followers:
            follower.cancel()

    def _changed(self, *events: param.parameterized.Event) -> None:
        self.complaint, self.suggestions.visible = "", self.state.suggest
        changed = {event.name for event in events}
        if "scene" not in changed and not changed <= LOOKING:
            self.state.scene = ""
        for follower in self.followers:
            follower.follow()

    def _forget_place(self, *_: object) -> None:
        self.state.param.update(zoom=None, limits={}, cell=None)

    def _forget_scales(self, *_: object) -> None:
        self.drawn_limits = {}

    def step(self, by: int) -> None:
        self.state.day = (self.state.day + by) % len(self.service.source.dates)

    def _plan_frame(self, *_: object) -> None:
        def advance() -> None:
            self._frame = None
            if self.playing:
                self.step(1)

        if self.playing and self._frame is None and not any(f.busy for f in self.followers):
            self._frame = self._document.add_timeout_callback(advance, FRAME_TIME)

    def draw_region(self, box: Region | Cells) -> None:
        self.state.param.update(region=DRAWN, box=box)

    def open_scene(self, name: str) -> None:
        state, self.playing = self.state, False
        fresh = {k: v for k, v in state.defaults.items() if k not in DISPLAY_CHOICES}
        state.restore(fresh | self.service.source.scenes[name].choices | {"scene": name})

    def click(self, cell: tuple[int, int], reach: float) -> None:
        """`reach` is how many cells away a station still counts as the one clicked."""
        state = self.state
        if self.shown is None:
            return
        outcome = self.shown.outcome
        if state.click == "remove":
            cells = outcome.stations[["row", "column"]].to_numpy()
            away = np.hypot(*(cells - cell).T)
            if not len(cells) or away.min() > reach:
                self.complaint = "There is no station there to remove."
            else:
                self._remove(tuple(cells[away.argmin()].tolist()))
        elif outcome.reference.place(cell) is None:
            self.complaint = "That cell has no value. Click inside the region."
        elif state.click == "add":
            self._edit(added=(*state.added, (*cell, state.offset)))
        else:
            state.cell = cell

    def _remove(self, cell: tuple[int, ...]) -> None:
        state = self.state
        others = tuple(station for station in state.added if station[:2] != cell)
        if others != state.added:
            state.added = others
        else:
            self._edit(removed=(*state.removed, cell))

    def _edit(self, **edits: tuple) -> None:
        if max(map(len, edits.values())) > limits.MOST_EDITS:
            self.complaint = f"This server takes {limits.MOST_EDITS} such changes. Press Undo all."
        else:
            self.state.param.update(**edits)
