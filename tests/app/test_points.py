"""`finefield downscale` from stations alone, and its values at points in every format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from compliance_checker.cf.cf import CF1_10Check
from compliance_checker.suite import CheckSuite

import finefield
from finefield.app.cli import main
from finefield.data.writing import write_points

COMMAND = "downscale --terrain terrain.nc --stations stations.csv --points points.csv --members 2"
POINTS = """name,lon,lat,elevation
Peñón,-106.3,39.2,3100
"=1+1",-106.3,39.2,3600
Valley,-106.9,38.55,
Paris,2.3,48.9,35
"""


@pytest.fixture(scope="module")
def colorado():
    return finefield.load_sample("stations")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, colorado):
    """Two months of real maxima, one of them 15 K too warm."""
    monkeypatch.chdir(tmp_path)
    colorado.terrain.sel(lat=slice(38, 40), lon=slice(-108, -104)).to_netcdf("terrain.nc")
    rows = colorado.maxima.query("'1990-06-01' <= time <= '1990-07-01'").copy()
    rows.loc[rows["name"].str.startswith("BUENA VISTA") & (rows["time"] == "1990-07"), "value"] += (
        15
    )
    rows = rows.assign(month=rows["time"].dt.strftime("%Y-%m"), **{"tmax (degC)": rows["value"]})
    rows[["name", "lon", "lat", "elevation", "month", "tmax (degC)"]].to_csv("stations.csv")
    Path("points.csv").write_text(POINTS, "utf-8")


def run(flags):
    return main([*COMMAND.split(), *flags.split()])


def test_the_sample_holds_real_months_in_celsius(colorado):
    assert repr(colorado).endswith("stations, 60 months>")
    both = colorado.minima.merge(colorado.maxima, on=["name", "time"], suffixes=("_min", "_max"))
    assert (both["value_min"] < both["value_max"]).mean() > 0.999
    alamosa = both[both["name"].str.startswith("ALAMOSA BERG") & (both["time"].dt.month == 1)]
    assert -24 < alamosa["value_min"].mean() < -17  # its January normal is about -20 degC


def test_stations_alone_give_what_python_gives_and_a_table_of_points(model, capsys):
    assert run("--out run.nc") == 0
    out, err = capsys.readouterr()
    assert "2 maps, 1990-06-01 to 1990-07-01: a month's mean of each day's maximum." in out
    assert "coverage" in out and "NaN" not in out and "coarse" not in out + err
    assert "1990-07-01: 4" in err and "weight 0.0" in err and "Paris" in err
    result = xr.load_dataset("run.nc")
    files = {"observations": "stations.csv", "points": "points.csv"}
    expected = model.downscale(None, "terrain.nc", members=2, **files)
    xr.testing.assert_allclose(result["point_ensemble"], expected["point_ensemble"])

    table = pd.read_csv("run.nc.points.csv")
    assert table["name"].tolist() == np.repeat(["Peñón", "'=1+1", "Valley", "Paris"], 2).tolist()
    assert table["time"].tolist() == ["1990-06-01", "1990-07-01"] * 4
    np.testing.assert_allclose(table["mean"], result["point_mean"].values.ravel(), atol=1e-3)
    np.testing.assert_allclose(table["p95"] - table["p05"], 3.29 * table["spread"], atol=0.01)
    assert -6 < table["mean"][2] - table["mean"][0] < -2  # 500 m higher, on a summer's day
    assert 2200 < table["elevation"][4] < 2800
    assert table["mean"][6:].isna().all()

    assert main(["hazard", "run.nc", "--threshold", "25", "--out", "hazard.nc"]) == 0
    assert "point" not in xr.load_dataset("hazard.nc").dims
    suite = CheckSuite()
    suite.checkers = {"cf": CF1_10Check}
    with suite.load_dataset("run.nc") as file:
        checks, crashes = suite.run_all(file, ["cf"])["cf"]
    assert not crashes
    assert not [c.msgs for c in checks if c.value is False or np.ptp(np.int_(c.value))]


def test_tiles_a_store_and_a_geotiff_give_the_same_points():
    assert run("--out whole.tif") == 0
    store = "--out run.zarr --tile 48 --workers 1 --points-out tiled.csv"
    assert run(store) == 0
    whole, tiled = pd.read_csv("whole.tif.points.csv"), pd.read_csv("tiled.csv")
    pd.testing.assert_frame_equal(whole, tiled, atol=0.1)
    stored = finefield.open_result("run.zarr")
    assert "coarse" not in json.loads(stored.attrs["inputs"])
    assert main(["hazard", "run.zarr", "--threshold", "25", "--out", "hazard.nc"]) == 0

    assert run(store) == 0
    Path("tiled.csv").unlink()
    assert run(store) == 0
    pd.testing.assert_frame_equal(pd.read_csv("tiled.csv"), tiled)
    Path("tiled.csv").write_text("precious")
    assert run(store) == 2
    assert Path("tiled.csv").read_text() == "precious"
    Path("points.csv").write_text(POINTS.replace("3100", "3000"), "utf-8")
    assert run(store.replace("tiled", "moved")) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--out run.nc --points-out stations.csv --overwrite", "an input"),
        ("--out run.nc --points-out points.csv --overwrite", "an input"),
        ("--out run.nc --points-out taken.csv", "--overwrite"),
        ("--out run.nc --points-out run.nc", ".csv"),
        ("--out run.zarr --points-out run.zarr/at.csv", "outside"),
        ("--out run.nc --method sda", "--coarse"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(flags, cause, capsys):
    Path("taken.csv").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(flags) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_hours_are_written_in_one_format(model, colorado):
    rows = colorado.minima[["lon", "lat", "value"]][:30]
    hours = pd.concat([rows.assign(time=f"2020-01-01 0{hour}:00") for hour in (0, 1)])
    result = model.downscale(None, "terrain.nc", None, hours, method="nearest", points=rows)
    write_points(result, Path("hours.csv"))
    table = pd.read_csv("hours.csv")
    assert table["time"][:2].tolist() == ["2020-01-01 00:00", "2020-01-01 01:00"]
    assert table["p05"].isna().all()  # a baseline has no interval


def test_the_interval_of_rain_comes_from_the_members():
    rain, model = finefield.load_sample("precipitation"), finefield.load_model("precipitation")
    points, region = pd.DataFrame({"lon": [-77.5], "lat": [34.5]}), (-78, 34, -77, 35)
    given = rain.coarse(16), rain.terrain, region
    result = model.downscale(*given, points=points, method="kalman", members=19)
    write_points(result, Path("rain.csv"))
    row, members = pd.read_csv("rain.csv").iloc[0], result["point_ensemble"].values
    assert [row["p05"], row["p95"]] == pytest.approx([members.min(), members.max()], abs=1e-3)
    assert row["p95"] > row["p05"] >= 0


def test_a_run_that_keeps_less_has_the_same_points_in_every_format(capsys):
    assert run("--out whole.nc --no-scores") == 0
    whole = pd.read_csv("whole.nc.points.csv")
    for only, out in (("mean", "mean.tif"), ("points", "a.nc"), ("points", "a.zarr --workers 1")):
        assert run(f"--no-scores --only {only} --out {out}") == 0
        table = pd.read_csv(f"{out.split()[0]}.points.csv")
        pd.testing.assert_frame_equal(table, whole, atol=0.005)
    assert "posterior_mean" not in finefield.open_result("a.zarr")
    assert run("--only points --out a.tif") != 0
    assert "holds only maps" in capsys.readouterr().err
    assert main(["hazard", "a.nc", "--threshold", "20", "--out", "hazard.nc"]) != 0
    assert "has no members" in capsys.readouterr().err
