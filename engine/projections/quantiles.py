"""Bias adjustment of one calendar month's values, by xsdba. Arrays are (time, cell).

Days get quantile delta mapping (Cannon et al. 2015, doi:10.1175/JCLI-D-14-00754.1): a value is
corrected by the bias at the quantile that it has among the years around it, so the model's change
in every quantile is kept. Months and years are too few for quantiles, and get the mean's bias.
"""

import warnings

import numpy as np
import xarray as xr

from finefield.extras import impact_library

QUANTILES = 20
RANKED_YEARS = 10  # enough days for their ranks, and too few years for a trend to decide them
TRACE = 0.05  # mm. As in the paper, less than this is dry, and stands in for zero in ratios.
LARGEST_RATIO = 10.0  # a model that is dry where the reference rains would give any ratio


def spells_of_years(years: np.ndarray, is_reference: np.ndarray) -> list[np.ndarray]:
    """The steps that are ranked together. A gap ends a spell, as do the reference's years."""
    distinct, first = np.unique(years, return_index=True)
    breaks = (np.diff(distinct) > 1) | np.diff(is_reference[first])
    spells = []
    for run in np.split(distinct, np.flatnonzero(breaks) + 1):
        for part in np.array_split(run, max(1, round(len(run) / RANKED_YEARS))):
            spells.append(np.flatnonzero(np.isin(years, part)))
    return spells


def _stacked(samples: list[np.ndarray]) -> xr.DataArray:
    """(sample, time, cell), padded with missing values, as xsdba wants one axis of times."""
    length = max(map(len, samples))
    values = np.full((len(samples), length, samples[0].shape[1]), np.nan, np.float32)
    for row, sample in zip(values, samples, strict=True):
        row[: len(sample)] = sample
    days = xr.date_range("2000", periods=length, use_cftime=False)
    return xr.DataArray(values, {"time": days}, ("sample", "time", "cell"), attrs={"units": "1"})


def _with_traces(values: np.ndarray) -> np.ndarray:
    traces = np.random.default_rng(0).uniform(TRACE / 2, TRACE, (len(values), 1))
    return np.where(values < TRACE, traces, values)


def adjusted_month(
    model: np.ndarray,
    past: np.ndarray,
    reference: np.ndarray,
    spells: list[np.ndarray],
    *,
    is_daily: bool,
    is_amount: bool,
) -> np.ndarray:
    """`model`, corrected by how its `past` differs from the `reference`."""
    xsdba, kind = impact_library("xsdba"), "*" if is_amount else "+"
    if is_amount:
        model, past, reference = map(_with_traces, (model, past, reference))
    training, samples = _stacked([reference, past]), _stacked([model[steps] for steps in spells])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of missing cells
        if is_daily:
            trained = xsdba.QuantileDeltaMapping.train(*training, nquantiles=QUANTILES, kind=kind)
        else:
            trained = xsdba.Scaling.train(*training, kind=kind)
        if is_amount:
            trained.ds["af"] = trained.ds["af"].clip(max=LARGEST_RATIO)
        found = trained.adjust(samples, interp="linear" if is_daily else "nearest")
    adjusted = np.empty(model.shape, np.float32)
    for steps, values in zip(spells, found.transpose(*samples.dims).values, strict=True):
        adjusted[steps] = values[: len(steps)]
    return np.where(adjusted < TRACE, 0, adjusted) if is_amount else adjusted
