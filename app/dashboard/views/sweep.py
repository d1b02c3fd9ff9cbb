"""The tab of sweeps over two settings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard import limits
from finefield.app.dashboard.laboratory import MEMBERS, REFERENCE, Plan, Swept, sweep
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.widgets import button, control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture
from finefield.app.plots.maps import strip
from finefield.app.plots.sweep import basis_of, by_method, name_of, regime_map, score_curves
from finefield.experiments.sweep import AXES, SCORES, Cell

REDRAW_INTERVAL = 3.0  # seconds; drawing takes a core from the sampler
KEY = "✕ diverged; ! is worse than no stations; a frame marks the best of a finished row."
NOT_IN_SIDEBAR = {"noise", "obs_error", "layout"}  # it has no layout, and one control for both


class SweepView(Tab):
    """The quick methods run as soon as the tab is open, and a slow one when Run is pressed."""

    controls = CONTROLS - {"members", "method", "threshold"}

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.asked: tuple[object, int] = None, 0  # what Run was pressed for, and how often
        steps = partial(sweep, self.service)
        self.sweep = self.follow("Sweeping", self._plan, steps, REDRAW_INTERVAL)
        self.heat_maps = [
            plots.Canvas(f"heat-{name}", partial(self._open, place))
            for place, name in enumerate(("scheme", "reference"))
        ]
        self.curves = plots.Canvas("curves")
        self.strips = {name: plots.Canvas(f"strip-{name}") for name in ("mean", "error")}
        self.note = small_print(css_classes=["sweep-note"])
        self.depends(*DISPLAY, "metric", on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        choices = "scheme", "across", "up", "metric", "seeds"
        run = "Fill in the scheme's map too. A small region takes under a minute."
        stop = "Stop the sweep. Finished cells are kept."
        label, idle = "Run " + self.state.param.scheme.rx(), self.sweep.param.busy.rx.not_()
        bar = toolbar(
            *(control(widgets.Select, self.state.param[name]) for name in choices),
            button("run", label, run, self._run),
            button("cancel", "Cancel", stop, self.sweep.stop, disabled=idle),
        )
        graphs = [*self.heat_maps, self.curves]
        cells = [(canvas.box, 0, column, 2, 1) for column, canvas in enumerate(graphs)]
        cells += [(canvas.box, 2 + n, 0, 1, 3) for n, canvas in enumerate(self.strips.values())]
        return pn.Column(bar, self.note, plots.grid(cells), sizing_mode="stretch_both")

    def methods(self) -> list[str]:
        return [self.state.scheme]

    def _plan(self) -> Plan:
        plan, (asked, presses) = Plan.of(self.state), self.asked
        return replace(plan, presses=presses) if asked == (plan.view, plan.sweep) else plan

    def _run(self) -> None:
        if self.sweep.result and not self.sweep.stale:
            plan = self.sweep.result.plan
            self.asked = (plan.view, plan.sweep), self.asked[1] + 1
            self.sweep.follow()

    def _open(self, place: int, x: float, y: float) -> None:
        if self.sweep.stale or NOT_IN_SIDEBAR & set((plan := self.sweep.result.plan).sweep.names):
            return
        choices = {}
        for name, at in zip(plan.sweep.names, (round(x), round(y)), strict=True):
            if not 0 <= at < len(values := plan.sweep.values(name)):
                return
            choices[name] = values[at]
        if "guidance" in choices:
            choices["automatic"] = False
        method = plan.sweep.methods[place]
        self.state.param.update({"method": method, "members": MEMBERS, "tab": "Maps"} | choices)

    def _draw_strip(self, result: Swept, layer: str) -> None:
        """The scheme's maps, or the reference's until it has some."""
        plan, display = result.plan, replace(self.state.display, member=0)
        method = plan.scheme if any(c.method == plan.scheme for c in result.maps) else REFERENCE
        across, up = plan.sweep.names
        title = f"{layer.capitalize()} of {method}"
        xlabel = f"{AXES[across].label}. {AXES[up].label}: {name_of(plan.row)}"
        cells = [Cell(method, x, plan.row, 0) for x in plan.sweep.values(across)]
        if not (first := next((result.maps[c] for c in cells if c in result.maps), None)):
            self.strips[layer].say(title + "…")
            return
        fields = {}
        for cell in cells:
            label, values = name_of(cell.x), np.full_like(first.reference.heights, np.nan)
            if outcome := result.maps.get(cell):
                values = picture(layer, outcome, display).shown(display)
                label += " ✕" if outcome.estimate.diverged else ""
                label += " !" if outcome.estimate.worse_than_prior else ""
            fields[label] = values
        colouring = picture(layer, first, display).colouring(display)
        self.strips[layer].draw(strip, fields, title, colouring, first.reference.aspect, xlabel)

    def _regimes(self, result: Swept) -> pd.DataFrame:
        """With scores in the units on show."""
        runs = pd.DataFrame([cell._asdict() | scores for cell, scores in result.scores.items()])
        table = result.plan.sweep.classify(runs, self.state.metric)
        scores = table[["score", "low", "high"]]
        return table.assign(**self.state.display.shown(scores, "difference"))

    def _draw_curves(self, plan: Plan, table: pd.DataFrame, ylabel: str) -> None:
        (across, up), best = plan.sweep.names, table[table["best"]]
        if best.empty:
            self.curves.say()
            return
        lines = by_method(best[["method", "y", "score", "diverged"]], "y", plan.sweep.values(up))
        title = f"At the best {AXES[across].label.lower()}"
        self.curves.draw(score_curves, lines, title, AXES[up].label, ylabel)

    def draw(self) -> None:
        if (result := self.sweep.result) is None:
            return
        plan, table = result.plan, self._regimes(result)
        label = f"{SCORES[self.state.metric]} ({self.state.display.units('difference')})"
        clicks = "" if NOT_IN_SIDEBAR & set(plan.sweep.names) else " Click a cell for its maps."
        self.note.object = f"{label}. {basis_of(plan.sweep, 1, MEMBERS)} {KEY}{clicks}"
        for canvas, method in zip(self.heat_maps, plan.sweep.methods, strict=False):
            rows = table[table["method"] == method]
            is_empty = method == plan.scheme and rows["score"].isna().all()
            if is_empty and result.refusal:
                canvas.say(f"{method} cannot be swept here. {result.refusal}")
            elif is_empty and limits.is_slow(method) and not plan.presses:
                canvas.say(f"{method} is slow. Press “Run {method}” to fill in its map.")
            else:
                canvas.draw(regime_map, rows, method, plan.sweep)
        self._draw_curves(plan, table, label)
        for layer in self.strips:
            self._draw_strip(result, layer)
