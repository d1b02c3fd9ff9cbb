"""The λ × density tab."""

import pandas as pd
import panel as pn
from bokeh import models
from bokeh.plotting import figure

from finefield.app import palette
from finefield.app.laboratory import CURVES, Cell, Laboratory
from finefield.app.views.controls import small_print
from finefield.app.views.heat_map import HeatMap
from finefield.app.views.status import ActivityView
from finefield.app.views.strip import StripView
from finefield.diagnostics.comparison import best_guidance
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_METHODS, Protocol

NOTE = f"""Scores in K, with {Protocol.members} members. Orange marks the best λ at each density,
and ✕ a run that diverged. Click a cell to open its maps."""


class SweepView(pn.viewable.Viewer):
    def __init__(self, laboratory: Laboratory) -> None:
        super().__init__()
        self.laboratory = laboratory
        self.colours = models.LogColorMapper(
            list(palette.MAGNITUDE), low=0.1, high=1, nan_color=palette.MISSING
        )
        self.heat_maps = [HeatMap(method, self.colours, self._open) for method in SWEEP_METHODS]
        self.curves = {
            m: models.ColumnDataSource({"x": [], "y": []}) for m in (*SWEEP_METHODS, *CURVES)
        }
        self.strip = StripView(laboratory)
        laboratory.param.watch(self._draw, "scores")

    def _curve_plot(self) -> figure:
        plot = figure(
            name="curves",
            title="At the best λ, with baselines",
            x_axis_type="log",
            x_range=(0.007, 14),
            x_axis_label="Observed cells (%)",
            y_axis_label="Score (K)",
            tools="",
            toolbar_location=None,
            sizing_mode="stretch_both",
        )
        plot.y_range.start = 0
        plot.xaxis.formatter = models.PrintfTickFormatter(format="%g")
        for method, source in self.curves.items():
            style = {"source": source, "color": palette.LINES[method], "legend_label": method}
            plot.line("x", "y", line_width=2, **style)
            plot.scatter("x", "y", size=5, **style)
        plot.legend.update(
            location="bottom_left",
            label_text_font_size="10px",
            label_height=11,
            glyph_height=11,
            spacing=0,
            padding=3,
            margin=3,
            background_fill_alpha=0.7,
        )
        return plot

    def __panel__(self) -> pn.viewable.Viewable:
        laboratory = self.laboratory
        metric = pn.widgets.RadioButtonGroup.from_param(laboratory.param.metric)
        run = pn.widgets.Button(label="Run sda", on_click=lambda _: laboratory.run(with_sda=True))
        idle = laboratory.param.activity.rx.not_()
        stop = pn.widgets.Button(
            label="Cancel", on_click=lambda _: laboratory.stop(), disabled=idle
        )
        activity = ActivityView(laboratory, "sweeping")
        plots = [*(heat_map.plot for heat_map in self.heat_maps), self._curve_plot()]
        panes = (pn.pane.Bokeh(plot, sizing_mode="stretch_both") for plot in plots)
        return pn.Column(
            pn.Row(metric, run, stop, pn.layout.HSpacer(), activity, sizing_mode="stretch_width"),
            pn.Row(*panes, sizing_mode="stretch_both", min_height=250),
            small_print(NOTE),
            self.strip,
            sizing_mode="stretch_both",
        )

    def _open(self, cell: Cell) -> None:
        method, density, guidance = cell
        self.laboratory.state.param.update(
            method=method,
            density=density,
            guidance=guidance,
            automatic=False,
            members=Protocol.members,
            tab=0,
        )

    def _draw(self, *_: object) -> None:
        rows = [
            (*cell, scores[self.laboratory.metric], bool(scores["diverged"]))
            for cell, scores in self.laboratory.scores.items()
            if cell[1] in SWEEP_DENSITIES
        ]
        columns = ["method", "density", "guidance", "score", "diverged"]
        table = pd.DataFrame(rows, columns=columns).astype({"score": float, "diverged": bool})
        stable = table["score"][~table["diverged"] & table["method"].isin(SWEEP_METHODS)]
        if len(stable):
            low = max(stable.min(), 1e-3)
            self.colours.update(low=low, high=max(stable.quantile(0.95), 1.1 * low))
        best = best_guidance(table, "score")
        for heat_map in self.heat_maps:
            heat_map.draw(table, best)
        for method, source in self.curves.items():
            own = best[best["method"] == method]
            source.data = {"x": own["density"].tolist(), "y": own["score"].tolist()}
