"""The score table."""

import pandas as pd
import panel as pn

from finefield.app.session import Scoreboard, Session
from finefield.app.views.controls import small_print

COLUMNS = {"rmse": "RMSE", "mae": "MAE", "crps": "CRPS", "bias": "Bias", "misfit": "At stations"}
NOTE = """In K, over the cells without a station, best first. The CRPS is the fair one; for a single
field it is the MAE. “At stations” is the RMSE against the truth there. The mean of kalman-sda,
kalman and prior is a closed form, free of sampling noise and of diffusion; their CRPS uses
the members."""
STYLE = """table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 7px 8px; text-align: right; border-bottom: 1px solid #dde3e8 }
th:first-child { text-align: left }"""


class ScoresView(pn.viewable.Viewer):
    def __init__(self, session: Session, scoreboard: Scoreboard) -> None:
        super().__init__()
        self.session, self.scoreboard = session, scoreboard
        self.table = pn.pane.HTML(
            css_classes=["scores"], stylesheets=[STYLE], sizing_mode="stretch_width"
        )
        session.param.watch(self._draw, ["outcome", "complete"])
        scoreboard.param.watch(self._draw, "scores")
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        title = pn.pane.HTML("<b>Scores against the baselines</b>")
        return pn.Column(title, self.table, small_print(NOTE), width=480)

    def _draw(self, *_: object) -> None:
        if not self.scoreboard.visible:
            return
        session = self.session
        rows = dict(self.scoreboard.scores)
        if session.outcome is not None and session.shown == session.state.request:
            unknown = {} if session.complete else {"crps": float("nan")}
            rows[session.shown.settings.method] = session.outcome.scores | unknown
        table = pd.DataFrame(list(rows.values()), index=list(rows), columns=list(COLUMNS))
        table = table.sort_values("rmse").rename(columns=COLUMNS)
        self.table.object = table.to_html(float_format="{:.3f}".format, na_rep="…", border=0)
