"""The link between a visitor's page and the work that is done for it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import param

from finefield.app.runner import Errand
from finefield.app.service import Service
from finefield.app.state import State

PROGRESS_INTERVAL = 0.25  # seconds


class Follower(param.Parameterized):
    """Follows the state with one errand at a time, and only while it is visible."""

    visible = param.Boolean(False)
    activity = param.String("", doc="What is being computed; empty when nothing is.")
    progress = param.Number(0.0)
    failure = param.String("")

    def __init__(self, state: State, service: Service) -> None:
        super().__init__()
        self.state, self.service = state, service
        self._document, self._errand = pn.state.curdoc, Errand()
        self._followed: object = None
        state.param.watch(self._follow, list(state.param))
        self.param.watch(self._follow, "visible")

    def inputs(self) -> object:
        """All that the work depends on."""
        return self.state.request

    def refresh(self) -> None:
        """Show what is known for the inputs, and `begin` the rest."""
        raise NotImplementedError

    def _follow(self, *_: object) -> None:
        inputs = self.inputs() if self.visible else None
        if inputs != self._followed:
            self._followed = inputs
            if self.visible:
                self.refresh()
            else:
                self.stop()

    def stop(self) -> None:
        self.cancel()
        self.activity = ""

    def cancel(self) -> None:
        self._errand.cancelled = True

    def begin(self, steps: Callable[[Errand], None]) -> None:
        self.cancel()
        errand = self._errand = Errand()
        errand.start(
            partial(steps, errand), lambda text: self.post(errand, activity="", failure=text)
        )

    def post(self, errand: Errand, **values: Any) -> None:
        """Set parameters from any thread. Bokeh's models may change only on the document's turn."""

        def update() -> None:
            if not errand.cancelled:
                self.param.update(**values)

        if self._document is None:
            update()
        elif not errand.cancelled:
            self._document.add_next_tick_callback(update)

    def reporter(self, errand: Errand) -> Callable[[float], None]:
        last = 0.0

        def report(share: float) -> None:
            nonlocal last
            if time.monotonic() - last > PROGRESS_INTERVAL:
                last = time.monotonic()
                self.post(errand, progress=share)

        return report
