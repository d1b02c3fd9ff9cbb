"""The λ × density tab."""

from dataclasses import replace
from functools import partial

import pandas as pd
import panel as pn
from bokeh import models
from bokeh.plotting import figure
from panel import widgets

from finefield.app.dashboard.laboratory import CURVES, Cell, Plan, Sweep, sweep
from finefield.app.dashboard.layers import SCALES, picture
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.heat_map import HeatMap
from finefield.app.dashboard.views.strip import Strip
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import button, control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.diagnostics.comparison import best_guidance
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_METHODS, SWEEP_STRENGTHS, Protocol

REDRAW_INTERVAL = 0.8  # seconds; a quick cell costs less to compute than the plots to redraw
STRIPS = {"mean": ("Mean", "field"), "error": ("Error", "error")}
NOTE = f"""With {Protocol.members} members. Orange marks the best λ at each density,
and ✕ a run that diverged. Click a cell to open its maps."""


class SweepView(Tab):
    """What is quick runs as soon as the tab is open. `sda` waits to be asked."""

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.asked: tuple[object, int] = None, 0  # the view that sda was asked for, and how often
        self.sweep = self.follow(
            "Sweeping", self._plan, partial(sweep, self.service), REDRAW_INTERVAL
        )
        self.colours = models.LogColorMapper(
            list(palette.MAGNITUDE), low=0.1, high=1, nan_color=palette.MISSING
        )
        self.heat_maps = [HeatMap(method, self.colours, self._open) for method in SWEEP_METHODS]
        self.curves = {method: plots.source("x", "y") for method in (*SWEEP_METHODS, *CURVES)}
        self.graph, chart = self._curve_plot(), self.state.source.chart
        self.strips = {name: Strip(f"strip-{name}", chart) for name in STRIPS}
        self.depends(*DISPLAY, "metric", on_session=False)

    def _curve_plot(self) -> figure:
        plot = plots.graph(
            "curves",
            "At the best λ, with baselines",
            "Observed cells (%)",
            x_axis_type="log",
            x_range=(0.007, 14),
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
        run = "Fill in the paper's sampler too. It takes several minutes."
        stop = "Stop the sweep. Finished cells are kept."
        bar = toolbar(
            control(widgets.RadioButtonGroup, self.state.param.metric, width=400),
            button("run", "Run sda", run, self._run_sda),
            button(
                "cancel", "Cancel", stop, self.sweep.stop, disabled=self.sweep.param.busy.rx.not_()
            ),
            small_print(NOTE),
        )
        graphs = [*(heat_map.plot for heat_map in self.heat_maps), self.graph]
        cells = [(plot, 0, column, 3, 1) for column, plot in enumerate(graphs)]
        cells += [
            (strip.plot, 3 + 2 * row, 0, 2, 3) for row, strip in enumerate(self.strips.values())
        ]
        return pn.Column(bar, plots.grid(cells), sizing_mode="stretch_both")

    def _plan(self) -> Plan:
        plan = Plan.of(self.state, 0)
        return replace(plan, sda_presses=self.asked[1]) if self.asked[0] == plan.view else plan

    def _run_sda(self) -> None:
        if self.sweep.result:
            self.asked = self.sweep.result.plan.view, self.asked[1] + 1
            self.sweep.follow()

    def _open(self, cell: Cell) -> None:
        method, density, guidance = cell
        self.state.param.update(
            method=method,
            density=density,
            guidance=guidance,
            automatic=False,
            members=Protocol.members,
            tab="Maps",
        )

    def _draw_strips(self, result: Sweep) -> None:
        (method, density), display = result.plan.strip, replace(self.state.display, member=0)
        hint = ": press “Run sda” to compute these maps" * (method == "sda" and not result.strip)
        for name, (title, scale) in STRIPS.items():
            title = (
                f"{title} of {method} at {density:g}% ({display.units(SCALES[scale].units)}){hint}"
            )
            self.strips[name].label(title, [f"λ = {strength:g}" for strength in SWEEP_STRENGTHS])
            frames = {
                SWEEP_STRENGTHS.index(strength): (picture(name, outcome, display), outcome.backdrop)
                for strength, outcome in result.strip.items()
            }
            self.strips[name].show(frames, display)

    def draw(self) -> None:
        if (result := self.sweep.result) is None:
            return
        self._draw_strips(result)
        display = self.state.display
        self.graph.yaxis.axis_label = f"Score ({display.units('difference')})"
        stale = result.plan.quick and self.state.metric == "crps"
        rows = [
            (
                *cell,
                display.shown(scores[self.state.metric], "difference"),
                bool(scores["diverged"]),
            )
            for cell, scores in ({} if stale else result.scores).items()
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
