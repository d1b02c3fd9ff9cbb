import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield.core.regrid import CoarseMap
from finefield.core.space import TRANSFORMS, Space
from finefield.core.synthetic import add_coarse_error, smooth_error
from finefield.downscaler import asset
from finefield.methods import METHODS
from finefield.methods.base import BATCH_CELLS
from finefield.variables import PRECIPITATION

MM = {"units": "mm"}


@pytest.fixture(scope="module")
def rain():
    return finefield.load_model("precipitation")


@pytest.fixture
def ground(terrain):
    return terrain[:32, :48]


def coarse_of(ground, west, east=None):
    """Blocks of 4 x 4 cells, with one amount in the western third and another in the rest."""
    coarse = ground.coarsen(lat=4, lon=4).mean()
    amounts = np.where(np.arange(coarse.shape[1]) < 4, west, west if east is None else east)
    return (
        coarse.copy(data=np.broadcast_to(amounts, coarse.shape).astype(float))
        .drop_attrs(deep=False)
        .assign_attrs(MM)
    )


def gauges(ground, value, columns):
    cells = ground[4::8, columns].to_dataframe("height").reset_index()
    return pd.DataFrame({"lon": cells["lon"], "lat": cells["lat"], "value": value})


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_rain_comes_back_from_the_transform_unchanged_and_never_negative(transform):
    space, amounts = Space(transform, True, True), torch.tensor([[0, 0.1, 50, torch.nan]])
    back = space.decode(space.encode(amounts))
    torch.testing.assert_close(back, amounts, equal_nan=True, atol=0, rtol=1e-6)
    assert space.encode(amounts)[0, 0] < 0
    assert space.decode(torch.tensor([-5.0, -1e-3])).tolist() == [0, 0]


@given(st.floats(2, 12), st.floats(2, 12), st.floats(-3, 3), st.integers(0, 100))
def test_any_member_is_scaled_to_any_coarse_rain(factor_y, factor_x, wetness, seed):
    torch.manual_seed(seed)
    grid = CoarseMap.of_blocks((30, 41), (factor_y, factor_x))
    member = (torch.randn(30, 41) + wetness).where(torch.rand(30, 41) > 0.2, torch.nan)
    coarse = torch.randn(grid.shape).relu() ** 4 + 0 * grid.block_mean(member)
    field = Space("sqrt", True, True).conserving(grid, member, coarse)
    torch.testing.assert_close(grid.block_mean(field), coarse, equal_nan=True, atol=0, rtol=1e-5)
    assert torch.equal(field.isnan(), member.isnan())
    assert not (field < 0).any()


@pytest.mark.parametrize("transform", TRANSFORMS)
@given(st.floats(2, 8), st.floats(-1, 3), st.floats(0.1, 200), st.integers(0, 100))
def test_any_gaussian_prior_is_shifted_to_any_coarse_rain(transform, factor, mean, amount, seed):
    torch.manual_seed(seed)
    space, grid = Space(transform, True, True), CoarseMap.of_blocks((15, 20), (factor, factor))
    coarse = amount * torch.rand(grid.shape) * (torch.rand(grid.shape) > 0.3)
    guess, deviation = grid.repeat(coarse), 0.5 + torch.rand(15, 20) / 2
    shifted = space.unbiased(grid, mean + torch.rand(15, 20) / 2, deviation, guess)
    z = torch.linspace(-8, 8, 801)[:, None, None]
    members = space.decode((shifted + deviation * z) * space.fade_in(guess))
    expected = (members * (-(z**2) / 2).softmax(0)).sum(0)
    torch.testing.assert_close(grid.block_mean(expected), coarse, atol=1e-4, rtol=0.01)


