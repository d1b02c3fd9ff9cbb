"""The method's scores beside the baselines', and the spectra."""

from collections.abc import Iterator

import pandas as pd
import panel as pn

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import CONTROLS, Tab
from finefield.app.dashboard.views.widgets import NARROW, small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import ensemble
from finefield.methods import METHODS

COLUMNS = {"rmse": "RMSE", "mae": "MAE", "crps": "CRPS", "bias": "Bias", "misfit": "At stations"}
WITH_TRUTH = """Over the cells without a station, best first. The CRPS is the fair one; for a single
field it is the MAE. “At stations” is the RMSE against the truth there."""
CLOSED_FORM = """The mean of {method} is a closed form, free of sampling noise and of diffusion; its
CRPS uses the members."""
OF_MEMBERS = "The mean of {method} is that of its members, so it has their sampling noise."
WITHOUT_TRUTH = """There is no truth, so each station is left out in turn and predicted from the
others. The errors include the stations' own, and clear outliers are not scored. Coverage is the
share of readings in the model's 90% interval."""
NOT_SCORED = "{method} is not scored: it has no closed form for a station that is left out."
SPECTRA = """Members should follow any truth down to the smallest scales. The mean falls below them,
as it averages away the detail that the inputs do not determine."""
STYLE = """table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 7px 8px; text-align: right; border-bottom: 1px solid var(--edge) }
th:first-child { text-align: left; white-space: nowrap }
@media (width < 600px) { table { font-size: 12px } th, td { padding: 6px 3px } }"""
BESIDE = f"""@media {NARROW} {{
  :host {{ flex-direction: column !important; flex: 1 0 auto !important; height: auto !important }}
  :host > * {{ width: 100% !important; min-width: 0 !important; flex: 0 0 auto !important }}
  :host > :last-child {{ flex: 1 0 340px !important }}
}}"""


class ScoresView(Tab):
    controls = CONTROLS - {"threshold"}

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.scores = self.follow("Scoring", lambda: self.state.request, self._steps, 0.3)
        self.table = pn.pane.HTML(
            css_classes=["scores"], stylesheets=[STYLE], sizing_mode="stretch_width"
        )
        self.spectra, self.note = plots.Canvas("spectra"), small_print(css_classes=["scores-note"])
        self.depends("fahrenheit")

    def __panel__(self) -> pn.viewable.Viewable:
        graph = pn.Column(
            plots.grid([(self.spectra.box, 0, 0)]),
            small_print(SPECTRA),
            sizing_mode="stretch_both",
        )
        table = pn.Column(self.table, self.note, width=480)
        return pn.Row(table, graph, sizing_mode="stretch_both", min_width=0, stylesheets=[BESIDE])

    def _steps(self, request: Request, ticket: Ticket) -> Iterator[tuple[Request, pd.DataFrame]]:
        for table in self.service.scores(request, ticket):
            yield request, table

    def _note(self, request: Request, table: pd.DataFrame) -> str:
        method = request.settings.method
        if "coverage" in table:
            notes = [WITHOUT_TRUTH, NOT_SCORED if pd.isna(table["rmse"].get(method)) else ""]
        elif METHODS[method].is_ensemble:
            notes = [
                WITH_TRUTH,
                CLOSED_FORM if self.service.has_closed_form(request) else OF_MEMBERS,
            ]
        else:
            notes = [WITH_TRUTH]
        return " ".join(notes).format(method=method)

    def _draw_table(self, request: Request, table: pd.DataFrame) -> None:
        display = self.state.display
        errors = table.filter(list(COLUMNS)).sort_values("rmse").rename(columns=COLUMNS)
        errors = display.shown(errors, "difference")
        if "coverage" in table:
            shares = table["coverage"].map("{:.0%}".format, na_action="ignore")
            errors["Coverage"] = shares.fillna("")
        missing = "–" if "coverage" in table else "…"
        rows = errors.to_html(
            float_format="{:.3f}".format, na_rep=missing, border=0, index_names=False
        )
        title = f"Scores against the baselines ({display.units('difference')})"
        self.table.object, self.note.object = f"<b>{title}</b>{rows}", self._note(request, table)

    def draw(self) -> None:
        display = self.state.display
        if shown := self.visit.shown:
            square, spectra = display.shown(1.0, "difference") ** 2, shown.outcome.spectra()
            power = {name: pd.Series(square * y, x) for name, (x, y) in spectra.items()}
            title, units = "Radially averaged power spectra", display.units("difference")
            self.spectra.draw(ensemble.spectra, power, title, "km", f"Power ({units}²)")
        if self.scores.result:
            self._draw_table(*self.scores.result)
