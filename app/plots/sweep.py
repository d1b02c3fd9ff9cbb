"""Scores over two settings: as curves, and as a map of regimes."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from finefield.app.plots import drawing, palette
from finefield.app.plots.drawing import graph, styled
from finefield.experiments.sweep import AXES, Sweep

# Light enough for black text, and distinct under any colour vision.
REGIMES = {
    "too weak": "#c6dbef",
    "best": "#5fc3a0",
    "overfitted": "#f5c26b",
    "diverged": "#d9707c",
    "worse": "#e4dcf0",
    "unfinished": "#dddddd",
}
EXACT_SCORES = {"mean_error": "Error of the mean", "spread_ratio": "Spread"}
HEADROOM = 2  # an axis ends at most this many times above the worst score that did not diverge


def name_of(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def basis_of(sweep: Sweep, cases: int, members: int) -> str:
    """What each of a sweep's scores rests on."""
    parts = [counted(cases, "case"), counted(len(set(sweep.seeds)), "seed")]
    if "members" not in sweep.axes:
        parts.append(counted(members, "member"))
    return ", ".join(parts) + "."


def score_range(rows: pd.DataFrame) -> tuple[float, float]:
    """The ends of an axis for rows with `score`, `diverged`, and maybe `low` and `high`."""
    stable = rows["score"][rows["diverged"] == 0]
    scores = rows.filter(["score", "low", "high"]).clip(upper=HEADROOM * stable.max())
    return scores[scores > 0].min(axis=None), scores.max(axis=None)


def score_curves(
    tables: dict[str, pd.DataFrame],
    title: str,
    xlabel: str,
    ylabel: str,
    limits: tuple[float, float] | None = None,
    guide: float | None = None,
) -> hv.Overlay:
    """Scores on a logarithmic axis. A cross marks divergence, at the top if it lies beyond it.

    Each table is as `score_range` takes it. All have one index: positive numbers, which get a
    logarithmic axis too, or names. `guide` is the height of a line of reference.
    """
    rows = pd.concat(tables.values())
    limits = limits or score_range(rows)
    if pd.api.types.is_numeric_dtype(rows.index):
        axes, places = drawing.log_axis("x", rows.index), pd.Series(*[rows.index.unique()] * 2)
    else:
        names = list(rows.index.unique())
        axes, places = drawing.named_places(names, len(names)), pd.Series(range(len(names)), names)
    layers = []
    if guide is not None:
        layers.append(drawing.line(axes["xlim"], (guide, guide), palette.GUIDE))
    layers += drawing.curves({n: own["score"].clip(upper=limits[1]) for n, own in tables.items()})
    for label, table in tables.items():
        if "low" in table and table["low"].notna().any():
            x, colour = places.loc[table.index], palette.line_colour(label)
            low, high = (table[edge].clip(upper=limits[1]) for edge in ("low", "high"))
            layers.append(drawing.band(x, low, high, colour))
    if len(failed := rows["score"][rows["diverged"] > 0]):
        heights = failed.fillna(np.inf).clip(upper=limits[1])
        crosses = hv.Scatter((places.loc[failed.index].to_numpy(), heights), label="diverged")
        bokeh, matplotlib = {"marker": "x", "size": 11, "line_width": 2}, {"marker": "X", "s": 55}
        layers.append(styled(crosses, bokeh, matplotlib, color=palette.DIVERGED))
    axes |= drawing.log_axis("y", limits if guide is None else (*limits, guide))
    return graph(layers, title, xlabel, ylabel, legend_columns=3, **axes)


def by_method(rows: pd.DataFrame, along: str, values: Sequence[Any]) -> dict[str, pd.DataFrame]:
    """Tables for `score_curves`, along a column that takes these values."""
    is_logarithmic = all(not isinstance(value, str) and value > 0 for value in values)
    index = list(values) if is_logarithmic else [name_of(value) for value in values]
    return {
        str(method): own.set_index(along).reindex(values).set_axis(index)
        for method, own in rows.groupby("method", sort=False)
    }


def regime_map(rows: pd.DataFrame, title: str, sweep: Sweep) -> hv.Overlay:
    """One method's rows of `Sweep.classify`. x and y count the values of the two axes.

    The lowest score of each finished row is outlined.
    """
    across, up = map(sweep.values, sweep.names)
    marks = np.where(rows["worse_than_prior"] > 0, "!", "")
    scores = rows["score"].where(rows["finished"])
    texts = scores.map("{:.2f}".format, na_action="ignore").fillna("").astype(str) + marks
    cells = pd.DataFrame(
        {
            "x": rows["x"].map(across.index),
            "y": rows["y"].map(up.index),
            "text": texts.mask(rows["diverged"] > 0, "✕"),
            "regime": rows["regime"],
        }
    )

    def boxes(table: pd.DataFrame, half: float, label: str = "") -> hv.Rectangles:
        x, y = table["x"], table["y"]
        edges = table.assign(x0=x - half, y0=y - half, x1=x + half, y1=y + half)
        return hv.Rectangles(edges, vdims=list(table), label=label)

    hover = {"hover_tooltips": [("score", "@text"), ("regime", "@regime")]}
    layers = [
        styled(
            boxes(own, 0.5, regime),
            {"color": colour, "line_color": "white"} | hover,
            {"facecolor": colour, "edgecolor": "white"},
            show_legend=True,
        )
        for regime, colour in REGIMES.items()
        if len(own := cells[cells["regime"] == regime])
    ]
    layers += [
        styled(
            boxes(cells[rows["best"]], 0.46),
            {"fill_alpha": 0, "line_color": "black", "line_width": 1.5},
            {"facecolor": "none", "edgecolor": "black", "linewidth": 1.2},
        ),
        styled(
            hv.Labels(cells, ["x", "y"], "text"),
            {"text_color": "black", "text_font_size": "11px"},
            {"color": "black", "size": 7},
        ),
    ]
    return graph(
        layers,
        title,
        AXES[sweep.names[0]].label,
        AXES[sweep.names[1]].label,
        show_grid=False,
        yticks=list(enumerate(map(name_of, up))),
        ylim=(-0.5, len(up) - 0.5),
        **drawing.named_places([name_of(value) for value in across], len(across)),
    )


def exact_curves(table: pd.DataFrame, score: str, members: int) -> hv.Overlay:
    """One of `EXACT_SCORES` against the density, with a line at that of a perfect sampler."""
    rows = table.assign(score=table[score])
    lines = by_method(rows, "density", sorted(rows["density"].unique()))
    perfect = members**-0.5 if score == "mean_error" else 1.0
    labels = EXACT_SCORES[score], AXES["density"].label, "Over the exact posterior's spread"
    return score_curves(lines, *labels, guide=perfect)
