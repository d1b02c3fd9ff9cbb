"""`finefield evaluate` on real inputs: stations, a coarse field, and two models."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.core.checkpoint import save_checkpoint

STATIONS = "--terrain terrain.nc --stations stations.csv --station-units degC --folds 2 --members 2"
GRIDS = "--terrain terrain.nc --truth truth.nc"


def evaluate(line):
    return main(["evaluate", "--out", "out", *line.split()])


@pytest.fixture(autouse=True)
def files(sample, tmp_path, monkeypatch):
    """Two days, under a coarse field that is 3 K too warm."""
    monkeypatch.chdir(tmp_path)
    window = slice(320, 352), slice(384, 432)
    truth = xr.concat([sample.truth(day)[window] for day in (0, 1)], "time")
    truth.to_netcdf("truth.nc")
    sample.terrain[window].to_netcdf("terrain.nc")
    coarse = truth.coarsen(lat=8, lon=8).mean(keep_attrs=True)
    coarse.copy(data=coarse.values + 3).to_netcdf("coarse.nc")
    table = truth[:, 3::7, 3::7].to_dataframe("value").reset_index()
    table.assign(name=[f"=<b>{n % 35}" for n in table.index]).to_csv("stations.csv", index=False)


@pytest.fixture
def other_model():
    model = finefield.load_model().model
    generator = torch.Generator().manual_seed(0)
    for weights in model.background.parameters():
        weights += 0.01 * torch.randn(weights.shape, generator=generator)
    save_checkpoint(model, Path("other.safetensors"))


def test_two_models_are_scored_at_withheld_stations(other_model, capsys):
    line = f"{STATIONS} --coarse coarse.nc --model temperature --model other.safetensors"
    assert evaluate(line) == 0
    scores = pd.read_csv("out/scores.csv", index_col="method")
    assert (scores[["readings", "times"]] == [70, 2]).all(axis=None)
    assert scores.loc["first-guess", "bias"] == pytest.approx(3, abs=0.3)
    ours, other = (
        scores.loc[f"kalman-sda, {name}"] for name in ("temperature", "other.safetensors")
    )
    assert 1 == ours["ratio"] != other["ratio"]
    assert ours["rmse"] < 1.5
    assert ours["coverage"] > 0.7
    report = Path("out/report.html").read_text("utf-8")
    for text in (report, capsys.readouterr().out):  # they round to fewer digits than the CSV
        assert pytest.approx(other["rmse"], abs=6e-4) in map(
            float, re.findall(r"\d\.\d{3}\b", text)
        )
    assert "<b>" not in report
    assert pd.read_csv("out/predictions.csv")["name"].str.startswith("'=").all()
    assert evaluate(line) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_stations_alone_are_scored_with_a_number_given():
    assert evaluate(f"{STATIONS} --given 10 --dates 2011-09-30 --methods kalman nearest") == 0
    scores = pd.read_csv("out/scores.csv")
    assert scores["readings"].tolist() == [2 * 25, 2 * 25]
    assert scores["ratio_low"].isna().all()


def test_grids_are_scored_under_the_real_coarse_field_and_again_if_it_changes():
    def bias():
        assert evaluate(f"{GRIDS} --coarse coarse.nc --methods first-guess --densities 1") == 0
        return pd.read_csv("out/scores.csv")["bias"]

    np.testing.assert_allclose(bias(), [3, 3], atol=0.2)
    coarse = xr.load_dataarray("coarse.nc")
    coarse.copy(data=coarse.values - 4).to_netcdf("coarse.nc")
    np.testing.assert_allclose(bias(), [-1, -1], atol=0.2)


def test_two_models_are_compared_on_grids(other_model, capsys):
    line = "--factor 8 --densities 2 --methods nearest kalman --model temperature other.safetensors"
    assert evaluate(f"{GRIDS} {line}") == 0
    rmse = pd.read_csv("out/scores.csv").groupby(["method", "model"], sort=False)["rmse"].mean()
    assert rmse.index.get_level_values("method").tolist() == ["nearest", "kalman", "kalman"]
    assert f"{rmse.iloc[2] / rmse.iloc[1]:.3f};" in capsys.readouterr().out
    assert "Against kalman, temperature" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{STATIONS} --densities 1", "--densities is for"),
        (f"{STATIONS} --truth truth.nc", "not both"),
        (f"{STATIONS} --given 35", "No withheld station"),
        (f"{STATIONS} --model temperature precipitation", "different variables"),
        (f"{GRIDS} --folds 3", "--folds is for"),
        (f"{GRIDS} --daily mean", "--daily needs"),
        (f"{GRIDS} --coarse coarse.nc --factor 4", "--factor is for"),
        ("--terrain terrain.nc --coarse coarse.nc", "Give --truth"),
    ],
)
def test_flags_that_would_be_ignored_are_refused(line, words, capsys):
    assert evaluate(line) == 2
    assert words in capsys.readouterr().err
