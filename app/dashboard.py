"""The page: controls beside tabs of views."""

import holoviews as hv
import panel as pn
from param.parameterized import Event

from finefield.app.laboratory import Laboratory
from finefield.app.runner import Errand
from finefield.app.service import service
from finefield.app.session import Scoreboard, Session
from finefield.app.state import State
from finefield.app.views import geography
from finefield.app.views.controls import ControlsView
from finefield.app.views.maps import MapsView
from finefield.app.views.scores import ScoresView
from finefield.app.views.spectra import SpectraView
from finefield.app.views.status import StatusView
from finefield.app.views.sweep import SweepView
from finefield.methods import BASELINES

MAPS, SCORES, SWEEP = range(3)

hv.extension("bokeh")
hv.renderer("bokeh").webgl = False  # four short curves do not repay starting WebGL


def warm_up() -> None:
    """Finish the opening view, and compile datashader, before the first visitor comes."""
    request = State(service().dates).request
    for method in (request.settings.method, *BASELINES):
        truth = service().outcome(request.with_(method=method), Errand()).truth
    geography.raster(truth, geography.extent_of(truth), (8, 8))


class Dashboard(pn.viewable.Viewer):
    def __init__(self) -> None:
        super().__init__()
        self.state = state = State(service().dates)
        session = Session(state, service())
        scoreboard, laboratory = Scoreboard(state, service()), Laboratory(state, service())
        session.visible = True

        def close(_: object) -> None:
            for follower in (session, scoreboard, laboratory):
                follower.cancel()

        if pn.state.curdoc is not None and pn.state.curdoc.session_context is not None:
            pn.state.on_session_destroyed(close)

        def show(tab: Event) -> None:
            scoreboard.visible, laboratory.visible = tab.new == SCORES, tab.new == SWEEP

        scores = pn.Row(
            ScoresView(session, scoreboard),
            SpectraView(session, SCORES),
            sizing_mode="stretch_both",
        )
        tabs = pn.Tabs(
            ("Maps", MapsView(session)),
            ("Scores and spectra", scores),
            ("λ × density", SweepView(laboratory)),
            sizing_mode="stretch_both",
        )
        tabs.link(state, active="tab", bidirectional=True)
        state.param.watch(show, "tab")
        main = pn.Column(StatusView(session), tabs, sizing_mode="stretch_both", margin=(4, 6))
        self.page = pn.Row(ControlsView(session), main, sizing_mode="stretch_both")

    def __panel__(self) -> pn.viewable.Viewable:
        return self.page
