"""Results as other programs see them."""

import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import rioxarray
import xarray as xr
from compliance_checker.cf.cf import CF1_10Check
from compliance_checker.suite import CheckSuite

from finefield import InputError
from finefield.data import writing
from finefield.data.writing import write_result

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")  # rioxarray's own

MARK = -106.5, 38.75  # the one missing cell
POLE = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=42.5 +lon_0=263 +R=6371000"
SYSTEMS = {"regular": (4326, 0.04), "utm": (32613, 4000), "rotated": (POLE, 0.04)}


def result_on(kind, model, coarse, stations):
    crs, step = SYSTEMS[kind]
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*MARK)
    axes = {"y": y - step * np.arange(-5, 27), "x": x + step * np.arange(-30, 18)}
    terrain = xr.DataArray(np.full((32, 48), 2500.0), axes, attrs={"units": "m"})
    terrain[5, 30] = np.nan
    if kind == "regular":
        terrain = terrain.rename(y="lat", x="lon")
    else:
        terrain = terrain.assign_coords(crs=((), 0, pyproj.CRS(crs).to_cf()))
    days = coarse.drop_vars("time").expand_dims(time=pd.date_range("2011-09-30", periods=2))
    table = stations.assign(time="2011-09-30", name="Peñón")
    return model.downscale(days, terrain, None, table, method="kalman", members=2)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_result_passes_the_cf_checker(tmp_path, model, coarse, stations, kind):
    write_result(result_on(kind, model, coarse, stations), tmp_path / "out.nc")
    suite = CheckSuite()
    suite.checkers = {"cf": CF1_10Check}
    with suite.load_dataset(str(tmp_path / "out.nc")) as file:
        checks, crashes = suite.run_all(file, ["cf"])["cf"]
    assert len(checks) > 15
    assert not crashes
    failed = [check for check in checks if check.value is False or np.ptp(np.int_(check.value))]
    assert not failed, [check.msgs for check in failed]


@pytest.mark.parametrize("name", ["out.nc", "out.tif"])
@pytest.mark.parametrize("kind", ["regular", "utm"])
def test_rioxarray_finds_the_marked_cell_where_it_belongs(
    tmp_path, model, coarse, stations, kind, name
):
    result, path = result_on(kind, model, coarse, stations), tmp_path / name
    write_result(result, path)
    is_tiff = name == "out.tif"
    raster = rioxarray.open_rasterio(path) if is_tiff else xr.load_dataset(path).posterior_mean
    ((row, column),) = np.argwhere(np.isnan(raster.values[1]))
    place = raster.rio.transform() * (column + 0.5, row + 0.5)
    to_degrees = pyproj.Transformer.from_crs(raster.rio.crs, 4326, always_xy=True)
    assert to_degrees.transform(*place) == pytest.approx(MARK, abs=1e-6)
    np.testing.assert_array_equal(raster[:2], result.posterior_mean)
    attrs = raster.attrs if is_tiff else xr.load_dataset(path).attrs
    assert json.loads(attrs["settings"])["members"] == 2
    assert attrs["model"] == model.fingerprint


def test_a_rotated_result_is_refused_as_geotiff(tmp_path, model, coarse, stations):
    with pytest.raises(InputError, match="Write NetCDF"):
        write_result(result_on("rotated", model, coarse, stations), tmp_path / "out.tif")
    assert not list(tmp_path.iterdir())


def test_a_write_that_fails_or_finds_the_name_taken_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "out.nc"

    def interrupted(result, draft):
        draft.write_text("half")
        raise KeyboardInterrupt

    path.write_text("precious")
    with pytest.raises(InputError, match="overwrite"):
        write_result(xr.Dataset(), path)
    monkeypatch.setitem(writing.WRITERS, ".nc", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_result(xr.Dataset(), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
