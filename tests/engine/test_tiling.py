"""Tiles against one piece. The domains are long and thin, so that no tile sees both ends."""

import json
import math

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield.core.case import relative
from finefield.data.domain import Domain, shape_of
from finefield.data.inputs import Inputs
from finefield.data.station_report import Fate
from finefield.runs.frame import positions
from finefield.runs.job import Job
from finefield.runs.tiling.layout import lay_out

STRIP = slice(320, 352), slice(288, 608)


@pytest.fixture
def terrain(sample):
    return sample.terrain[STRIP].copy()


@pytest.fixture
def truth(sample):
    return sample.truth(0)[STRIP].copy()


def both(model, *inputs, **options):
    options = {"members": 2} | options
    return [model.downscale(*inputs, tile=tile, **options) for tile in (64, 512)]


def assert_seamless(tiled, whole):
    ours, theirs = (result["ensemble"].values for result in (tiled, whole))
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
    assert not np.array_equal(ours, theirs, equal_nan=True), "The domain was not tiled."
    spread = np.sqrt(np.nanmean(whole["spread"] ** 2))
    for axis in (1, 2):  # every row and every column on its own
        assert np.nanmax(np.nanmean((ours - theirs) ** 2, (0, axis))) ** 0.5 < 0.05 * spread
        rough = [
            np.nanmean(np.diff(v, axis=3 - axis) ** 2, (0, axis)) ** 0.5 for v in (ours, theirs)
        ]
        np.testing.assert_allclose(*rough, rtol=0.02, atol=0.002 * spread)
    np.testing.assert_allclose(tiled.posterior_mean, whole.posterior_mean, atol=0.1 * spread)


@pytest.mark.parametrize(
    ("count", "options"),
    [(0, {}), (3, {"guidance": 0.05}), (100, {"coarse_error": 0}), (100, {"method": "kalman"})],
)
def test_tiles_agree_with_one_piece_and_have_no_seams(
    model, coarse, terrain, stations, count, options
):
    tiled, whole = both(model, coarse, terrain, None, stations[:count], **options)
    assert_seamless(tiled, whole)
    assert tiled["coarse_error"] == pytest.approx(whole["coarse_error"].item(), abs=1e-3)


def test_a_station_acts_on_tiles_that_are_far_from_it(model, coarse, terrain, truth):
    cell = truth[16, 5]
    table = pd.DataFrame(
        {"lon": [cell.lon.item()], "lat": cell.lat.item(), "value": cell.item() + 4}
    )
    tiled, whole = both(model, coarse, terrain, None, table, method="kalman")
    alone = model.downscale(coarse, terrain, method="kalman", members=1).posterior_mean
    shifts = [(result.posterior_mean - alone)[:, -20:].mean().item() for result in (tiled, whole)]
    assert shifts[1] > 0.01
    assert shifts[0] == pytest.approx(shifts[1], rel=0.05)


def test_screening_scores_and_covariates_are_those_of_the_whole_domain(
    model, coarse, terrain, stations
):
    stations.loc[0, "value"] += 25
    towns = (terrain.lon - terrain.lon[0] + 0 * terrain).T.drop_attrs(deep=False)
    region = (terrain.lon[20].item(), 30, terrain.lon[-20].item(), 50)  # with stations in its halo
    tiled, whole = both(model, coarse, terrain, region, stations, covariates=[towns], scores=True)
    assert_seamless(tiled, whole)
    assert tiled["observation_fate"][0] == Fate.OUTLIER
    xr.testing.assert_identical(tiled["observation_fate"], whole["observation_fate"])
    scores = [pd.DataFrame(json.loads(result.leave_one_out)) for result in (tiled, whole)]
    pd.testing.assert_frame_equal(*scores, atol=2e-3)


@pytest.mark.parametrize("method", ["drift-kriging", "shepard", "first-guess"])
def test_baselines_use_every_station_in_every_tile(model, coarse, terrain, stations, method):
    terrain[:, 100:240] = np.nan  # a tile of sea, with stations on it
    tiled, whole = both(model, coarse, terrain, None, stations[:12], method=method)
    xr.testing.assert_allclose(tiled, whole, atol=0.02)


