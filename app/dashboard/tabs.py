"""The page: controls beside the table of tabs."""

import panel as pn
from bokeh.document import Document
from panel import widgets

from finefield.app.dashboard import page
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.calibration import CalibrationView
from finefield.app.dashboard.views.cell import CellView
from finefield.app.dashboard.views.compare import CompareView
from finefield.app.dashboard.views.controls import ControlsView
from finefield.app.dashboard.views.diffusion import DiffusionView
from finefield.app.dashboard.views.display import DisplayView
from finefield.app.dashboard.views.export import ExportView
from finefield.app.dashboard.views.hazard import HazardView
from finefield.app.dashboard.views.maps import MapsView
from finefield.app.dashboard.views.projections import ProjectionsView
from finefield.app.dashboard.views.scores import ScoresView
from finefield.app.dashboard.views.status import StatusView
from finefield.app.dashboard.views.sweep import SweepView
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import control
from finefield.app.dashboard.visit import Visit

TABS: dict[str, type[Tab]] = {
    "Maps": MapsView,
    "Compare": CompareView,
    "Cell": CellView,
    "Hazard": HazardView,
    "Diffusion": DiffusionView,
    "Scores and spectra": ScoresView,
    "Calibration": CalibrationView,
    "λ × density": SweepView,
    "Projections": ProjectionsView,
    "Export": ExportView,
}


class TabSwitch:
    """Each tab is built when it is first opened, in a holder of its own."""

    def __init__(self, visit: Visit, document: Document) -> None:
        self.visit, self.opened, self.document = visit, dict[str, Tab](), document
        self.holders = {name: pn.Column(sizing_mode="stretch_both", visible=False) for name in TABS}
        visit.state.watch(self.switch, ["tab"])

    def switch(self, *_: object) -> None:
        chosen = self.visit.state.tab
        with pn.io.unlocked():
            for name, tab in self.opened.items():
                self.holders[name].visible = tab.visible = name == chosen
            if chosen not in self.opened:
                with self.document.models.freeze():
                    tab = self.opened[chosen] = TABS[chosen](self.visit)
                    tab.visible = True
                    self.holders[chosen].param.update(objects=[tab], visible=True)


def serve_page(services: dict[str, Service]) -> None:
    """Fill the present visitor's document."""
    document, location = pn.state.curdoc, pn.state.location
    assert document is not None and location is not None
    service = services.get(
        str(location.query_params.get("variable")), next(iter(services.values()))
    )
    state = State(service.source, list(TABS), list(services))
    complaint = page.begin(state)
    visit = Visit(state, service)
    visit.complaint = complaint
    pn.state.on_session_destroyed(visit.close)
    tabs = TabSwitch(visit, document)
    page.show(
        state,
        {f"tab{number}": holder for number, holder in enumerate(tabs.holders.values())},
        controls=ControlsView(visit),
        status=StatusView(visit),
        tabs=control(widgets.RadioButtonGroup, state.param.tab),
        display=DisplayView(visit),
    )
    # The first tab is built while the browser loads its scripts.
    document.add_timeout_callback(tabs.switch, 1)
