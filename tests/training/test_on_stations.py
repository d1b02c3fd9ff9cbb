"""Training on station tables."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.training import exercises
from finefield.training.recipe import load_recipe
from finefield.training.stations.groups import draw_groups, student_loss
from finefield.training.stations.sources import StationSource

FLAGS = "--stations stations.csv --station-units degC --terrain terrain.nc --statistic maximum"


@pytest.fixture
def readings(folder, fine, monkeypatch):
    """Sixty stations for ten days, in a world whose hollows are far colder than the model's."""
    monkeypatch.chdir(folder)
    terrain = xr.load_dataarray("terrain.nc")
    hollow = terrain.rolling(lat=5, lon=5, center=True, min_periods=1).mean() - terrain
    table = (fine - hollow / 60).to_dataframe("value").join(terrain.to_dataframe("elevation"))
    chosen = np.random.default_rng(0).permutation(terrain.size)[:60]
    table = table.iloc[(chosen + terrain.size * np.arange(10)[:, None]).ravel()].reset_index()
    table[["lon", "lat", "elevation", "time", "value"]].to_csv("stations.csv", index=False)
    return table


def test_stations_alone_fine_tune_the_station_network_and_nothing_else(readings, model, capsys):
    assert main(f"train {FLAGS} --steps 40 --out mine.safetensors".split()) == 0
    printed, mine = capsys.readouterr().out, finefield.load_model("mine.safetensors").model
    assert "It improves on the starting model" in printed
    assert "This rests on 2 validation days. That is too few" in printed
    ours, theirs = mine.state_dict(), model.model.state_dict()
    changed = {name.split(".")[0] for name in ours if not torch.equal(ours[name], theirs[name])}
    assert changed == {"stations"}
    assert mine.config.statistics == ("maximum",)
    assert mine.config.cell_km == model.model.config.cell_km


def test_a_coarse_models_errors_at_the_stations_set_the_spread_under_it(readings, fine, model):
    shifts = xr.DataArray(6.0 * (-1) ** np.arange(10), {"time": fine["time"]})
    coarse = (fine + shifts).coarsen(lat=8, lon=8).mean().assign_attrs(fine.attrs)
    coarse.rename("tasmax").to_netcdf("poor.nc")
    assert main(f"train {FLAGS} --coarse poor.nc --steps 2 --out mine.safetensors".split()) == 0
    terrain, options = xr.load_dataarray("terrain.nc"), {"method": "kalman", "members": 1}
    before, after = (
        one.downscale(coarse[0], terrain, points=readings[:60], **options).point_spread.mean()
        for one in (model, finefield.load_model("mine.safetensors"))
    )
    assert after > 1.4 * before


@pytest.mark.parametrize("box", [None, (-110, 30, -106.5, 50)])
def test_training_never_sees_the_stations_or_the_days_that_validate(readings, folder, box):
    keys = {"stations": "stations.csv", "station_units": "degC", "terrain": "terrain.nc"}
    recipe = load_recipe("fine-tune", sources=[keys | {"statistic": "mean", "validation_box": box}])
    source = StationSource(recipe.sources[0], folder, box is None, {})
    (trained, days), (validated, later) = (
        draw_groups([source], split, 30, [0]) for split in ("training", "validation")
    )
    scored = set(validated.heights[validated.scored].tolist())
    assert scored
    assert not scored & set(trained.heights.flatten().tolist())
    assert box or not days & later


def test_a_run_resumes_only_on_the_same_readings(readings, monkeypatch, capsys):
    def interrupted(*_):
        raise KeyboardInterrupt

    line = f"train {FLAGS} --steps 4 --out mine.safetensors".split()
    with monkeypatch.context() as patch:
        patch.setattr(exercises.OnStations, "finish", interrupted)
        assert main(line) == 130
    table = pd.read_csv("stations.csv")
    table.loc[300, "value"] += 1
    table.to_csv("stations.csv", index=False)
    assert main(line) == 2
    assert "other data" in capsys.readouterr().err


def test_the_loss_is_least_at_the_covariance_that_made_the_data():
    torch.manual_seed(0)
    true = 0.5 + torch.eye(6)
    scales = (10 / torch.distributions.Chi2(12.0).sample((4000, 1))).sqrt()
    residuals = scales * torch.randn(4000, 6) @ torch.linalg.cholesky(true).T
    np.testing.assert_allclose(residuals.T.cov(), true, atol=0.12)
    losses = [student_loss(residuals, factor * true, 6) for factor in (0.85, 1, 1.15)]
    assert np.argmin(losses) == 1
