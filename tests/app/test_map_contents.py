"""What maps and downloads hold and are called, without a browser."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from finefield.app.dashboard.limits import check_work
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import sample_source
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.export import EXPORTS, file_name, snippet
from finefield.app.plots import atlas
from finefield.app.plots.geography import Chart
from finefield.app.plots.layers import Display, Picture, on_common_limits, picture, widened
from finefield.app.plots.naming import mean_name, quantity_name
from finefield.data.grids import Geographic
from finefield.data.stored import open_result
from finefield.downscaler import asset
from finefield.errors import InputError
from finefield.settings import Cells, Settings
from finefield.variables import PRECIPITATION, TEMPERATURE

CORNWALL = Chart.of(Geographic(np.arange(49.9, 51, 0.01), np.arange(-5.9, -4, 0.01)))
quickly = settings(max_examples=40, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def rain():
    return Service(sample_source("precipitation"), Runner())


def puget(source, **choices):
    state = State(source)
    state.param.update(region="Puget Sound", members=2, **choices)
    return state


def test_coasts_pass_within_half_a_kilometre_of_known_headlands():
    x, y = CORNWALL.outlines(CORNWALL.extent(CORNWALL.whole)).values()
    for lon, lat in [(-5.7167, 50.0686), (-5.2064, 49.9589)]:  # Land's End, and Lizard Point
        assert np.nanmin(np.hypot((x - lon) * 71.5, (y - lat) * 111.2)) < 0.5
    fewer = CORNWALL.outlines(CORNWALL.extent(CORNWALL.whole), pixels=30)
    assert len(fewer["x"]) < len(x) / 2


@pytest.mark.parametrize(
    ("text", "label"),
    [("truro", "Truro, GB"), ("St. Ives", "St Ives, GB"), ("PENZ", "Penzance, GB")],
)
def test_a_town_is_found_however_it_is_typed(text, label):
    assert atlas.named(CORNWALL.towns, text)["label"].iloc[0] == label


@pytest.mark.parametrize("text", ["London", "", ".*", "東京"])
def test_no_town_is_found_off_the_grid_or_by_a_pattern(text):
    assert atlas.named(CORNWALL.towns, text).empty


def test_towns_are_placed_on_a_projected_grid(rain):
    chart = rain.source.chart
    town = atlas.named(chart.towns, "Wilmington").iloc[0]
    cell = chart.cell_at(town["x"], town["y"])
    assert chart.lonlat(cell) == pytest.approx((-77.946, 34.236), abs=0.04)


@quickly
@given(st.floats(-5.8, -4.5), st.floats(0.2, 1.5), st.integers(260, 1500))
def test_labels_stay_in_the_frame_and_never_touch(left, side, pixels):
    found = atlas.labelled(CORNWALL.towns, (left, 50, left + side, 50 + side), (pixels, pixels))
    x, y = (np.array(found["x"]) - left) / side * pixels, np.array(found["y"]) / side * pixels
    far = x + np.sign(found["offset"]) * np.array([7 * len(name) for name in found["name"]])
    starts, ends = np.minimum(x, far), np.maximum(x, far)
    assert (starts >= 0).all() and (ends <= pixels).all()
    touching = (starts < ends[:, None]) & (ends > starts[:, None]) & (abs(y - y[:, None]) < 16)
    assert touching.sum() == len(x)  # each touches itself


@pytest.mark.parametrize(
    ("variable", "step", "statistic", "name"),
    [
        (TEMPERATURE, "D", "maximum", "Daily maximum temperature"),
        (TEMPERATURE, "h", "point", "Temperature"),
        (TEMPERATURE, "MS", "minimum", "Minimum temperature for a month"),
        (PRECIPITATION, "h", "sum", "Hourly precipitation"),
        (PRECIPITATION, "6h", "sum", "Precipitation for 6 h"),
    ],
)
def test_a_quantity_is_named_by_its_statistic_and_period(variable, step, statistic, name):
    stamps = {"time": pd.date_range("2020-01-01", periods=4, freq=step)}
    series = xr.DataArray(np.zeros(4), stamps, attrs={"cell_methods": f"time: {statistic}"})
    assert quantity_name(series, variable) == name


@pytest.mark.parametrize(
    ("choices", "name"),
    [
        ({"method": "kalman"}, "Posterior mean"),
        ({"method": "kalman", "guidance": 0.0}, "Prior mean"),
        ({"method": "kalman", "density": 0.0}, "Prior mean"),
        ({"method": "bilinear"}, "Interpolated coarse field"),
        ({"method": "nearest"}, "Estimate by nearest"),
    ],
)
def test_only_a_posterior_is_called_one_on_the_page_and_in_a_result(service, choices, name):
    state = puget(service.source, **choices)
    outcome = service.outcome(state.request, Ticket())
    assert picture("mean", outcome, state.display, state.method).title == name
    assert mean_name(service.dataset(state.request)) == name


@pytest.mark.parametrize("members", [1, 2])
def test_the_chance_is_that_of_the_mapped_mean_and_spread(service, members):
    state = puget(service.source, threshold=18)
    state.members = members
    outcome = service.outcome(state.request, Ticket())
    mean, spread, chance = (
        picture(key, outcome, state.display).values for key in ("mean", "spread", "exceedance")
    )
    np.testing.assert_allclose(chance, 100 * norm.sf(18, mean, spread), atol=0.05)


@quickly
@given(st.floats(-40, 40), st.floats(0.01, 30), st.booleans())
def test_no_map_lies_far_outside_its_limits_and_a_fitting_one_keeps_them(middle, width, centred):
    values = middle + width * np.linspace(-1, 1, 1001)
    low, high = widened((-5, 5), values, centred=centred)
    slack = (high - low) / 4 + width / 50
    assert low - slack <= values.min() and values.max() <= high + slack
    assert not centred or low == -high
    if abs(middle) + width <= 5:
        assert (low, high) == (-5, 5)


def test_maps_seen_together_share_their_scale():
    kinds = ("spread", (0, 1)), ("spread", (0, 4)), ("chance", (0, 100))
    found = on_common_limits([Picture("", None, *kind) for kind in kinds])
    assert [each.automatic for each in found] == [(0, 4), (0, 4), (0, 100)]


def test_limits_in_kelvin_do_not_reach_a_difference_of_chances():
    display = Display(TEMPERATURE, limits={"contrast": (-2, 2)})
    highs = {}
    for scale in ("field", "chance"):
        a, b = (Picture("", np.full((2, 2), value), scale, (0, 100)) for value in (70.0, 30.0))
        highs[scale] = a.minus(b).colouring(display)[2:]
    assert highs == {"field": (2, "K"), "chance": (40, "%")}


def test_rain_has_an_unsaturated_spread_and_a_median(rain, source):
    state = State(rain.source)
    state.members = 3
    outcome = rain.outcome(state.request, Ticket())
    spread, median = (picture(key, outcome, state.display) for key in ("spread", "median"))
    assert np.mean(spread.values > 1.25 * spread.automatic[1]) < 0.01
    np.testing.assert_array_equal(median.values, np.sort(outcome.estimate.members, axis=0)[1])
    assert "median" in state.param.layer.objects
    assert "median" not in State(source).param.layer.objects


def test_a_region_of_cells_is_filled_and_its_snippet_gives_the_same(rain):
    state = State(rain.source)
    state.param.update(region="Drawn box", box=Cells((30, 60), (10, 50)), method="nearest")
    result = rain.dataset(state.request)
    assert result["posterior_mean"].shape == (30, 40)
    assert result["posterior_mean"].notnull().all()
    exec(snippet(rain.source, state.request), names := {})
    xr.testing.assert_equal(names["result"], result)
    with pytest.raises(InputError, match="is empty"):
        rain.source.grid.cells_in(Cells((900, 950), (10, 50)))


def test_a_download_holds_a_period_under_a_telling_name_and_no_folder(service, tmp_path):
    state = puget(service.source, day=1, span=2, whole_period=True, method="kalman")
    name = file_name("ensemble.nc", state.request, state)
    place_and_dates = "puget-sound_2011-09-30-to-2011-10-01"
    assert name == f"daily-maximum-temperature_{place_and_dates}_kalman_ensemble.nc"
    contents = EXPORTS["ensemble.nc"].write(service, state.request, state)
    (tmp_path / name).write_bytes(contents)
    series = open_result(tmp_path / name)
    assert series["ensemble"].dims == ("member", "time", "lat", "lon")
    for day in range(2):
        own = service.dataset(state.request.on(day))["ensemble"]
        np.testing.assert_array_equal(series["ensemble"].sel(time=own["time"].values), own)
    raster = EXPORTS["ensemble.tif"].write(service, state.request, state)
    assert xr.open_dataarray(io.BytesIO(raster), engine="rasterio").sizes["band"] == 8
    folder = str(asset("")).encode()
    assert folder not in contents + raster and b"temperature-sample.nc" in contents


def test_a_faint_spread_gets_a_narrower_scale():
    state = puget(sample_source())
    outcome = Service(state.source, Runner()).outcome(state.request, Ticket())
    faint = replace(outcome.estimate, deviation=outcome.estimate.deviation / 20)
    usual, narrow = (
        picture("spread", shown, state.display).automatic[1]
        for shown in (outcome, replace(outcome, estimate=faint))
    )
    assert narrow <= usual / 4


@pytest.mark.parametrize(("method", "cells"), [("kalman-flow", 300_000), ("sda", 60_000)])
def test_more_steps_count_against_a_visitors_limit(method, cells):
    check_work(cells, Settings(method, members=32))
    with pytest.raises(InputError, match="in 64 steps"):
        check_work(cells, Settings(method, members=32, steps=64))