@pytest.mark.parametrize("coarse_error", [None, 0])
def test_rain_on_a_projected_grid_has_no_seams(terrain, coarse_error, float32):
    crs = pyproj.CRS(32613)
    y, x = 4.2e6 + 4e3 * np.arange(32), 1e5 + 4e3 * np.arange(256)
    place = {"y": y, "x": x, "mapping": ((), 0, crs.to_cf())}
    ground = xr.DataArray(terrain.values[:, :256], place, ("y", "x"), attrs={"units": "m"})[::-1]
    blocks = ground.coarsen(y=8, x=8).mean()
    coarse = (blocks * 0 + 4 + 8 * np.sin(blocks.x / 6e4)).clip(0).assign_attrs(units="mm")
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(x[10:120:20], y[5:29:4])
    gauges = pd.DataFrame({"lon": lon, "lat": lat, "value": [0, 9, 3, 14, 0, 6]})
    model = finefield.load_model("precipitation")
    assert_seamless(*both(model, coarse, ground, None, gauges, coarse_error=coarse_error))


def test_a_domain_whose_tiles_are_all_empty_is_refused(model, coarse, terrain):
    with pytest.raises(finefield.InputError, match="The region is empty"):
        model.downscale(coarse, terrain * np.nan, tile=80)


@pytest.mark.parametrize("has_coarse", [True, False])
def test_points_and_stations_at_their_own_heights_do_not_depend_on_the_tiles(
    model, coarse, terrain, stations, has_coarse
):
    cells = terrain.sel(lon=xr.DataArray(stations["lon"]), lat=xr.DataArray(stations["lat"]))
    table = stations.assign(elevation=cells.values + np.linspace(-200, 200, 100))
    options = {"points": table[60:], "statistic": "maximum", "members": 8}
    tiled, whole = both(model, coarse if has_coarse else None, terrain, None, table[:60], **options)
    assert_seamless(tiled, whole)
    for name in ("point_mean", "point_spread", "point_ensemble", "observation_weight"):
        np.testing.assert_allclose(tiled[name], whole[name], atol=0.1)


@given(st.integers(2, 150), st.integers(2, 150), st.integers(32, 90), st.booleans(), st.booleans())
def test_tiles_cover_the_domain_once_and_each_lies_in_one_chunk(rows, columns, size, flip, wrap):
    lat, lon = 0.1 * np.arange(rows), 0.1 * (np.arange(columns) - columns // 3)
    coords = {"lat": lat[::-1] if flip else lat, "lon": np.sort(lon % 360) if wrap else lon}
    terrain = xr.DataArray(np.zeros((rows, columns)), coords, attrs={"units": "m"})
    coarse = xr.DataArray(np.zeros((2, 2)), {"lat": [0, 1], "lon": [0, 1]}, attrs={"units": "degC"})
    domain = Domain.of(Inputs.of(coarse, terrain), region=None, stride=16)
    tiles, covered = lay_out(domain, size), np.zeros((rows, columns))
    for tile in tiles:
        covered[core := relative(tile.core, domain.region)] += 1
        axes = positions(domain), core, tile.chunk_shape, tile.chunk
        for places, part, side, own in zip(*axes, strict=True):
            assert (places[part] // side == own).all()
    assert (covered == 1).all()


def test_under_huge_coarse_cells_tiles_stay_small_and_agree_with_every_cell_counted(
    model, sample, monkeypatch
):
    truth, terrain = (field[96:576, 192:672] for field in (sample.truth(0), sample.terrain))
    coarse = truth.coarsen(lat=96, lon=96).mean(keep_attrs=True)
    inputs = Inputs.of(coarse, terrain)

    def guesses(tile):
        job = Job(model, inputs, finefield.Settings(), tile)
        middle = job.tiles[len(job.tiles) // 2]
        scene = job.scene_of(middle)
        case, part = job.case(0, middle), relative(np.s_[160:320, 160:320], scene.maps)
        return scene, case.conditioning.guess[part].cpu(), case.mean[part].cpu()

    (scene, _, tiled), (_, guess, whole) = guesses(160), guesses(512)
    assert scene.heights.numel() < 0.6 * math.prod(shape_of(scene.surroundings))
    np.testing.assert_allclose(tiled, whole, atol=0.05)
    monkeypatch.setattr("finefield.data.domain.BLOCK_SAMPLES", 96)
    assert 0 < (guess - guesses(512)[1]).abs().max() < 0.1
