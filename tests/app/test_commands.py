import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from finefield.app.cli import main
from finefield.experiments import study

STUDY = [
    "--dates",
    "2011-09-30",
    "2011-10-01",
    "--regions",
    "<b>=-108,38,-105,40",
    "--members",
    "2",
]


@pytest.fixture
def command(tmp_path, monkeypatch, coarse, terrain, stations):
    monkeypatch.chdir(tmp_path)
    coarse.to_netcdf("coarse.nc")
    terrain.to_netcdf("terrain.nc")
    stations.to_csv("stations.csv", index=False)
    return ["downscale", "--coarse", "coarse.nc", "--terrain", "terrain.nc", "--out", "out.nc"]


def test_the_command_gives_what_python_gives(command, model, coarse, terrain, stations):
    flags = "--stations stations.csv --station-units degC --members 2 --region -108 38 -106 40"
    assert main([*command, *flags.split()]) == 0
    expected = model.downscale(coarse, terrain, (-108, 38, -106, 40), stations, members=2)
    xr.testing.assert_allclose(xr.load_dataset("out.nc"), expected, atol=0.02)


def test_an_existing_file_is_replaced_only_on_request(command, tmp_path, capsys):
    (tmp_path / "out.nc").write_text("precious")
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "out.nc").read_text() == "precious"
    assert main([*command, "--overwrite", "--method", "bilinear"]) == 0
    assert "posterior_mean" in xr.load_dataset("out.nc")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--region 0 0 1 1", "is empty"),
        ("--coarse stations.csv", "stations.csv is not NetCDF"),
        ("--coarse absent.nc", "absent.nc"),
        ("--variable wind", "Its grids are: tasmax"),
        ("--stations stations.csv", "--station-units"),
        ("--model coarse.nc", "not a whole checkpoint"),
        ("--out out.png", "must end in .nc"),
        ("--daily maximum", "no more than one value a day"),
        ("--resolution 0.1", "cannot be averaged"),
        ("--dates 2020-01-01 2020-01-02", "runs from 2011-09-30"),
        ("--land-units 1", "--land-units describes a file. Name it with --land."),
        ("--land terrain.nc", "must run from 0"),
        ("--out coarse.nc/out.nc", "Cannot write"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(command, tmp_path, capsys, flags, cause):
    assert main([*command, *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out.nc").exists()


def test_the_command_reports_stations_scores_and_inputs(command, stations, capsys):
    stations.assign(name=["Code", *range(99)], value=[85, *stations["value"][1:]]).to_csv("s.csv")
    flags = "--stations s.csv --station-units degC --method kalman --members 1"
    assert main([*command, *flags.split()]) == 0
    out, err = capsys.readouterr()
    assert "Code: implausible value" in err
    assert all(f"Read {role}: " in out for role in ("coarse", "terrain", "stations"))
    result = xr.load_dataset("out.nc")
    assert f"{json.loads(result.leave_one_out)['drift-kriging']['rmse']:.2f}" in out
    files = {"coarse": "coarse.nc", "terrain": "terrain.nc", "stations": "s.csv"}
    assert json.loads(result.inputs) == files


def test_the_command_notes_cells_unlike_those_of_training(command, capsys):
    assert main([*command, "--resolution=12", "--method=bilinear"]) == 0
    assert "km wide; the model was trained on" in capsys.readouterr().err


def test_real_era5_and_a_national_grid_give_a_geotiff_in_one_command(shared, tmp_path, capsys):
    folder, out = shared / "cornwall-2018-05", tmp_path / "out.tif"
    files = {"coarse": "data_stream-oper_stepType-instant.nc", "terrain": "dtmm.tif"}
    command = ["downscale", *(f"--{role}={folder / name}" for role, name in files.items())]
    command += f"--out {out} --daily maximum --dates 2018-05-07 2018-05-08 --members 2".split()
    assert main(command) == 2
    assert "--terrain-units" in capsys.readouterr().err
    assert main([*command, "--terrain-units", "m"]) == 0
    assert "the model was trained on" not in capsys.readouterr().err
    with rasterio.open(out) as result, rasterio.open(folder / "dtmm.tif") as dem:
        assert result.descriptions[1] == "posterior_mean 2018-05-08"
        assert result.crs == dem.crs
        np.testing.assert_allclose(result.bounds, dem.bounds, atol=0.01)
        np.testing.assert_array_equal(np.isnan(result.read(1)), np.isnan(dem.read(1)))
        assert "coarse_land" in result.tags()["inputs"]


def test_a_plain_job_imports_no_projection_or_raster_library(command):
    command = [sys.executable, "-X", "importtime", "-m", "finefield.app", *command]
    done = subprocess.run(
        [*command, "--method=bilinear"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "xarray" in imported
    assert not imported & {"pyproj", "rasterio", "cfgrib", "zarr", "dask.array"}


def test_help_does_not_import_the_numerical_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "finefield.app", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "downscale" in done.stdout
    assert "numpy" not in done.stderr


def test_evaluate_resumes_to_the_same_table_and_refuses_other_settings(
    tmp_path, monkeypatch, capsys
):
    def evaluate(folder, *more):
        methods = ["--methods", "kalman-sda", "nearest", "--densities", "0.1", "5"]
        return main(["evaluate", "--out", str(tmp_path / folder), *STUDY, *methods, *more])

    assert evaluate("whole") == 0
    solve, calls = study.solve, []

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return solve(*arguments)

    monkeypatch.setattr(study, "solve", interrupted_once)
    assert (evaluate("resumed"), evaluate("resumed"), len(calls)) == (130, 0, 8 + 1)
    whole, resumed = (pd.read_csv(tmp_path / name / "scores.csv") for name in ("whole", "resumed"))
    pd.testing.assert_frame_equal(whole, resumed)
    rmse = whole.pivot_table("rmse", "density", "method")
    assert rmse.loc[5, "kalman-sda"] < rmse.loc[5, "nearest"] < rmse.loc[0.1, "nearest"]

    report = (tmp_path / "whole" / "report.html").read_text("utf-8")
    assert f"{rmse.loc[5, 'nearest']:.3f}" in report
    assert report.count("data:image/png") == 6
    assert "<b>" not in report

    assert evaluate("whole", "--noise", "0.5") == 2
    assert "other settings" in capsys.readouterr().err


def test_evaluate_takes_users_files_and_drops_cases_at_sea(tmp_path, monkeypatch, truth, terrain):
    monkeypatch.chdir(tmp_path)
    truth.assign_coords(lon=truth.lon.astype("f4"))[::-1].to_netcdf("=mine.nc")
    terrain[:, :20] = np.nan
    terrain.to_netcdf("terrain.nc")
    flags = "--truth =mine.nc --terrain terrain.nc --factor 8 --layout grid --most-invalid 5 "
    flags += "--regions coast=-109,37,-107,40 land=-107,37,-105,40 --thresholds 20 25 "
    flags += "--methods kalman --densities 1 --mask-seeds 0 1 --out study"
    assert main(["evaluate", *flags.split()]) == 0
    table = pd.read_csv("study/scores.csv")
    assert table[["series", "region"]].drop_duplicates().values.tolist() == [["'=mine", "land"]]
    assert table["rmse"].nunique() == 2
    assert table["brier_25"].between(0.001, 0.1).all()


def test_sweep_marks_divergence_and_draws_a_figure(tmp_path):
    flags = [
        "--densities",
        "5",
        "--guidance",
        "0.2",
        "50",
        "--methods",
        "sda",
        "kalman-sda",
        "nearest",
    ]
    assert main(["sweep", "--out", str(tmp_path), *STUDY, "--dates", "2011-09-30", *flags]) == 0
    table = pd.read_csv(tmp_path / "scores.csv").set_index(["method", "guidance"])
    assert table.index[table["diverged"] == 1].tolist() == [("sda", "50.0")]
    assert "diverged" in (tmp_path / "sweep.svg").read_text("utf-8")
