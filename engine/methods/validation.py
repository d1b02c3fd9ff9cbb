"""Scores without a truth: each station is predicted from the others.

Covariances are fitted once, to all stations, for the model and the baselines alike.
"""

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree

from finefield.core.problem import Problem
from finefield.methods import METHODS
from finefield.methods.baselines import station_places

NEIGHBOURS = 32
MOST_SCORED = 500  # stations at one time, drawn at random


def leave_one_out(problem: Problem) -> pd.DataFrame:
    """Each method's error at each station, in the variable's units, indexed by cell of the maps.

    It is empty with fewer than two stations.
    """
    case, seen = problem.case, problem.observations
    if len(seen) < 2:
        return pd.DataFrame()
    places = station_places(problem)
    scored = np.sort(np.random.default_rng(0).permutation(len(seen))[:MOST_SCORED])
    _, nearest = KDTree(places).query(places[scored], min(NEIGHBOURS + 1, len(seen)))
    groups, errors = torch.as_tensor(nearest, device=case.device), {}
    for name, method in METHODS.items():
        if method.left_out and (case.model.config.has_background or not method.guided):
            predicted = method.left_out(problem, groups).clamp(min=case.model.variable.plausible[0])
            errors[name] = (predicted - seen.values[scored]).cpu().numpy()
    cells = seen.cells[scored].cpu().numpy().T
    return pd.DataFrame(errors, pd.MultiIndex.from_arrays(cells, names=["row", "column"]))


def scores(problem: Problem) -> pd.DataFrame:
    """A row for each method, with the rmse, mae, bias and count of its leave-one-out errors."""
    errors = leave_one_out(problem).astype(float)
    rmse, mae = (errors**2).mean() ** 0.5, errors.abs().mean()
    return pd.DataFrame({"rmse": rmse, "mae": mae, "bias": errors.mean(), "count": errors.count()})
