"""A study's table of runs, turned into the data of each figure and printed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from finefield.app.plots import ensemble, maps, palette, sweep
from finefield.app.plots.printing import print_graphs, print_maps
from finefield.diagnostics.comparison import bootstrap_interval
from finefield.experiments.measurements import WAVELENGTHS
from finefield.experiments.study import Study, stored_arrays, stored_total
from finefield.experiments.sweep import AXES, SCORES

COLUMNS, SMALL = 5, (2.7, 2.6)  # of the panels by density; inches


def variant_name(method: str, guidance: str) -> str:
    return method if guidance == "auto" else f"{method}, λ = {float(guidance):g}"


def _variants(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    groups = rows.groupby(["method", "guidance"], sort=False)
    return {variant_name(*variant): own for variant, own in groups}


def _over_cases(rows: pd.DataFrame, x: str, score: str) -> pd.DataFrame:
    """At each x: the mean score over the cases, its 95% interval, and the runs that diverged."""
    cases = rows.groupby([x, "series", "date", "region"])[score].mean().groupby(x)
    low, high = np.array([bootstrap_interval(scores) for _, scores in cases]).T
    diverged = rows.groupby(x)["diverged"].sum()
    return pd.DataFrame({"score": cases.mean(), "low": low, "high": high, "diverged": diverged})


def density_figure(study: Study, table: pd.DataFrame) -> Figure:
    panels, units = [], study.testbed.variable.difference_units
    for score in ("crps", "fair_rmse" if "fair_rmse" in table else "rmse"):
        lines = {name: _over_cases(own, "density", score) for name, own in _variants(table).items()}
        ylabel = f"{SCORES[score]} ({units})"
        panels.append(sweep.score_curves(lines, "", AXES["density"].label, ylabel))
    return print_graphs(panels, size=(5.2, 3.8))


def _totals(table: pd.DataFrame, array: str) -> dict[str, ensemble.Sums]:
    """By the title of each density's panel, each ensemble's sum of one stored array."""
    return {
        f"{density:g}% observed": {
            name: stored_total(own, array) for name, own in _variants(rows).items()
        }
        for density, rows in table.groupby("density")
    }


def spread_skill_figure(study: Study, table: pd.DataFrame) -> Figure:
    units, totals = study.testbed.variable.difference_units, _totals(table, "spread")
    panels = [ensemble.spread_skill(sums, title, units) for title, sums in totals.items()]
    return print_graphs(panels, COLUMNS, SMALL)


def rank_figure(table: pd.DataFrame) -> Figure:
    totals = _totals(table, "ranks")
    panels = [ensemble.rank_histogram(counts, title) for title, counts in totals.items()]
    return print_graphs(panels, COLUMNS, SMALL)


def reliability_figure(table: pd.DataFrame, threshold: int) -> Figure:
    panels = [
        ensemble.reliability({name: own[threshold] for name, own in sums.items()}, title)
        for title, sums in _totals(table, "reliability").items()
    ]
    return print_graphs(panels, COLUMNS, SMALL)


def spectra_figure(table: pd.DataFrame) -> Figure:
    """Power over the truth's: a row for the members, and one for their mean."""
    totals, panels = _totals(table, "spectra"), []
    for row, ylabel in enumerate(("Members / truth", "Mean / truth"), start=1):
        for title, sums in totals.items():
            ratios = {name: pd.Series(own[row] / own[0], WAVELENGTHS) for name, own in sums.items()}
            panels.append(ensemble.spectra(ratios, title, "cells", ylabel, is_ratio=True))
    return print_graphs(panels, len(totals), SMALL)


def error_figure(study: Study, rows: pd.DataFrame) -> Figure:
    """For each region, a map of one variant's error, averaged over the fields."""
    errors = {
        str(name): np.ma.masked_invalid(stored_arrays(own, "error")).mean(axis=0)
        for name, own in rows.groupby("region", sort=False)
    }
    limit = max(np.quantile(np.abs(error.compressed()), 0.99) for error in errors.values())
    units = study.testbed.variable.difference_units
    colouring = palette.Colouring(palette.DIVERGING, -limit, limit, units)
    return print_maps(
        [maps.strip({"": error.filled(np.nan)}, name, colouring) for name, error in errors.items()]
    )