@pytest.mark.parametrize("method", ["kalman", "kalman-sda"])
@pytest.mark.parametrize(
    ("west", "east", "has_climatology"), [(1, 1, False), (200, 200, False), (60, 0, True)]
)
def test_without_gauges_the_expected_total_is_that_of_the_coarse_field(
    rain, ground, monkeypatch, method, west, east, has_climatology
):
    monkeypatch.setitem(BATCH_CELLS, "cpu", 1 << 17)
    ground = ground[:16, :24]
    coarse = coarse_of(ground, west, east)
    usual = (ground / 1000).assign_attrs(MM) if has_climatology else None
    options = {"method": method, "members": 250, "climatology": usual}
    results = [rain.downscale(coarse, ground, seed=seed, **options) for seed in range(8)]
    totals = np.concatenate([result.ensemble.mean(("lat", "lon")) for result in results])
    assert totals.mean() == pytest.approx(float(coarse.mean()), rel=0.05)
    assert totals.std() > 0.2 * totals.mean()


def test_a_peaked_storm_on_an_unaligned_grid_keeps_its_rain(rain, ground, monkeypatch):
    monkeypatch.setitem(BATCH_CELLS, "cpu", 1 << 17)
    ground, steps = ground[:16, :20], np.arange(-4, 5)
    places = {axis: float(ground[axis].mean()) + 0.26 * steps for axis in ("lat", "lon")}
    storm = xr.DataArray(100 * np.exp(-(steps[:, None] ** 2 + steps**2) / 30), places, attrs=MM)
    totals = [
        rain.downscale(storm, ground, method="kalman", members=250, seed=seed).posterior_mean.mean()
        for seed in range(4)
    ]
    assert np.mean(totals) == pytest.approx(float(storm.interp_like(ground).mean()), rel=0.05)


@pytest.mark.parametrize("method", ["kalman-flow", "sda", "edm"])
def test_without_gauges_the_diffusion_samplers_have_the_amounts_of_the_gaussian_prior(
    rain, ground, method
):
    coarse = coarse_of(ground, 60, 1)
    ours, gaussian = (
        rain.downscale(coarse, ground, method=name, members=2).ensemble
        for name in (method, "kalman")
    )
    blocks = [members.coarsen(lat=4, lon=4).mean() for members in (ours, gaussian)]
    np.testing.assert_allclose(*blocks, rtol=1e-4)
    assert abs(ours - gaussian).max() > 1


def test_a_member_of_rain_does_not_depend_on_the_size_of_the_ensemble(rain, ground):
    few, many = (rain.downscale(coarse_of(ground, 60, 1), ground, members=n) for n in (2, 5))
    np.testing.assert_array_equal(few.ensemble, many.ensemble[:2])


@pytest.mark.parametrize("reading", [40, 100, 160])
def test_gauges_are_fitted_and_move_the_total_of_a_storm(rain, ground, reading):
    stations = gauges(ground, float(reading), slice(4, None, 8))
    options = {"observations": stations, "obs_error": 0.5}
    mean = rain.downscale(coarse_of(ground, 100), ground, **options).posterior_mean
    np.testing.assert_allclose(mean[4::8, 4::8], reading, atol=1)
    assert float(mean.mean()) == pytest.approx(reading, rel=0.1)


