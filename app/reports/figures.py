"""Figures of a study, drawn by matplotlib."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from finefield.app.plots.palette import LINES, MISSING
from finefield.app.reports.page import legend, panels
from finefield.diagnostics.calibration import reliability, spread_skill
from finefield.diagnostics.comparison import bootstrap_interval, by_case
from finefield.experiments.measurements import WAVELENGTHS
from finefield.experiments.study import Study

LABELS = {"rmse": "Hidden-cell RMSE", "crps": "Fair CRPS", "misfit": "RMSE at stations"}


def with_units(label: str, study: Study) -> str:
    return f"{label} ({study.testbed.variable.difference_units})"


def variant_name(method: str, guidance: str) -> str:
    return method if guidance == "auto" else f"{method}, λ = {float(guidance):g}"


def _plain_log(axis: Axes, *, y: bool = False) -> None:
    axis.set_xscale("log")
    axis.xaxis.set_major_formatter("{x:g}")
    axis.xaxis.set_minor_formatter(ticker.NullFormatter())
    if y:
        axis.set_yscale("log")
        axis.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.yaxis.set_minor_formatter(ticker.NullFormatter())


def _band(axis: Axes, cases: pd.DataFrame, label: str, colour: str | None) -> None:
    """Columns are x values. The line is the mean over cases, and the band its 95% interval."""
    cases = cases.sort_index(axis=1)
    low, high = np.array([bootstrap_interval(cases[x]) for x in cases]).T
    axis.plot(cases.columns, cases.mean(), "o-", markersize=3, color=colour, label=label)
    axis.fill_between(cases.columns, low, high, color=colour, alpha=0.15, linewidth=0)


def density_figure(study: Study, table: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, 5, 3.6)
    for axis, score in zip(axes, ("rmse", "crps"), strict=True):
        cases = by_case(table, score)
        for method, guidance in cases.columns.droplevel("density").unique():
            own = cases.xs((method, guidance), axis=1, level=[1, 2])
            _band(axis, own, variant_name(method, guidance), LINES.get(method))
        _plain_log(axis, y=True)
        axis.set(xlabel="Observed cells (%)", ylabel=with_units(LABELS[score], study))
    return legend(figure)


def sweep_figure(study: Study, table: pd.DataFrame, score: str) -> Figure:
    """A panel per density. The axis stops at thrice the worst stable score; ✕ marks divergence."""
    figure, axes = panels(table["density"].nunique(), 3, 2.7, 2.4)
    for axis, (density, rows) in zip(axes, table.groupby("density"), strict=True):
        stable = rows[rows["diverged"] == 0].groupby(["method", "guidance"])[score].mean()
        top = 3 * stable.max() if len(stable) else rows[score].max()
        for method, own in rows.groupby("method", sort=False):
            colour, swept = LINES.get(str(method)), own[own["guidance"] != "auto"]
            if swept.empty:
                axis.axhline(
                    own[score].mean(), color=colour, linestyle="--", linewidth=1, label=method
                )
                continue
            swept = swept.astype({"guidance": float})
            _band(axis, by_case(swept, score).droplevel([0, 1], axis=1), str(method), colour)
            failed = swept.groupby("guidance")[[score, "diverged"]].mean().query("diverged > 0")
            if len(failed):
                axis.plot(failed[score].clip(upper=top), "kx", clip_on=False, label="diverged")
        _plain_log(axis, y=True)
        bottom = max(0.85 * min(rows[score].min(), top / 2), 1e-3)
        axis.set(title=f"{density:g}% observed", ylim=(bottom, min(top, 1.15 * rows[score].max())))
        axis.set_xlabel("Guidance strength λ")
    figure.supylabel(with_units(LABELS[score], study), fontsize="medium")
    return legend(figure)


def _ensembles(
    table: pd.DataFrame, height: float = 2.5
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame, dict]]]:
    """A panel per density; and for each ensemble in each panel, its rows and its line's style."""
    figure, axes = panels(table["density"].nunique(), 5, height=height)

    def each() -> Iterator[tuple[Axes, pd.DataFrame, dict]]:
        for axis, (density, rows) in zip(axes, table.groupby("density"), strict=True):
            axis.set_title(f"{density:g}% observed")
            for (method, guidance), own in rows.groupby(["method", "guidance"], sort=False):
                yield (
                    axis,
                    own,
                    {"color": LINES.get(method), "label": variant_name(method, guidance)},
                )

    return figure, each()


