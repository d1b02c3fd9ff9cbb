"""Comparing methods across cases, with bootstrap intervals."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

RESAMPLES = 4000
VARIANT = ["density", "method", "guidance"]


def bootstrap_interval(values: ArrayLike) -> tuple[float, float]:
    """The 95% percentile interval of the mean."""
    sample = np.asarray(values, float)
    means = np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def ratio_interval(ours: ArrayLike, theirs: ArrayLike) -> tuple[float, float]:
    """The 95% percentile interval of the ratio of two paired sums; missing for a single pair."""
    pairs = np.column_stack([ours, theirs]).astype(float)
    if len(pairs) < 2:
        return np.nan, np.nan
    rng = np.random.default_rng(0)
    sums = np.array([rng.choice(pairs, len(pairs)).sum(axis=0) for _ in range(RESAMPLES)])
    with np.errstate(divide="ignore", invalid="ignore"):  # dry days may have no error at all
        low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
    return float(low), float(high)


def method_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's method, or "method, model" if several models ran that method."""
    several = table.groupby("method")["model"].transform("nunique") > 1
    return table["method"].mask(several, table["method"] + ", " + table["model"])


def by_case(table: pd.DataFrame, score: str) -> pd.DataFrame:
    """A row per case and a column per variant. Mask seeds share a truth, so they are averaged."""
    return table.pivot_table(score, ["series", "date", "region"], VARIANT, sort=False)


def macro_scores(table: pd.DataFrame, by: list[str] = VARIANT) -> pd.DataFrame:
    """Scores averaged over cases. Spread / skill is the ratio of their root mean squares."""
    groups = table.assign(spread=table["spread"] ** 2, skill=table["skill"] ** 2).groupby(
        by, sort=False
    )
    means = groups.mean(numeric_only=True)
    means["spread_skill"] = np.sqrt(means.pop("spread") / means.pop("skill"))
    counts = {name: groups[name].sum() for name in table.filter(["diverged", "worse_than_prior"])}
    return means.assign(**counts, runs=groups.size())


def paired(table: pd.DataFrame, reference: str, score: str = "rmse") -> pd.DataFrame:
    """Each variant against the method `reference` at the same density, case by case."""
    cases, rows = by_case(table, score), []
    for density, method, guidance in cases.columns:
        if method != reference:
            ours = cases[density, method, guidance]
            theirs = cases.xs((density, reference), axis=1, level=[0, 1]).iloc[:, 0]
            gain = theirs - ours
            figures = ours.mean() / theirs.mean(), (gain > 0).sum(), len(gain), gain.mean()
            rows.append((density, method, guidance, *figures, *bootstrap_interval(gain)))
    columns = [*VARIANT, "ratio", "wins", "cases", "gain", "gain_low", "gain_high"]
    return pd.DataFrame(rows, columns=columns).set_index(VARIANT)
