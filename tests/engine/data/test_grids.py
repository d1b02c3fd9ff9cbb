"""Every kind of grid, against places that pyproj or a formula gives."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError
from finefield.data import fields
from finefield.data.grids import grid_of
from finefield.data.inputs import Inputs
from finefield.data.resampling import onto
from finefield.settings import Preparation

POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 42.5,
    "grid_north_pole_longitude": 83.0,
    "longitude_of_prime_meridian": 0.0,
}
SYSTEMS = {"utm": pyproj.CRS(32613), "rotated": pyproj.CRS.from_cf(POLE)}
KINDS = ["regular", "utm", "rotated", "curvilinear"]


def plane(lon, lat):
    return 20 + 2 * (lat - 39) + 0.7 * (lon + 106.5)


def field_on(kind, km, shape, units="degC", values=plane):
    """Around 106.5 W 39 N."""
    crs = SYSTEMS.get(kind, SYSTEMS["rotated"] if kind == "curvilinear" else pyproj.CRS(4326))
    transformer = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    step = km * 1000 if kind == "utm" else km / 111.2
    middle = transformer.transform(-106.5, 39)[::-1]
    y, x = (m + step * (np.arange(n) - (n - 1) / 2) for m, n in zip(middle, shape, strict=True))
    lon, lat = transformer.transform(*np.meshgrid(x, y), direction="INVERSE")
    coords = {"y": y, "x": x, "mapping": ((), 0, crs.to_cf())}
    if kind == "curvilinear":
        coords = {"XLONG": (("y", "x"), lon), "XLAT": (("y", "x"), lat)}
    return xr.DataArray(values(lon, lat), coords, ("y", "x"), attrs={"units": units}), lon, lat


def flat(kind, km=4, shape=(32, 48)):
    return field_on(kind, km, shape, "m", lambda lon, lat: 0 * lon)


@pytest.mark.parametrize("fine", KINDS)
@pytest.mark.parametrize("coarse", KINDS)
def test_any_coarse_grid_is_put_in_the_right_place_on_any_output_grid(model, coarse, fine):
    terrain, lon, lat = flat(fine)
    source = field_on(coarse, 25, (20, 22))[0][::-1].T
    result = model.downscale(source, terrain[::-1], method="bilinear")
    np.testing.assert_allclose(result.posterior_mean[::-1], plane(lon, lat), atol=2e-3)
    assert result.posterior_mean.dims == ("y", "x")
    if fine != "regular":
        np.testing.assert_allclose(result.lon[::-1], lon, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_marked_cell_keeps_its_place_and_gets_its_station(model, kind):
    terrain, lon, lat = flat(kind)
    terrain[5, 40] = np.nan
    table = pd.DataFrame({"lon": lon[[20, 3], [7, 30]], "lat": lat[[20, 3], [7, 30]], "value": 21})
    coarse = field_on("regular", 25, (20, 22))[0]
    mean = model.downscale(coarse, terrain.T, None, table, method="nearest").posterior_mean
    assert np.argwhere(mean.isnull().values).tolist() == [[5, 40]]
    np.testing.assert_allclose(mean.values[[20, 3], [7, 30]], 21, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_region_of_a_projected_grid_has_the_cells_whose_centres_lie_inside(model, kind):
    terrain, lon, lat = flat(kind, shape=(60, 70))
    coarse = field_on("regular", 25, (24, 30))[0]
    result = model.downscale(coarse, terrain, (-107, 38.5, -106, 39.3), method="bilinear")
    slack = 0.02 * 4 / 111.2
    inside = (np.abs(lon + 106.5) <= 0.5 + slack) & (np.abs(lat - 38.9) <= 0.4 + slack)
    found = result.lon.values[result.posterior_mean.notnull()]
    np.testing.assert_allclose(found, lon[inside], atol=1e-6)


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(0, 29), st.floats(0, 19))
def test_a_curvilinear_grid_finds_its_own_places_anywhere_on_earth(lon, lat, row, column):
    places = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, R=6371e3)
    y, x = np.meshgrid(np.arange(-15, 15) * 5e4, np.arange(-10, 10) * 5e4, indexing="ij")
    lons, lats = places(x + 0.2 * y, y, inverse=True)
    coords = {"lon": (("j", "i"), lons), "lat": (("j", "i"), lats)}
    grid = grid_of(fields.canonical(xr.DataArray(lons, coords, ("j", "i")), ""))
    found = grid.locate(*grid.lonlat_at(np.array([row]), np.array([column])))
    np.testing.assert_allclose(np.ravel(found), [row, column], atol=2e-3)
    assert not grid.holds(*grid.locate(np.array([lon + 180]), np.array([-lat])))


def test_a_global_field_serves_a_region_across_its_seam(model):
    lat, lon = np.arange(60, 40, -0.5), np.arange(0, 360, 0.5)
    values = 0 * lat[:, None] + (lon + 180) % 360 - 180
    coarse = xr.DataArray(values.clip(-20, 20), {"lat": lat, "lon": lon}, attrs={"units": "degC"})
    axes = {"lat": np.arange(50, 51, 0.05), "lon": np.arange(-1, 1, 0.05)}
    terrain = xr.DataArray(np.zeros((20, 40)), axes, attrs={"units": "m"})
    mean = model.downscale(coarse, terrain, method="bilinear").posterior_mean
    np.testing.assert_allclose(mean[7], axes["lon"], atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_cells_have_their_area_on_the_ground(kind):
    field, _, lat = field_on(kind, 4, (6, 8))
    expected = 16 * np.cos(np.radians(lat)) if kind == "regular" else 16
    np.testing.assert_allclose(
        grid_of(fields.canonical(field[::-1], "")).areas(), expected, rtol=0.02
    )


@pytest.mark.parametrize("km", [0.7, 3, 20])
@pytest.mark.parametrize("kind", ["regular", "utm"])
def test_a_raster_on_any_grid_keeps_its_values_and_a_count_its_total(kind, km):
    terrain, lon, lat = flat("utm", shape=(40, 40))
    terrain, side = fields.canonical(terrain, ""), round(300 / km)
    field = field_on(kind, km, (side, side))[0]
    np.testing.assert_allclose(onto(field, terrain, ""), plane(lon, lat), atol=0.02)
    people = field.copy(data=np.zeros(field.shape))
    town = slice(side // 2 - round(20 / km), side // 2 + round(20 / km))
    people[town, town] = 100
    total = float(onto(people, terrain, "", amount=True).sum())
    assert total == pytest.approx(float(people.sum()), rel=1e-6 if km < 4 else 0.05)


def test_a_density_becomes_a_count(coarse, terrain):
    inputs = Inputs.of(coarse, terrain)
    people = inputs.on_grid((0 * terrain + 2).assign_attrs(units="km-2"), "", amount=True)
    np.testing.assert_allclose(people, 2 * grid_of(terrain).areas(), rtol=1e-6)


def test_a_truth_with_float32_axes_loses_no_cell(coarse, terrain, truth):
    rounded = truth.assign_coords(lat=truth.lat.astype("f4"), lon=(truth.lon + 360).astype("f4"))
    np.testing.assert_array_equal(Inputs.of(coarse, terrain, truth=rounded[::-1]).truth, truth)


def test_a_raster_of_another_place_is_refused(coarse, terrain):
    with pytest.raises(InputError, match="must overlap"):
        Inputs.of(coarse, terrain, covariates=[terrain.assign_coords(lat=terrain.lat - 30)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_fine_dem_is_averaged_without_its_sea(model, kind):
    dem = field_on(kind, 1, (64, 80), "m", lambda lon, lat: 100 + 300 * np.sin(9 * lon) ** 2)[0]
    land = xr.ones_like(dem).assign_attrs(units="1")
    land[:, :9] = dem[:, :9] = 0
    coarse = field_on("regular", 25, (12, 12))[0]
    inputs = Inputs.of(coarse, dem, land=land, preparation=Preparation(resolution=4))
    width = 5 if kind == "regular" else 4  # degrees of longitude are shorter
    blocks = dem.where(land > 0).coarsen(y=4, x=width)
    expected = blocks.mean().where(blocks.count() >= 2 * width)
    np.testing.assert_allclose(inputs.terrain, expected, rtol=1e-6)
    result = model.downscale(coarse, dem, land=land, resolution=4, method="bilinear")
    np.testing.assert_array_equal(result.posterior_mean.isnull(), expected.isnull())
    np.testing.assert_allclose(
        result.posterior_mean[3, 5],
        plane(result.lon, result.lat).transpose(*result.posterior_mean.dims)[3, 5],
        atol=2e-3,
    )


def test_cells_at_sea_lean_toward_the_land_and_no_further(model):
    terrain = flat("regular", shape=(48, 48))[0] + 10
    coarse, lon, _ = field_on("regular", 24, (14, 14))
    share = coarse.copy(data=np.clip(0.2 + 4 * (lon + 106.5), 0, 1)).assign_attrs(units="1")
    coarse = coarse.copy(data=np.where(share >= 0.5, 20.0, 14.0))
    # In real air the spread also follows the coarse field's steps, which the mask softens.
    how = {"method": "kalman", "represents": "analysis"}
    plain, masked = (
        model.downscale(coarse, terrain.assign_attrs(units="m"), coarse_land=s, **how)
        for s in (None, share)
    )
    warming = (masked - plain).posterior_mean.mean("y")
    assert 1.5 < warming[18:24].mean() < 3  # a third of 6 K
    assert abs(warming[-6:]).max() < 0.1
    assert masked.spread[:, 18:24].mean() > 1.05 * plain.spread[:, 18:24].mean()


def test_geopotential_on_a_grid_of_its_own_serves_as_orography(model, coarse, terrain):
    heights = terrain.coarsen(lat=16, lon=16).mean(keep_attrs=True) + 200
    geopotential = (9.80665 * (terrain + 200)).assign_attrs(units="m**2 s**-2")
    results = [
        model.downscale(coarse, terrain, coarse_terrain=orography, method="first-guess")
        for orography in (heights.assign_attrs(units="m"), geopotential)
    ]
    np.testing.assert_allclose(*(result.posterior_mean for result in results), atol=1e-3)


@pytest.mark.parametrize("amount", [False, True])
def test_a_raster_of_ten_metres_is_brought_to_cells_of_five_kilometres(amount):
    def ones(count):
        axis = (np.arange(count) + 0.5) * 0.1 / count
        return xr.DataArray(np.ones((count, count)), {"lat": axis, "lon": axis})

    placed = onto(ones(1000), ones(2), "The raster", amount=amount)
    np.testing.assert_allclose(placed, 500**2 if amount else 1)
