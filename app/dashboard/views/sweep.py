"""The λ × density tab."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.laboratory import Plan, Sweep, sweep
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.widgets import button, control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture
from finefield.app.plots.maps import strip
from finefield.app.plots.sweep import DENSITY, heat_map, score_curves
from finefield.diagnostics.comparison import best_guidance
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_METHODS, SWEEP_STRENGTHS, Protocol

NOTE = f"""With {Protocol.members} members. Orange marks the best λ at each density,
and ✕ a run that diverged. Click a cell to open its maps."""


class SweepView(Tab):
    """The quick methods run as soon as the tab is open, and `sda` when its button is pressed."""

    controls = CONTROLS - {"guidance", "members", "threshold"}

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.asked: tuple[object, int] = None, 0  # the view that sda was asked for, and how often
        self.sweep = self.follow(
            "Sweeping", self._plan, partial(sweep, self.service), plots.REDRAW_INTERVAL
        )
        self.heat_maps = {
            method: plots.Canvas(f"heat-{method}", partial(self._open, method))
            for method in SWEEP_METHODS
        }
        self.curves = plots.Canvas("curves")
        self.strips = {name: plots.Canvas(f"strip-{name}") for name in ("mean", "error")}
        self.depends(*DISPLAY, "metric", on_result=False)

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
        graphs = [*self.heat_maps.values(), self.curves]
        cells = [(canvas.box, 0, column, 2, 1) for column, canvas in enumerate(graphs)]
        cells += [(canvas.box, 2 + n, 0, 1, 3) for n, canvas in enumerate(self.strips.values())]
        return pn.Column(bar, plots.grid(cells), sizing_mode="stretch_both")

    def _plan(self) -> Plan:
        plan = Plan.of(self.state, 0)
        return replace(plan, sda_presses=self.asked[1]) if self.asked[0] == plan.view else plan

    def _run_sda(self) -> None:
        if self.sweep.result:
            self.asked = self.sweep.result.plan.view, self.asked[1] + 1
            self.sweep.follow()

    def _open(self, method: str, x: float, y: float) -> None:
        column, row = round(x), round(y)
        if 0 <= column < len(SWEEP_STRENGTHS) and 0 <= row < len(SWEEP_DENSITIES):
            self.state.param.update(
                method=method,
                density=SWEEP_DENSITIES[row],
                guidance=SWEEP_STRENGTHS[column],
                automatic=False,
                members=Protocol.members,
                tab="Maps",
            )

    def _draw_strip(self, result: Sweep, layer: str) -> None:
        (method, density), display = result.plan.strip, replace(self.state.display, member=0)
        title = f"{layer.capitalize()} of {method} at {density:g}%"
        if not result.strip:
            hint = ": press “Run sda” to compute these maps" if method == "sda" else "…"
            self.strips[layer].say(title + hint)
            return
        first = next(iter(result.strip.values()))
        fields = {}
        for strength in SWEEP_STRENGTHS:
            label, values = f"λ = {strength:g}", np.full_like(first.reference.heights, np.nan)
            if outcome := result.strip.get(strength):
                values = picture(layer, outcome, display).shown(display)
                label += " ✕" if outcome.estimate.diverged else ""
            fields[label] = values
        colouring = picture(layer, first, display).colouring(display)
        self.strips[layer].draw(strip, fields, title, colouring, first.reference.aspect)

    def _table(self, result: Sweep) -> pd.DataFrame:
        """A row for each finished cell, with its score in the units on show."""
        metric, display = self.state.metric, self.state.display
        lacks_metric = result.plan.quick and metric == "crps"
        rows = [
            (*cell, display.shown(scores[metric], "difference"), scores["diverged"])
            for cell, scores in result.scores.items()
            if cell[1] in SWEEP_DENSITIES and not lacks_metric
        ]
        table = pd.DataFrame(rows, columns=["method", "density", "guidance", "score", "diverged"])
        table = table.astype({"score": float, "diverged": bool})
        return table.assign(best=table.index.isin(best_guidance(table, "score").index))

    def draw(self) -> None:
        if (result := self.sweep.result) is None:
            return
        for layer in self.strips:
            self._draw_strip(result, layer)
        table = self._table(result)
        stable = table["score"][~table["diverged"] & table["method"].isin(SWEEP_METHODS)]
        low = max(stable.min(), 1e-3) if len(stable) else 1.0
        limits = low, max(1.1 * low, stable.quantile(0.95))
        for method, canvas in self.heat_maps.items():
            rows = table[table["method"] == method].reset_index(drop=True)
            canvas.draw(heat_map, rows, method, SWEEP_STRENGTHS, SWEEP_DENSITIES, limits)
        best = table[table["best"]].set_index("density").sort_index()
        if best.empty:
            self.curves.say()
        else:
            lines = {method: rows[["score", "diverged"]] for method, rows in best.groupby("method")}
            ylabel = f"Score ({self.state.display.units('difference')})"
            self.curves.draw(score_curves, lines, "At the best λ, with baselines", DENSITY, ylabel)
