"""The method's scores beside the baselines', and the spectra."""

import pandas as pd
import panel as pn

from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import ensemble

COLUMNS = {"rmse": "RMSE", "mae": "MAE", "crps": "CRPS", "bias": "Bias", "misfit": "At stations"}
WITH_TRUTH = """Over the cells without a station, best first. The CRPS is the fair one; for a single
field it is the MAE. “At stations” is the RMSE against the truth there. The mean of kalman-sda,
kalman and prior is a closed form, free of sampling noise and of diffusion; their CRPS uses
the members."""
WITHOUT_TRUTH = """There is no truth, so each station is left out in turn and predicted from the
others. The errors include the stations' own, and clear outliers are not scored. Coverage is the
share of readings in the model's 90% interval."""
SPECTRA = """Members should follow any truth down to the smallest scales. The mean falls below them,
as it averages away the detail that the inputs do not determine."""
STYLE = """table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 7px 8px; text-align: right; border-bottom: 1px solid var(--edge) }
th:first-child { text-align: left }"""


class ScoresView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.scores = self.follow("Scoring", lambda: self.state.request, self.service.scores, 0.3)
        self.table = pn.pane.HTML(
            css_classes=["scores"], stylesheets=[STYLE], sizing_mode="stretch_width"
        )
        self.spectra, self.note = plots.Canvas("spectra"), small_print()
        self.depends("fahrenheit")

    def __panel__(self) -> pn.viewable.Viewable:
        graph = pn.Column(
            plots.grid([(self.spectra.box, 0, 0)]),
            small_print(SPECTRA),
            sizing_mode="stretch_both",
        )
        return pn.Row(
            pn.Column(self.table, self.note, width=480), graph, sizing_mode="stretch_both"
        )

    def draw(self) -> None:
        display, table = self.state.display, self.scores.result
        units = display.units("difference")
        if shown := self.visit.shown:
            square, spectra = display.shown(1.0, "difference") ** 2, shown.outcome.spectra()
            power = {name: pd.Series(square * y, x) for name, (x, y) in spectra.items()}
            title, ylabel = "Radially averaged power spectra", f"Power ({units}²)"
            self.spectra.draw(ensemble.spectra, power, title, "km", ylabel)
            self.note.object = WITH_TRUTH if shown.outcome.scores else WITHOUT_TRUTH
        if table is not None:
            errors = table.filter(list(COLUMNS)).sort_values("rmse").rename(columns=COLUMNS)
            errors = display.shown(errors, "difference")
            if "coverage" in table:
                shares = table["coverage"].map("{:.0%}".format, na_action="ignore")
                errors["Coverage"] = shares.fillna("")
            rows = errors.to_html(
                float_format="{:.3f}".format, na_rep="…", border=0, index_names=False
            )
            self.table.object = f"<b>Scores against the baselines ({units})</b>{rows}"
