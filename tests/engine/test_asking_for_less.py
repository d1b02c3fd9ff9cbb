"""A run that keeps less, or shares work between dates, gives the numbers of a plain one."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield.core.case import Case
from finefield.data.inputs import Inputs
from finefield.runs.job import Job
from finefield.runs.memory import in_memory

POINTS = ["point_mean", "point_spread"]


@pytest.fixture
def given(coarse, terrain, stations):
    places = stations[["lon", "lat"]][:8].assign(elevation=np.linspace(2000, 3400, 8))
    return {"coarse": coarse, "terrain": terrain, "observations": stations[8:40], "points": places}


@pytest.mark.parametrize(
    "options", [{}, {"coarse": None}, {"coarse_error": 0}, {"method": "prior"}, {"tile": 64}]
)
def test_the_mean_or_the_points_alone_are_those_of_a_whole_run(model, given, options):
    whole = model.downscale(**given | options, members=1)
    with mock.patch.object(Case, "draw_background", side_effect=AssertionError("a member")):
        mean, points = (model.downscale(**given | options, only=n) for n in ("mean", "points"))
    for name in ("posterior_mean", "spread", *POINTS):
        np.testing.assert_allclose(mean[name], whole[name], atol=2e-3)
    for name in POINTS:
        assert points[name].notnull().all()
        np.testing.assert_allclose(points[name], whole[name], atol=5e-3)
    assert "member" not in {*mean.dims, *points.dims}
    assert not any({"lat", "lon"} & set(array.dims) for array in points.data_vars.values())


def test_a_method_without_a_closed_form_draws_members_and_drops_their_maps(model, given):
    options = given | {"method": "sda", "steps": 2}
    whole, mean = (model.downscale(**options, members=2, only=only) for only in (None, "mean"))
    assert "ensemble" not in mean
    for name in ("posterior_mean", "spread", "point_ensemble"):
        np.testing.assert_array_equal(mean[name], whole[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"only": "spread"}, "mean or points"), ({"only": "points", "points": None}, "needs places")],
)
def test_asking_for_what_cannot_be_is_refused(model, given, options, message):
    with pytest.raises(finefield.InputError, match=message):
        model.downscale(**given | options)


def test_dates_side_by_side_are_as_each_alone(model, coarse, terrain, stations, float32):
    days, terrain = pd.date_range("2020-06-01", periods=4), terrain[:48, :48]
    fields = [coarse.drop_vars("time") * (1 + step / 10) for step in range(4)]
    fields[2][:2, :2] = np.nan  # which changes the terrain's channels
    series = xr.concat(fields, "time").assign_coords(time=days).assign_attrs(coarse.attrs)
    table = pd.concat(stations.assign(time=day) for day in days)
    settings, threads = finefield.Settings(members=1, statistic="mean"), torch.get_num_threads()
    alone = [
        model.run(Inputs.of(series[[step]], terrain), settings, table[table["time"] == day])
        for step, day in enumerate(days)
    ]
    torch.set_num_threads(2)
    try:
        shares: list[float] = []
        whole = in_memory(Job(model, Inputs.of(series, terrain), settings), table, shares.append)
    finally:
        torch.set_num_threads(threads)
    assert shares == sorted(shares)
    for name in ("ensemble", "posterior_mean", "spread"):
        np.testing.assert_allclose(
            whole[name], xr.concat([r[name] for r in alone], "time"), atol=2e-3
        )
