"""The page: controls beside tabs of views."""

import holoviews as hv
import panel as pn

from finefield.app.address import follow_address
from finefield.app.laboratory import Laboratory
from finefield.app.runner import Errand
from finefield.app.service import service
from finefield.app.session import Scoreboard, Session
from finefield.app.state import TABS, State
from finefield.app.views import geography
from finefield.app.views.calibration import CalibrationView
from finefield.app.views.controls import ControlsView
from finefield.app.views.export import ExportView
from finefield.app.views.maps import MapsView
from finefield.app.views.scores import ScoresView
from finefield.app.views.spectra import SpectraView
from finefield.app.views.status import StatusView
from finefield.app.views.sweep import SweepView

MAPS, SCORES, CALIBRATION, SWEEP, EXPORT = range(len(TABS))

hv.extension("bokeh")
hv.renderer("bokeh").webgl = False  # four short curves do not repay starting WebGL


def warm_up() -> None:
    """Finish the opening view, and compile datashader, before the first visitor comes."""
    truth = service().outcome(State(service().dates).request, Errand()).truth
    geography.raster(truth, geography.extent_of(truth), (8, 8))


class Dashboard(pn.viewable.Viewer):
    def __init__(self) -> None:
        super().__init__()
        state = State(service().dates)
        complaint = follow_address(state, pn.state.location) if pn.state.location else ""
        session = Session(state, service())
        scoreboard, laboratory = Scoreboard(state, service()), Laboratory(state, service())
        session.visible = True

        def close(_: object) -> None:
            for follower in (session, scoreboard, laboratory):
                follower.cancel()

        if pn.state.curdoc is not None and pn.state.curdoc.session_context is not None:
            pn.state.on_session_destroyed(close)

        def show(*_: object) -> None:
            scoreboard.visible, laboratory.visible = state.tab == SCORES, state.tab == SWEEP

        table, spectra = ScoresView(session, scoreboard), SpectraView(session, SCORES)
        views = (
            MapsView(session),
            pn.Row(table, spectra, sizing_mode="stretch_both"),
            CalibrationView(session, CALIBRATION),
            SweepView(laboratory),
            ExportView(session),
        )
        tabs = pn.Tabs(*zip(TABS, views, strict=True), active=state.tab, sizing_mode="stretch_both")
        tabs.link(state, active="tab", bidirectional=True)
        state.param.watch(show, "tab")
        show()
        status = StatusView(session, complaint)
        main = pn.Column(status, tabs, sizing_mode="stretch_both", margin=(4, 6))
        self.page = pn.Row(ControlsView(session), main, sizing_mode="stretch_both")

    def __panel__(self) -> pn.viewable.Viewable:
        return self.page
