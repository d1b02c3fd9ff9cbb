"""One visitor's results, which follow their choices."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import param

from finefield.app.runner import Errand
from finefield.app.service import Service
from finefield.app.state import Request, State
from finefield.methods import BASELINES, METHODS

PROGRESS_INTERVAL = 0.25  # seconds


class Follower(param.Parameterized):
    """Runs one errand at a time, and takes its news back to the page."""

    activity = param.String("", doc="What is being computed; empty when nothing is.")
    progress = param.Number(0.0)
    failure = param.String("")

    def __init__(self, state: State, service: Service) -> None:
        super().__init__()
        self.state, self.service = state, service
        self._document, self._errand = pn.state.curdoc, Errand()

    def cancel(self, *_: object) -> None:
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


class Session(Follower):
    """The closed form comes first, then the members, then the baselines."""

    outcome = param.Parameter(None)
    shown = param.Parameter(None, doc="The request that `outcome` answers.")
    complete = param.Boolean(False, doc="Whether `outcome` has its members.")
    baselines = param.Dict({}, doc="Scores by method.")

    def __init__(self, state: State, service: Service) -> None:
        super().__init__(state, service)
        self._request: Request | None = None
        state.param.watch(self._follow, list(state.param))
        self._follow()

    def _follow(self, *_: object) -> None:
        request = self.state.request
        if request == self._request:
            return
        self._request = request
        known = {name: self.service.cached(request.with_(method=name)) for name in BASELINES}
        news = {"baselines": {name: o.scores for name, o in known.items() if o}, "failure": ""}
        if outcome := self.service.cached(request):
            self.param.update(news, outcome=outcome, shown=request, complete=True, activity="")
        else:
            self.param.update(news, activity=f"Running {request.settings.method}", progress=0.0)
        self.begin(partial(self._compute, request, outcome is not None))

    def _compute(self, request: Request, is_shown: bool, errand: Errand) -> None:
        if not is_shown:
            if METHODS[request.settings.method].mean_only:
                outcome = self.service.outcome(request, errand, quick=True)
                news = {"complete": False, "activity": "Drawing the members"}
                self.post(errand, outcome=outcome, shown=request, **news)
            outcome = self.service.outcome(request, errand, self.reporter(errand))
            self.post(errand, outcome=outcome, shown=request, complete=True, activity="")
        scores = {
            n: self.service.outcome(request.with_(method=n), errand).scores for n in BASELINES
        }
        self.post(errand, baselines=scores)
