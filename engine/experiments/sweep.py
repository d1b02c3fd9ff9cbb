"""Scores over any two settings, and the regime in which each pair of values leaves a method."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finefield.diagnostics.comparison import bootstrap_interval
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.study import Run
from finefield.settings import SCHEDULES

METHODS = ("sda", "kalman-sda")
BASELINES = ("prior", "drift-kriging", "nearest")
SCORES = {
    "crps": "Fair CRPS",
    "fair_rmse": "RMSE, less sampling noise",
    "rmse": "RMSE, with sampling noise",
    "misfit": "RMSE at stations",
}
NEAR_BEST = 1.02  # a score over its row's lowest, up to which it counts as the best
CASE = ["series", "date", "region"]


class Axis(NamedTuple):
    label: str
    values: tuple[Any, ...]  # the usual ones, all of one type
    pull: int = 0  # 1 if a larger value pulls harder toward the stations, and -1 if less hard

    def read(self, value: Any) -> Any:
        """A value as the type of the usual ones, so that 1 and "1.0" name the same run."""
        kind = type(self.values[0])
        if kind is str or (value == "auto" and self is AXES["guidance"]):
            return value
        try:
            number = float(value)
        except TypeError, ValueError:
            raise InputError(f"{self.label} takes numbers, not {value!r}.") from None
        return int(number) if kind is int and number.is_integer() else number


AXES = {
    "guidance": Axis("Guidance strength λ", (0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 20.0, 50.0), 1),
    "density": Axis("Observed cells (%)", (0.01, 0.1, 0.5, 1.0, 5.0, 10.0)),
    "noise": Axis("Observation noise", (0.0, 0.25, 0.5, 1.0, 2.0)),
    "obs_error": Axis("Assumed error", (0.1, 0.25, 0.5, 1.0, 2.0), -1),
    "gamma": Axis("γ", (0.0, 0.001, 0.01, 0.1, 1.0), -1),
    "steps": Axis("Steps", (4, 8, 16, 32, 64)),
    "members": Axis("Members", (2, 4, 8, 16)),
    "layout": Axis("Layout", tuple(LAYOUTS)),
    "churn": Axis("Churn", (0.0, 2.0, 10.0, 40.0)),
    "sigma_max": Axis("First noise level", (1.0, 5.0, 20.0, 80.0)),
    "sigma_min": Axis("Last noise level", (0.002, 0.02, 0.1, 0.5)),
    "schedule": Axis("Schedule of λ", SCHEDULES),
}


class Cell(NamedTuple):
    method: str
    x: Any
    y: Any
    seed: int


@dataclass(frozen=True)
class Sweep:
    """`axes` maps two names in `AXES` to their values, or to () for the usual ones.

    `fixed` gives other names in `AXES` one value each. Otherwise the density is 1%, λ is
    automatic, and the rest is as the study's protocol or the method has it. A seed draws both the
    stations and the members.
    """

    axes: Mapping[str, Sequence[Any]] = field(
        default_factory=lambda: {"guidance": (), "density": ()}
    )
    methods: Sequence[str] = (*METHODS, *BASELINES)
    seeds: Sequence[int] = (0,)
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := {*self.axes, *self.fixed} - AXES.keys():
            raise InputError(f"{min(unknown)!r} cannot be swept. Choose {', '.join(AXES)}.")
        if len(self.axes) != 2:
            raise InputError("A sweep has two axes, which must differ.")

    @property
    def names(self) -> tuple[str, str]:
        x, y = self.axes
        return x, y

    def values(self, name: str) -> list[Any]:
        """Without repeats, and in rising order if they are numbers."""
        axis = AXES[name]
        values = list(dict.fromkeys(map(axis.read, list(self.axes[name]) or axis.values)))
        return values if any(isinstance(value, str) for value in values) else sorted(values)

    def cells(self) -> Iterator[tuple[Cell, dict[str, Any]]]:
        """Each with its settings, one row after another."""
        fixed = {name: AXES[name].read(value) for name, value in self.fixed.items()}
        across, up = self.names
        product = itertools.product(self.values(up), self.seeds, self.methods, self.values(across))
        for y, seed, method, x in product:
            yield Cell(method, x, y, seed), fixed | {across: x, up: y}

    def _runs(self) -> dict[Cell, Run]:
        return {cell: Run.of(cell.method, cell.seed, **own) for cell, own in self.cells()}

    @property
    def runs(self) -> list[Run]:
        """For `Study.run`. Cells share a run if their method ignores how they differ."""
        return list(dict.fromkeys(self._runs().values()))

    def regimes(self, table: pd.DataFrame, score: str = "crps") -> pd.DataFrame:
        """`classify`, for what `Study.run` gave."""
        if score not in table:
            raise InputError(f"This study is older than the score {score}. Choose another.")
        cells = pd.DataFrame([{"x": c.x, "y": c.y, "run": r} for c, r in self._runs().items()])
        return self.classify(cells.merge(table, on="run"), score)

    def classify(self, runs: pd.DataFrame, score: str) -> pd.DataFrame:
        """A row for each method, x and y, from those of its runs.

        It has the mean `score`, its 95% interval from `low` to `high`, how many runs `diverged` or
        were `worse_than_prior`, the `regime`, and whether it is the `best` of its row. A run that
        is still to come has no value for `diverged`; its row then has no regimes by score.
        """
        flags = ["diverged", "worse_than_prior"]
        runs = runs.reindex(columns=["method", "x", "y", *CASE, score, *flags])
        groups = runs.groupby(["method", "x", "y"], sort=False)
        table = pd.DataFrame([_pooled(own, score) for _, own in groups], groups.size().index)
        table = table.join(groups[flags].sum()).reset_index()
        across, up = (AXES[name].pull for name in self.names)
        along, row, pull = ("y", "x", up) if up and not across else ("x", "y", across)
        rows = table.groupby(["method", row], sort=False)
        return pd.concat(_with_regimes(own, along, pull) for _, own in rows).sort_index()


def _pooled(runs: pd.DataFrame, score: str) -> dict[str, Any]:
    """Seeds share a case's truth, so they are resampled only if there is one case."""
    cases = runs.groupby(CASE, dropna=False)[score].mean()
    scores = (cases if len(cases) > 1 else runs[score]).dropna()
    low, high = bootstrap_interval(scores) if len(scores) > 1 else (np.nan, np.nan)
    finished = runs["diverged"].notna().all()
    return {"score": scores.mean(), "low": low, "high": high, "finished": finished}


def _with_regimes(row: pd.DataFrame, along: str, pull: int) -> pd.DataFrame:
    diverged, harmed = row["diverged"] > 0, row["worse_than_prior"] > 0
    scores = row["score"][~diverged & ~harmed].dropna()
    regime, best = pd.Series("unfinished", row.index), None
    if row["finished"].all() and len(scores):
        best = scores.idxmin()
        strength = pull * pd.to_numeric(row[along], errors="coerce")
        regime = pd.Series("worse", row.index).case_when(
            [
                (row["score"] <= NEAR_BEST * scores[best], "best"),
                (strength < strength[best], "too weak"),
                (strength > strength[best], "overfitted"),
            ]
        )
    regime = regime.mask(harmed, "overfitted").mask(diverged, "diverged")
    return row.assign(regime=regime, best=row.index == best)
