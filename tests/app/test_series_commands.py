"""`finefield learn` and `finefield extremes`, from files to stores that resume."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.data.extremes import one_extreme
from finefield.runs import learning, merging

FILES = "--coarse coarse.nc --terrain terrain.nc --stations stations.csv --station-units degC"
QUICK = "--method kalman --members 2 --points points.csv"


@pytest.fixture(autouse=True)
def files(sample, tmp_path, monkeypatch):
    """Three days of tasmin and tasmax, and stations that read 3 K warmer on the first two."""
    monkeypatch.chdir(tmp_path)
    terrain, fine = (field[304:336, 384:432] for field in (sample.terrain, sample.truth(0)))
    high = fine.drop_vars("time").expand_dims(time=pd.date_range("2011-07-01", periods=3))
    days = xr.Dataset({"tasmin": high.copy(data=high - 2), "tasmax": high})
    days["tasmin"].attrs["cell_methods"] = "time: minimum"
    days.coarsen(lat=8, lon=8).mean(keep_attrs=True).to_netcdf("coarse.nc")
    terrain.to_netcdf("terrain.nc")
    table = (
        days.isel(time=[0, 1], lat=slice(3, None, 9), lon=slice(3, None, 9)) + 3
    ).to_dataframe()
    table.to_csv("stations.csv")
    table.reset_index()[["lon", "lat"]][:3].to_csv("points.csv", index=False)


def interrupted(monkeypatch, module, name, after):
    """Ctrl-C comes at one call of a function. Gives the list of its calls."""
    calls, function = [], getattr(module, name)

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(module, name, counted)
    return calls


def test_learning_resumes_and_its_record_serves_downscale_and_evaluate(monkeypatch, tmp_path):
    files = f"{FILES} --variable tasmax --station-value tasmax"
    calls = interrupted(monkeypatch, learning, "_survey", after=1)
    assert [main(f"learn {files} --out record.nc".split()) for _ in range(2)] == [130, 0]
    assert [step for _, step, _ in calls] == [0, 1, 1]
    assert not list(tmp_path.glob(".*"))
    for name, flag in (("saved", "--record record.nc"), ("learned", "--learn"), ("plain", "")):
        assert main(f"downscale {files} {QUICK} {flag} --out {name}.nc".split()) == 0
    saved, learned, plain = (xr.load_dataset(f"{n}.nc") for n in ("saved", "learned", "plain"))
    np.testing.assert_allclose(saved.ensemble, learned.ensemble, atol=1e-4)
    assert (saved.posterior_mean - plain.posterior_mean)[2].mean() > 1

    scores = f"evaluate {files} --methods kalman --folds 2 --dates 2011-07-01 2011-07-01 --out"
    assert main(f"{scores} with --record record.nc".split()) == main(f"{scores} no".split()) == 0
    with_it, without = (pd.read_csv(f"{name}/predictions.csv") for name in ("with", "no"))
    assert with_it["spread"].mean() < without["spread"].mean() - 0.05


def test_both_extremes_resume_to_the_store_that_a_file_holds(monkeypatch, tmp_path):
    command = f"extremes {FILES} {QUICK} --learn --out"
    assert main(f"{command} both.nc".split()) == 0
    monkeypatch.setattr(merging, "DATES_AT_ONCE", 2)
    interrupted(monkeypatch, merging, "_lazy", after=2)
    line = f"{command} both.zarr --workers 1".split()
    assert main(line) == 130
    assert not (tmp_path / "both.zarr").exists()
    assert [main(line), main(line)] == [0, 2]
    assert not (tmp_path / "both.zarr.parts").exists()
    file, store = map(finefield.open_result, ("both.nc", "both.zarr"))
    assert file.keys() == store.keys()
    for name in ("tasmin", "tasmax", "tasmax_point_ensemble", "tasmin_observation_fate"):
        np.testing.assert_allclose(store[name], file[name], atol=0.05)
    assert (store.tasmin <= store.tasmax).all()
    assert store.tasmin.cell_methods == "time: minimum"
    points = pd.read_csv("both.zarr.points.tasmin.csv")
    np.testing.assert_allclose(points["mean"], file.tasmin_point_mean.values.ravel(), atol=0.05)
    frost = finefield.hazard(one_extreme(store, "minimum"), 60, below=True)
    assert (frost.chance == 1).all()
