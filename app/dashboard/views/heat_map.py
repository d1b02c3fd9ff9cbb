"""One method's scores over λ and density."""

from collections.abc import Callable

import pandas as pd
from bokeh import events, models

from finefield.app.dashboard.laboratory import Cell
from finefield.app.dashboard.views import plots
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_STRENGTHS


class HeatMap:
    def __init__(
        self, method: str, colours: models.ColorMapper, on_click: Callable[[Cell], None]
    ) -> None:
        self.method, self.colours, self.on_click = method, colours, on_click
        self.cells, self.best = (
            plots.source("x", "y", "score", "text", "ink"),
            plots.source("x", "y"),
        )
        self.plot = plot = plots.graph(
            f"heat-{method}",
            method,
            "Guidance strength λ",
            "Observed cells (%)",
            x_range=(-0.5, len(SWEEP_STRENGTHS) - 0.5),
            y_range=(-0.5, len(SWEEP_DENSITIES) - 0.5),
        )
        plot.grid.visible = False
        for axis, values in ((plot.xaxis, SWEEP_STRENGTHS), (plot.yaxis, SWEEP_DENSITIES)):
            axis.ticker = list(range(len(values)))
            axis.major_label_overrides = {place: f"{v:g}" for place, v in enumerate(values)}
        fill = {"field": "score", "transform": colours}
        plot.rect("x", "y", 1, 1, source=self.cells, fill_color=fill, line_color="white")
        plot.line("x", "y", source=self.best, color="#ff7a33", line_width=2, alpha=0.55)
        plot.rect(
            "x",
            "y",
            0.94,
            0.94,
            source=self.best,
            fill_color=None,
            line_color="#ff7a33",
            line_width=2.5,
        )
        plot.text(
            "x",
            "y",
            "text",
            source=self.cells,
            text_color="ink",
            anchor="center",
            text_font_size="11px",
        )
        plot.on_event(events.Tap, self._tapped)

    def _tapped(self, event: events.Event) -> None:
        assert isinstance(event, events.Tap)
        column, row = round(event.x or 0), round(event.y or 0)
        if 0 <= column < len(SWEEP_STRENGTHS) and 0 <= row < len(SWEEP_DENSITIES):
            self.on_click((self.method, SWEEP_DENSITIES[row], SWEEP_STRENGTHS[column]))

    def draw(self, table: pd.DataFrame, best: pd.DataFrame) -> None:
        """Both have the columns method, density, guidance, score and diverged."""

        def placed(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, list]]:
            rows = rows[rows["method"] == self.method]
            return rows, {
                "x": [SWEEP_STRENGTHS.index(strength) for strength in rows["guidance"]],
                "y": [SWEEP_DENSITIES.index(density) for density in rows["density"]],
            }

        rows, cells = placed(table)
        middle = (self.colours.low * self.colours.high) ** 0.5
        scores = rows["score"].mask(rows["diverged"]).tolist()
        cells["score"] = scores
        cells["text"] = ["✕" if pd.isna(score) else f"{score:.2f}" for score in scores]
        cells["ink"] = [
            "grey" if pd.isna(s) else "white" if s < middle else "black" for s in scores
        ]
        self.cells.data, self.best.data = cells, placed(best)[1]
