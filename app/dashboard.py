"""The page: controls beside the table of tabs."""

from urllib.parse import parse_qsl

import panel as pn
from bokeh.document import Document
from panel import widgets

from finefield.app.address import follow_address
from finefield.app.service import Service
from finefield.app.state import State
from finefield.app.theme import plot_theme
from finefield.app.views.calibration import CalibrationView
from finefield.app.views.cell import CellView
from finefield.app.views.compare import CompareView
from finefield.app.views.controls import ControlsView
from finefield.app.views.diffusion import DiffusionView
from finefield.app.views.display import DisplayView
from finefield.app.views.export import ExportView
from finefield.app.views.hazard import HazardView
from finefield.app.views.maps import MapsView
from finefield.app.views.projections import ProjectionsView
from finefield.app.views.scores import ScoresView
from finefield.app.views.status import StatusView
from finefield.app.views.sweep import SweepView
from finefield.app.views.tab import Tab
from finefield.app.views.widgets import control
from finefield.app.visit import Visit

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
        visit.state.param.watch(self.switch, "tab", precedence=3)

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
    asked = dict(parse_qsl(location.search.removeprefix("?"))).get("variable", "")
    service = services.get(asked, next(iter(services.values())))
    state = State(service.source, list(TABS), list(services))
    complaint = follow_address(state, location)
    visit = Visit(state, service)
    visit.complaint = complaint
    pn.state.on_session_destroyed(visit.close)

    def dress(*_: object) -> None:
        document.theme = plot_theme(state.dark)

    state.param.watch(dress, "dark")
    dress()
    tabs = TabSwitch(visit, document)
    holders = {f"tab{number}": holder for number, holder in enumerate(tabs.holders.values())}
    parts = {
        "controls": ControlsView(visit),
        "status": StatusView(visit),
        "tabs": control(widgets.RadioButtonGroup, state.param.tab),
        "display": DisplayView(visit),
    }
    document.template_variables.update(
        tabs=list(holders), parts=[*holders, *parts], scheme="dark" if state.dark else "light"
    )
    with document.models.freeze():  # or Bokeh would walk every model again for each part
        for name, part in (holders | parts).items():
            place = len(document.roots)
            pn.panel(part).servable(title="Finefield")
            document.roots[place].name = name  # by which templates/index.html places it
    # The first tab is built while the browser loads its scripts.
    document.add_timeout_callback(tabs.switch, 1)
