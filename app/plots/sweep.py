"""Scores over the guidance strength λ and the density of stations."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import pandas as pd

from finefield.app.plots import drawing, palette
from finefield.app.plots.drawing import graph, styled

STRENGTH, DENSITY = "Guidance strength λ", "Observed cells (%)"


def score_curves(
    tables: dict[str, pd.DataFrame], title: str, xlabel: str, ylabel: str
) -> hv.Overlay:
    """Scores on logarithmic axes. A cross marks divergence.

    Each table is indexed by x, and has `score`, `diverged`, and maybe a band from `low` to
    `high`. The axis ends at three times the worst stable score, where higher crosses are drawn.
    """
    rows = pd.concat(tables.values())
    stable = rows["score"][rows["diverged"] == 0]
    scores = rows.filter(["score", "low", "high"]).clip(upper=3 * stable.max())
    layers = drawing.curves({label: table["score"] for label, table in tables.items()})
    for label, table in tables.items():
        if "low" in table:
            colour = palette.line_colour(label)
            layers.append(drawing.band(table.index, table["low"], table["high"], colour))
    if len(failed := rows["score"][rows["diverged"] > 0]):
        heights = failed.fillna(np.inf).clip(upper=scores.max(axis=None))
        crosses = hv.Scatter((failed.index, heights), label="diverged")
        bokeh, matplotlib = {"marker": "x", "size": 11, "line_width": 2}, {"marker": "X", "s": 55}
        layers.append(styled(crosses, bokeh, matplotlib, color=palette.DIVERGED))
    axes = drawing.log_axis("x", rows.index) | drawing.log_axis("y", scores)
    return graph(layers, title, xlabel, ylabel, legend_columns=3, **axes)


def heat_map(
    rows: pd.DataFrame,
    title: str,
    strengths: Sequence[float],
    densities: Sequence[float],
    limits: tuple[float, float],
) -> hv.Overlay:
    """One method's `rows`, which have guidance, density, score, diverged and best.

    x and y count the strengths and the densities. The best cell of each density is outlined.
    """
    score = rows["score"].mask(rows["diverged"])
    shade = np.log(score.clip(*limits) / limits[0]) / np.log(limits[1] / limits[0])
    cells = pd.DataFrame(
        {
            "x": [strengths.index(strength) for strength in rows["guidance"]],
            "y": [densities.index(density) for density in rows["density"]],
            "text": ["✕" if np.isnan(value) else f"{value:.2f}" for value in score],
            "fill": [
                palette.MISSING if np.isnan(s) else palette.MAGNITUDE[int(255 * s)] for s in shade
            ],
            "ink": np.select([shade < 0.5, shade >= 0.5], ["white", "black"], palette.DIVERGED),
        }
    )

    def boxes(table: pd.DataFrame, half: float) -> hv.Rectangles:
        x, y = table["x"], table["y"]
        edges = table.assign(x0=x - half, y0=y - half, x1=x + half, y1=y + half)
        return hv.Rectangles(edges, vdims=list(table))

    filled = {"color": "fill", "line_color": "white", "hover_tooltips": [("score", "@text")]}
    layers = [
        styled(boxes(cells, 0.5), filled, {"facecolor": "fill", "edgecolor": "white"}),
        styled(
            boxes(cells[rows["best"].to_numpy()], 0.46),
            {"fill_alpha": 0, "line_color": palette.CHOSEN, "line_width": 2.5},
            {"facecolor": "none", "edgecolor": palette.CHOSEN, "linewidth": 2},
        ),
        styled(
            hv.Labels(cells, ["x", "y"], ["text", "ink"]),
            {"text_color": "ink", "text_font_size": "11px"},
            {"color": "ink", "size": 7},
        ),
    ]
    return graph(
        layers,
        title,
        STRENGTH,
        DENSITY,
        show_grid=False,
        show_legend=False,
        yticks=[(row, f"{density:g}") for row, density in enumerate(densities)],
        ylim=(-0.5, len(densities) - 0.5),
        **drawing.named_places([f"{strength:g}" for strength in strengths], len(strengths)),
    )
