"""Figures of an ensemble: its spectra, its calibration, and its values through time."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from finefield.app.plots import drawing, palette
from finefield.app.plots.drawing import Curves, graph
from finefield.diagnostics import calibration

Sums = dict[str, np.ndarray]  # by the ensemble's label, from `diagnostics.calibration`


def _all_at(power: Curves, units: str) -> hv.Curve:
    """An unseen curve, which gives every spectrum's power at the wavelength under the pointer."""
    table = pd.DataFrame({f"power{n}": series for n, series in enumerate(power.values())})
    tooltips = [("Wavelength", f"@x{{0.0}} {units}")]
    tooltips += [(label, f"@{column}") for label, column in zip(power, table, strict=True)]
    data = table.assign(x=table.index, y=table.max(axis=1))
    hover = {"hover_tooltips": tooltips, "hover_mode": "vline"}
    return drawing.styled(hv.Curve(data, "x", ["y", *table]), hover, alpha=0)


def spectra(
    power: Curves, title: str, wavelength_units: str, ylabel: str, *, is_ratio: bool = False
) -> hv.Overlay:
    """`power` is indexed by wavelength. A ratio to the truth's power gets a line at 1."""
    power = {label: series.where(series > 0) for label, series in power.items()}
    layers = [*drawing.curves(power, markers=False, hover=False), _all_at(power, wavelength_units)]
    everything = pd.concat(power.values()).dropna()
    heights = list(everything)
    if is_ratio:
        layers.append(drawing.line(everything.index, np.ones(len(everything)), palette.GUIDE))
        heights += [0.5, 2]
    return graph(
        layers,
        title,
        f"Wavelength ({wavelength_units})",
        ylabel,
        invert_xaxis=True,
        **drawing.log_axis("x", everything.index),
        **drawing.log_axis("y", heights),
    )


def _beside_diagonal(pairs: dict[str, Any], title: str, xlabel: str, ylabel: str) -> hv.Overlay:
    """`pairs` are x and y by label. A calibrated ensemble follows the diagonal."""
    reach = max(np.max(pair, initial=0) for pair in pairs.values())
    layers = drawing.curves({label: pd.Series(y, x) for label, (x, y) in pairs.items()})
    layers.append(drawing.line([0, reach], [0, reach], palette.GUIDE))
    return graph(layers, title, xlabel, ylabel)


def spread_skill(sums: Sums, title: str, units: str, factor: float = 1.0) -> hv.Overlay:
    """`factor` turns the engine's units into `units`."""
    pairs = {label: factor * np.array(calibration.spread_skill(own)) for label, own in sums.items()}
    ylabel = f"RMSE of the members' mean ({units})"
    return _beside_diagonal(pairs, title, f"Spread ({units})", ylabel)


def reliability(sums: Sums, title: str) -> hv.Overlay:
    pairs = {label: calibration.reliability(own) for label, own in sums.items()}
    return _beside_diagonal(pairs, title, "Share of members", "Observed frequency")


def rank_histogram(counts: Sums, title: str) -> hv.Overlay:
    ranks = np.arange(len(next(iter(counts.values())))) + 1
    ratios = {label: pd.Series(own / own.mean(), ranks) for label, own in counts.items()}
    layers = drawing.curves(ratios, interpolation="steps-mid")
    layers.append(drawing.line([0.5, len(ranks) + 0.5], [1, 1], palette.GUIDE))
    top = 1.1 * max(1.4, *(ratio.max() for ratio in ratios.values()))
    return graph(layers, title, "Rank of the truth", "Frequency / ideal", ylim=(0, top))


def cell_values(
    values: dict[str, np.ndarray], title: str, bar: tuple[float, float] | None = None
) -> hv.Overlay:
    """A row of dots for each label: the members of one cell, and what they are compared with.

    `bar` is the interval to draw through the row called Mean.
    """
    layers = []
    for row, (label, own) in enumerate(values.items()):
        points = hv.Scatter((own, np.full(len(own), -row)), label=label)
        colour, marker = palette.line_colour(label), drawing.MARKERS[row]
        layers.append(drawing.dots(points, colour, marker, 11, hover_tooltips=[(label, "@x")]))
        if bar and label == "Mean":
            layers.append(drawing.line(bar, [-row, -row], colour, 2))
    rows = [(-row, label) for row, label in enumerate(values)]
    return graph(layers, title, "", "", yticks=rows, ylim=(0.5 - len(rows), 0.5), show_legend=False)


def _dates(table: pd.DataFrame) -> dict[str, Any]:
    """The x axis of a table's dates. A time of day goes on a second line, or labels would meet."""
    return drawing.named_places([date.replace(" ", "\n") for date in table.index])


def cell_series(table: pd.DataFrame, members: np.ndarray, title: str) -> hv.Overlay:
    """`table` has a row for each date and a column for each curve; `members` are (date, member).

    Its columns low and high are the edges of a band.
    """
    places, edges = np.arange(len(table)), table.reindex(columns=["low", "high"])
    threads = hv.Path([(places, member) for member in members.T], label="Members")
    colour = palette.line_colour("Members")
    layers = [drawing.styled(threads, color=colour, alpha=0.5, show_legend=True)]
    layers.append(drawing.band(places, edges["low"], edges["high"], palette.line_colour("Mean")))
    lines = table.drop(columns=edges.columns, errors="ignore").dropna(axis=1, how="all")
    layers += drawing.curves(dict(lines.items()))
    return graph(layers, title, "", "", **_dates(table))


def hazard_totals(table: pd.DataFrame, title: str) -> hv.Overlay:
    """`table` has a row for each date: Members, their low and high, Coarse, and maybe Truth."""
    places, colour = np.arange(len(table)), palette.line_colour("Members")
    lines = table.drop(columns=["low", "high"])
    tooltips = [(name, f"@{name}{{0,0}}") for name in table]
    summary = hv.Scatter(table.assign(x=places), "x", ["Members", *table.columns.drop("Members")])
    layers = [
        drawing.dots(summary, colour, hover_tooltips=tooltips, hover_mode="vline"),
        drawing.band(places, table["low"], table["high"], colour),
        *drawing.curves(dict(lines.items()), hover=False),
    ]
    top = 1.05 * table.max(axis=None) or 1.0
    return graph(layers, title, "", "", ylim=(0, top), yformatter="%d", **_dates(table))