def test_the_first_guess_keeps_the_rain_of_a_single_wet_cell(rain, ground):
    coarse = coarse_of(ground, 0).copy()
    coarse[3, 5] = 50
    guess = rain.downscale(coarse, ground, method="first-guess").posterior_mean
    np.testing.assert_allclose(guess.coarsen(lat=4, lon=4).mean(), coarse, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_dry_gauges_under_a_dry_coarse_field_give_a_dry_field(rain, ground, method):
    stations = gauges(ground, 0.0, slice(4, None, 8))
    result = rain.downscale(
        coarse_of(ground, 0), ground, observations=stations, method=method, members=1
    )
    assert (result.ensemble == 0).all()
    assert (result.posterior_mean == 0).all()


def test_a_dry_area_beside_a_wet_one_is_exactly_dry(rain, ground):
    result = rain.downscale(coarse_of(ground, 12, 0), ground)
    assert (result.ensemble[..., 16:] == 0).all()
    assert result.ensemble.min() == 0
    assert float(result.posterior_mean[:, :12].mean()) == pytest.approx(12, rel=0.5)
    np.testing.assert_allclose(result.posterior_mean, result.ensemble.mean("member"), rtol=1e-5)


def test_wet_gauges_make_it_rain_unless_the_coarse_field_is_exact(rain, ground):
    inputs = {"observations": gauges(ground, 15.0, slice(4, None, 8)), "members": 4}
    inputs["obs_error"] = 0.5
    mean = rain.downscale(coarse_of(ground, 0), ground, **inputs).posterior_mean
    np.testing.assert_allclose(mean[4::8, 4::8], 15, atol=1.5)
    assert float(mean[8:28:8, 8:44:8].mean()) == pytest.approx(15, rel=0.25)
    assert (
        rain.downscale(coarse_of(ground, 0), ground, coarse_error=0, **inputs).ensemble == 0
    ).all()


def test_gauges_that_read_zero_dry_a_wet_coarse_field(rain, ground):
    stations = gauges(ground, 0.0, slice(4, None, 8))
    result = rain.downscale(coarse_of(ground, 5), ground, observations=stations)
    assert (result.ensemble[:, 4::8, 4::8] == 0).mean() > 0.9
    assert result.posterior_mean.mean() < 1


@pytest.mark.parametrize("method", ["kalman-flow", "kalman-sda", "kalman", "edm"])
def test_every_member_keeps_the_mass_of_an_exact_coarse_field_in_each_cell(rain, method):
    florence = xr.load_dataset(asset("precipitation-sample.nc"), decode_coords="all")
    florence = florence.isel(time=8, y=slice(48, 80), x=slice(16, 48))
    coarse = florence["pr"].coarsen(y=4, x=4).mean(keep_attrs=True)
    result = rain.downscale(coarse, florence["elevation"], method=method, members=2, coarse_error=0)
    for member in result.ensemble:
        np.testing.assert_allclose(member.coarsen(y=4, x=4).mean(), coarse, rtol=1e-5)
    assert result.ensemble.min() >= 0
    assert result.spread.mean() > 0.02 * coarse.mean() > 0


def test_a_spoilt_coarse_field_misses_rain_and_invents_it():
    rng, truth = np.random.default_rng(0), np.zeros((64, 64), np.float32)
    truth[:, :32] = 20
    wrong = np.stack(
        [
            add_coarse_error(truth, 1.5 * smooth_error(truth.shape, rng), PRECIPITATION, rng)
            for _ in range(20)
        ]
    )
    assert wrong.min() == 0
    assert 0.05 < (wrong[..., :16] == 0).mean() < 0.5
    assert 0.02 < (wrong[..., 48:] > 0).mean() < 0.5


def test_a_gauge_of_unstated_error_is_trusted_less_than_an_exact_one(rain, ground):
    stations = gauges(ground, 40.0, slice(4, None, 8))
    usual, exact = (
        rain.downscale(coarse_of(ground, 40), ground, observations=stations, obs_error=error)
        for error in (None, 0.05)
    )
    assert exact.spread[4::8, 4::8].max() < 0.5
    assert 2 < usual.spread[4::8, 4::8].mean() < 2 * 40**0.5 * (0.38 + 0.04 * 40**0.5)


@pytest.mark.parametrize("coarse_error", [0, None])
def test_tiles_of_rain_have_no_seams(rain, sample, coarse_error):
    ground = sample.terrain[320:352, 288:544]
    coarse = coarse_of(ground, 3, 12) * np.random.default_rng(0).gamma(4, 0.25, (8, 64))
    inputs = coarse.assign_attrs(MM), ground, None, gauges(ground, 9.0, slice(4, None, 16))
    tiled, whole = (
        rain.downscale(*inputs, tile=tile, members=2, coarse_error=coarse_error)
        for tile in (64, 512)
    )
    assert "kalman-flow" in str(tiled.attrs)
    difference = (tiled.ensemble - whole.ensemble).values
    assert 0 < np.sqrt(np.square(difference).mean((0, 1))).max() < 0.05 * whole.spread.mean()
