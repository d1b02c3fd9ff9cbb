"""The page: its table of tabs, and how its parts fill templates/index.html."""

import pkgutil
import threading
from collections.abc import Mapping
from typing import Any

import panel as pn

from finefield.app.dashboard.address import follow_address
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import Choices, State
from finefield.app.dashboard.views import components  # noqa: F401  # before any page is loaded
from finefield.app.dashboard.views.controls import sidebar
from finefield.app.dashboard.views.display import DisplayView
from finefield.app.dashboard.views.navigation import navigation
from finefield.app.dashboard.views.status import status_bar, veil
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.visit import Visit
from finefield.app.dashboard.workspace import GONE, is_own
from finefield.app.plots.theme import plot_theme

# Each tab's module in `views`, and its class. Some take a second to import.
GROUPS = {
    "Explore": {"Maps": "maps:MapsView", "Compare": "compare:CompareView", "Cell": "cell:CellView"},
    "Impacts": {
        "Hazard": "hazard:HazardView",
        "Zones": "zones:ZonesView",
        "Extremes": "extremes:ExtremesView",
        "Projections": "projections:ProjectionsView",
    },
    "Skill": {
        "Scores and spectra": "scores:ScoresView",
        "Calibration": "calibration:CalibrationView",
        "Record": "record:RecordView",
    },
    "Laboratory": {
        "Sweep": "sweep:SweepView",
        "Exact case": "exact:ExactView",
        "Diffusion": "diffusion:DiffusionView",
    },
    "Data": {
        "Your data": "own_data:OwnDataView",
        "Stations": "station_table:StationTableView",
        "Export": "export:ExportView",
    },
}
TABS = {name: tab for tabs in GROUPS.values() for name, tab in tabs.items()}
_importing = threading.Lock()  # two threads that import one library's modules can deadlock


def tab_class(name: str) -> type[Tab]:
    with _importing:
        return pkgutil.resolve_name(f"finefield.app.dashboard.views.{TABS[name]}")


def begin(state: Choices) -> str:
    """Take the state from the visitor's address, and set the theme. Returns any complaint."""
    document, location = pn.state.curdoc, pn.state.location
    assert document is not None and location is not None

    def set_theme(*_: object) -> None:
        document.theme = plot_theme(state.dark)

    complaint = follow_address(state, location)
    state.watch(set_theme, ["dark"])
    set_theme()
    return complaint


def show(
    state: Choices, views: dict[str, Any], folds: dict[str, Any] | None = None, **parts: Any
) -> None:
    """`views` share the middle of the page, and `folds` lie under their headings in the sidebar.

    `parts` are controls, status and display, and perhaps tabs and veil.
    """
    document: Any = pn.state.curdoc
    roots = views | (folds or {}) | parts
    document.template_variables.update(
        views=list(views),
        folds=list(folds or {}),
        parts=list(roots),
        scheme="dark" if state.dark else "light",
    )
    with document.models.freeze():  # or Bokeh would walk every model again for each part
        for name, part in roots.items():
            place = len(document.roots)
            # Only the first has a location, as each that has is sent every change of the address.
            pn.panel(part).servable(title="Finefield", location=place == 0)
            document.roots[place].name = name


def serve_page(services: Mapping[str, Service]) -> None:
    """Fill the present visitor's document. Each tab is built when it is first opened."""
    document, location = pn.state.curdoc, pn.state.location
    assert document is not None and location is not None
    opening = next(iter(services.values()))
    name = str(location.query_params.get("variable"))
    service = services.get(name, opening)
    state = State(service.source, list(TABS), list(services))
    complaint = begin(state)
    visit = Visit(state, service, GONE if is_own(name) and name not in services else complaint)
    pn.state.on_session_destroyed(visit.close)
    holders = {name: pn.Column(sizing_mode="stretch_both", visible=False) for name in TABS}
    opened: dict[str, Tab] = {}

    def switch_tab(*_: object) -> None:
        with pn.io.unlocked():
            for name, tab in opened.items():
                holders[name].visible = tab.visible = name == state.tab
            if state.tab not in opened:
                with document.models.freeze():
                    tab = opened[state.tab] = tab_class(state.tab)(visit)
                    tab.visible = True
                    holders[state.tab].param.update(objects=[tab], visible=True)
            visit.tab = opened[state.tab]
            visit.main_follower.visible = bool(visit.tab.controls)

    state.watch(switch_tab, ["tab"])
    controls, folds = sidebar(visit)
    show(
        state,
        {f"tab{number}": holder for number, holder in enumerate(holders.values())},
        folds,
        controls=controls,
        veil=veil(visit),
        status=status_bar(visit),
        tabs=navigation(state, GROUPS),
        display=DisplayView(visit),
    )
    # The first tab is built while the browser loads its scripts.
    document.add_timeout_callback(switch_tab, 1)
