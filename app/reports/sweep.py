"""The printed figures of a sweep. Each says what it rests on."""

import pandas as pd
from matplotlib.figure import Figure

from finefield.app.plots import sweep as plots
from finefield.app.plots.printing import FONT_SIZES, print_graphs
from finefield.experiments.sweep import AXES, Sweep
from finefield.methods import METHODS


def _titled(figure: Figure, title: str) -> Figure:
    figure.suptitle(title, fontsize=FONT_SIZES["labels"], wrap=True)
    return figure


def curves_figure(sweep: Sweep, regimes: pd.DataFrame, ylabel: str, basis: str) -> Figure:
    """A panel for each value of the second axis, on one scale."""
    (across, up), limits = sweep.names, plots.score_range(regimes)
    panels = []
    for y in sweep.values(up):
        lines = plots.by_method(regimes[regimes["y"] == y], "x", sweep.values(across))
        title = f"{AXES[up].label}: {plots.name_of(y)}"
        panels.append(plots.score_curves(lines, title, AXES[across].label, ylabel, limits))
    return _titled(print_graphs(panels), basis)


def regimes_figure(sweep: Sweep, regimes: pd.DataFrame, score: str, basis: str) -> Figure:
    """A map for each method that stations guide, or for each of all if there is none."""
    rows = dict(list(regimes.groupby("method", sort=False)))
    guided = [name for name in rows if METHODS[str(name).partition(",")[0]].guided]
    panels = [plots.regime_map(rows[name], str(name), sweep) for name in guided or rows]
    title = f"{score}. {basis}"
    if regimes["worse_than_prior"].any():
        title += " ! is worse than no stations."
    return _titled(print_graphs(panels, 2, (4.4, 3.2)), title)


def exact_figure(table: pd.DataFrame, members: int) -> Figure:
    panels = [plots.exact_curves(table, score, members) for score in plots.EXACT_SCORES]
    basis = f"A Gaussian prior with its exact denoiser: 1 case, {members} members. "
    basis += "Grey: a perfect sampler."
    return _titled(print_graphs(panels, size=(4.0, 3.2)), basis)
