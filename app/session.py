"""One visitor's result and scores."""

from functools import partial

import param

from finefield.app.follower import Follower
from finefield.app.runner import Errand
from finefield.app.state import Request
from finefield.methods import BASELINES, METHODS


class Session(Follower):
    """The closed form comes first, and the members when they are ready."""

    outcome = param.Parameter(None)
    shown = param.Parameter(None, doc="The request that `outcome` answers.")
    complete = param.Boolean(False, doc="Whether `outcome` has its members.")

    def refresh(self) -> None:
        request, self.failure = self.state.request, ""
        if outcome := self.service.cached(request):
            self.cancel()
            self.param.update(outcome=outcome, shown=request, complete=True, activity="")
        else:
            self.param.update(activity=f"Running {request.settings.method}", progress=0.0)
            self.begin(partial(self._compute, request))

    def _compute(self, request: Request, errand: Errand) -> None:
        if METHODS[request.settings.method].mean_only:
            outcome = self.service.outcome(request, errand, quick=True)
            news = {"complete": False, "activity": "Drawing the members"}
            self.post(errand, outcome=outcome, shown=request, **news)
        outcome = self.service.outcome(request, errand, self.reporter(errand))
        self.post(errand, outcome=outcome, shown=request, complete=True, activity="")


class Scoreboard(Follower):
    scores = param.Dict({}, doc="By baseline; empty for those still to come.")

    def inputs(self) -> Request:
        return self.state.request.with_(method=BASELINES[0])

    def refresh(self) -> None:
        self.scores = {name: {} for name in BASELINES}
        self.begin(partial(self._compute, self.inputs(), self.scores))

    def _compute(self, request: Request, scores: dict[str, dict], errand: Errand) -> None:
        for name in reversed(BASELINES):
            outcome = self.service.outcome(request.with_(method=name), errand)
            scores = scores | {name: outcome.scores}
            self.post(errand, scores=scores)
