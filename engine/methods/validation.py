"""Scores without a truth: each station is predicted from the others.

Covariances are fitted once, to all stations, for the model and the baselines alike.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.kriging import neighbourhoods
from finefield.core.stations import Stations
from finefield.methods import METHODS
from finefield.variables import VARIABLES

MOST_SCORED = 500  # stations at one time, drawn at random
INTERVAL = 1.645  # standard deviations on each side that hold 90% of a Gaussian


def _groups(stations: Stations) -> Tensor:
    cells = stations.covariance.cells
    scored = np.sort(np.random.default_rng(0).permutation(len(stations))[:MOST_SCORED])
    return neighbourhoods(cells, stations.covariance.aspect, cells.new_tensor(scored))


def leave_one_out(stations: Stations) -> pd.DataFrame:
    """Each method's error at each reading that is no outlier, in the variable's units.

    The index is its cell on the whole grid. It is empty with fewer than two readings.
    """
    stations, config = stations.sound, stations.config
    has_coarse = stations.level is None
    if len(stations) < 2:
        return pd.DataFrame()
    groups, floor, errors = _groups(stations), VARIABLES[config.variable].plausible[0], {}
    for name, method in METHODS.items():
        applies = (config.has_background or not method.guided) and (method.alone or has_coarse)
        if method.left_out and applies:
            predicted = method.left_out(stations, groups).clamp(min=floor)
            errors[name] = (predicted - stations.values[groups[:, 0]]).cpu().numpy()
    cells = stations.sites.cells[:, groups[:, 0]].cpu().numpy()
    return pd.DataFrame(errors, pd.MultiIndex.from_arrays(cells, names=["row", "column"]))


def _summary(errors: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"rmse": (errors**2).mean() ** 0.5, "mae": errors.abs().mean()})
    return table.assign(bias=errors.mean(), coverage=np.nan, count=errors.count())


def posterior_scores(stations: Stations, strength: float) -> pd.Series:
    """A row of `scores` for the Gaussian posterior at any λ; at 0 that is the prior.

    The coverage is the share of readings in its 90% interval, in the model's own space.
    """
    stations = stations.sound
    groups, config = _groups(stations), stations.config
    mean, variance = stations.left_out(groups, strength)
    misses = (stations.modelled.values[groups[:, 0]] - mean).abs()
    coverage = float(torch.mean((misses <= INTERVAL * variance.sqrt()).float()))
    predicted = config.space.decode(mean).clamp(min=VARIABLES[config.variable].plausible[0])
    errors = pd.DataFrame((predicted - stations.values[groups[:, 0]]).cpu().numpy(), dtype=float)
    return _summary(errors).assign(coverage=coverage).iloc[0]


def scores(stations: Stations) -> pd.DataFrame:
    """A row for each method: the rmse, mae, bias, coverage and count of its leave-one-out errors.

    Only the model has an interval, so the baselines' coverage is missing.
    """
    table = _summary(leave_one_out(stations).astype(float))
    if models := [name for name in table.index if METHODS[name].is_ensemble]:
        table.loc[models, "coverage"] = posterior_scores(stations, 1.0)["coverage"]
    return table
