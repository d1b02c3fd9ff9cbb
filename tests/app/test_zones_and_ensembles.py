"""`downscale --zones` and `ensemble`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.zones import run

FILES = "--coarse coarse.nc --terrain terrain.nc --method kalman --members 3"


@pytest.fixture
def days(sample, tmp_path, monkeypatch):
    """Three days, on a terrain that runs from north to south, and two zones on it."""
    monkeypatch.chdir(tmp_path)
    days = xr.concat(map(sample.coarse, range(3)), "time")[:, 17:24, 23:30].rename("tas")
    days.to_netcdf("coarse.nc")
    terrain = sample.terrain[304:336, 416:448]
    terrain[::-1].to_netcdf("terrain.nc")
    lon, lat = terrain["lon"].values, terrain["lat"].values
    shapes = [shapely.Point(lon[n], lat[n]).buffer(0.2) for n in (6, 20)]
    features = [{"geometry": shape.__geo_interface__} for shape in shapes]
    Path("z.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return days


def test_zones_without_the_grid_are_those_of_the_grid_and_resume(model, days, monkeypatch):
    assert main(f"downscale {FILES} --out grid.nc".split()) == 0
    fill_date, computed = run.fill_date, []

    def interrupted(job, step, *rest):
        computed.append(step)
        if computed == [0, 1]:
            raise KeyboardInterrupt
        return fill_date(job, step, *rest)

    monkeypatch.setattr(run, "fill_date", interrupted)
    line = f"downscale {FILES} --zones z.json --out z.parquet".split()
    assert [main(line), main(line)] == [130, 0] and computed == [0, 1, 1, 2]
    true = finefield.zone_table("grid.nc", "z.json")
    pd.testing.assert_frame_equal(pd.read_parquet("z.parquet"), true, check_dtype=False)
    table = model.downscale_zones(days, "terrain.nc", "z.json", method="kalman", members=3)
    pd.testing.assert_frame_equal(table, true, check_dtype=False)
    assert true["spread"].min() > 0 and not list(Path().glob(".*"))


@pytest.mark.parametrize("out", ["both.nc", "both.zarr --workers 1"])
def test_the_coarse_members_spread_adds_to_ours(model, days, out):
    files = f"{FILES} --represents analysis"  # or three members' own noise could hide the 4 K
    assert main(f"downscale {files} --out one.nc".split()) == 0
    xr.concat([days, days.copy(data=days + 4)], pd.Index([0, 7], name="number")).to_netcdf("a.nc")
    line = f"ensemble {files} --coarse a.nc --coarse-members number --out {out}"
    assert main(line.split()) == 0
    one, both = xr.load_dataset("one.nc"), finefield.open_result(out.split()[0])
    assert both["coarse_member"].values.tolist() == ["0"] * 3 + ["7"] * 3
    np.testing.assert_allclose(both["ensemble"][:3], one["ensemble"], atol=0.05)
    assert abs(both["ensemble"].values[3:] - 4 - one["ensemble"].values).mean() > 0.2  # new noise
    np.testing.assert_allclose(both["posterior_mean"], one["posterior_mean"] + 2, atol=0.1)
    np.testing.assert_allclose(both["coarse_spread"], 2, atol=0.1)
    np.testing.assert_allclose(both["spread"], np.hypot(one["spread"], 2), atol=0.1)
    options = {"method": "kalman", "members": 3, "represents": "analysis"}
    for coarse in ("a.nc", xr.load_dataset("a.nc"), {0: days, 7: days.copy(data=days + 4)}):
        same = model.downscale_ensemble(coarse, "terrain.nc", "number", **options)
        np.testing.assert_allclose(same["ensemble"], both["ensemble"], atol=0.05)
    assert finefield.zone_table(both, "z.json")["spread"].min() > 1.5
    assert finefield.hazard(both, 20)["duration"].attrs["units"] == "days"


def test_members_with_other_dates_are_refused(days, capsys):
    days[:2].to_netcdf("short.nc")
    line = f"ensemble {FILES} --coarse coarse.nc short.nc --coarse-members files --out a.nc"
    assert main(line.split()) == 2
    assert "coarse.nc and short.nc have different times" in capsys.readouterr().err