def _diagonal(axis: Axes) -> None:
    axis.axline((0, 0), slope=1, color="grey", linewidth=0.8)


def spread_skill_figure(study: Study, table: pd.DataFrame) -> Figure:
    figure, ensembles = _ensembles(table)
    for axis, rows, style in ensembles:
        axis.plot(*spread_skill(study.total(rows, "spread")), ".-", **style)
        _diagonal(axis)
        axis.set_xlabel(with_units("Spread", study))
    figure.axes[0].set_ylabel(with_units("RMSE of the members' mean", study))
    return legend(figure)


def rank_figure(study: Study, table: pd.DataFrame) -> Figure:
    figure, ensembles = _ensembles(table)
    for axis, rows, style in ensembles:
        counts = study.total(rows, "ranks")
        axis.stairs(
            counts / counts.mean(), np.arange(len(counts) + 1) + 0.5, baseline=None, **style
        )
        axis.axhline(1, color="grey", linewidth=0.8)
        axis.set_xlabel("Rank of the truth")
        axis.set_ylim(0, max(1.5, axis.get_ylim()[1], 1.05 * counts.max() / counts.mean()))
    figure.axes[0].set_ylabel("Frequency over the ideal")
    return legend(figure)


def reliability_figure(study: Study, table: pd.DataFrame, threshold: int) -> Figure:
    figure, ensembles = _ensembles(table)
    for axis, rows, style in ensembles:
        axis.plot(*reliability(study.total(rows, "reliability")[threshold]), ".-", **style)
        _diagonal(axis)
        axis.set_xlabel("Share of members above")
    figure.axes[0].set_ylabel("Observed frequency")
    return legend(figure)


def spectra_figure(study: Study, table: pd.DataFrame) -> Figure:
    figure, ensembles = _ensembles(table)
    for axis, rows, style in ensembles:
        truth, members, mean = study.total(rows, "spectra")
        axis.plot(WAVELENGTHS, members / truth, **style)
        axis.plot(WAVELENGTHS, mean / truth, ":", color=style["color"])
        axis.axhline(1, color="grey", linewidth=0.8)
        _plain_log(axis, y=True)
        axis.set(
            xlabel="Wavelength (cells)",
            xlim=WAVELENGTHS[[0, -1]],
            ylim=(0.3, 3),
            xticks=[30, 10, 3],
        )
    figure.axes[0].set_ylabel("Power over the truth's")
    return legend(figure)


def error_figure(study: Study, rows: pd.DataFrame) -> Figure:
    """A map per region of one variant's error, averaged over the fields."""
    figure, axes = panels(rows["region"].nunique(), 4, 3, 3)
    maps = {
        name: np.ma.masked_invalid(study.arrays(own, "error")).mean(axis=0)
        for name, own in rows.groupby("region", sort=False)
    }
    limit = max(np.quantile(np.abs(error.compressed()), 0.99) for error in maps.values())
    for axis, (name, error) in zip(axes, maps.items(), strict=True):
        image = axis.imshow(error, "RdBu_r", vmin=-limit, vmax=limit, origin="lower")
        axis.set(xticks=[], yticks=[], facecolor=MISSING)
        axis.set_title(str(name), parse_math=False)
    figure.colorbar(image, ax=axes, label=with_units("Mean error", study), shrink=0.8)
    return figure
