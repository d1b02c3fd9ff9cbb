"""Every interface goes through `Job`, so one seed gives the same members through all of them."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.app.commands.own_files import open_source
from finefield.app.dashboard.runner import Runner
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import State
from finefield.core.checkpoint import save_checkpoint
from finefield.data.inputs import Inputs
from finefield.experiments import study
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Network, Trial
from finefield.methods import solve
from finefield.projections.periods import Period
from finefield.projections.run import project

REGION = (-110, 35, -100, 45)
FILES = ["--coarse=coarse.nc", "--terrain=terrain.nc"]
STUDY = "evaluate --truth=truth.nc --terrain=terrain.nc --densities=1 --methods=nearest --out=study"


@pytest.fixture
def threads():
    """Sets torch's count of threads for the rest of the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def testbed(sample, tmp_path, monkeypatch):
    """The same day of two years, on 32 x 48 cells, and its files."""
    monkeypatch.chdir(tmp_path)
    window, years = (slice(320, 352), slice(384, 432)), pd.to_datetime(["2011-09-30", "2012-09-30"])
    truth = xr.concat([sample.truth(day)[window] for day in (0, 1)], "time")
    truth = truth.assign_coords(time=years)
    testbed = Testbed.of({"truth": truth}, sample.terrain[window], factor=8, coarse_error=0)
    xr.concat(map(testbed.coarse, (0, 1)), "time").to_netcdf("coarse.nc")
    truth.to_netcdf("truth.nc")
    testbed.terrain.to_netcdf("terrain.nc")
    return testbed


@pytest.fixture
def inputs(testbed):
    return Inputs.of(xr.load_dataarray("coarse.nc"), testbed.terrain)


def test_one_seed_gives_the_same_members_everywhere(model, testbed, inputs, threads, monkeypatch):
    threads(1)  # as on a cluster's workers
    settings = finefield.Settings(members=2, coarse_error=0.0, represents="analysis")
    expected = model.run(inputs, settings).ensemble.values
    assert np.abs(expected[0] - expected[1]).mean() > 0.1

    flags = ["--members=2", "--coarse-error=0", "--represents=analysis"]
    for out, stored in (("out.nc", expected), ("out.zarr", np.rint(128 * expected) / 128)):
        assert main(["downscale", *FILES, *flags, f"--out={out}"]) == 0
        np.testing.assert_array_equal(finefield.open_result(out).ensemble, stored)

    periods = [Period("now", 2011, 2011), Period("later", 2012, 2012)]
    for step, tally in enumerate(project(model, inputs, periods, settings).tallies.values()):
        np.testing.assert_array_equal(tally.highest.members, expected[:, step])

    estimates, measure = [], study.measure
    monkeypatch.setattr(study, "measure", lambda *a: estimates.append(a[0]) or measure(*a))
    protocol, runs = study.Protocol(members=2), [study.Run(0, 0, "kalman-sda")]
    study.Study(model, testbed, protocol, Path("study")).run([(1, "all", REGION)], runs)
    np.testing.assert_array_equal(estimates[0].members, expected[:, 1])

    state = State(open_source(coarse=[Path("coarse.nc")], terrain=[Path("terrain.nc")]))
    request = state.request.with_(members=2, coarse_error=0.0, represents="analysis")
    exported = Service(state.source, Runner()).dataset(request)
    np.testing.assert_array_equal(exported.ensemble, expected[:, 0])


def test_the_count_of_threads_changes_only_the_last_bits(
    model, coarse, terrain, stations, threads, float32
):
    def members(count):
        threads(count)
        return model.downscale(coarse, terrain, None, stations, members=1).ensemble

    np.testing.assert_allclose(members(1), members(2), atol=1e-4)


@pytest.mark.parametrize("stated", [{"obs_error": 0.5}, {"obs_error": 3}, {"coarse_error": 2}])
def test_solve_obeys_the_errors_that_its_settings_state(model, testbed, stated):
    trial = Trial(model, testbed, 0, REGION)
    task, options = trial.task(Network(2), obs_error=1.5), {"method": "kalman", "members": 1}

    def through_python(**errors):
        errors = {"obs_error": 1.5, "coarse_error": 0, "represents": "analysis"} | errors
        return model.run(trial.inputs, finefield.Settings(**options, **errors), task.stations)

    as_posed, changed = (
        solve(task.problem, finefield.Settings(**options, **errors)).mean for errors in ({}, stated)
    )
    np.testing.assert_array_equal(as_posed, through_python().posterior_mean)
    np.testing.assert_array_equal(changed, through_python(**stated).posterior_mean)
    assert (changed - as_posed).abs().max() > 0.05


@pytest.mark.parametrize("tile", [512, 32])
def test_the_result_holds_the_lapse_rate_of_the_coarse_field(model, terrain, tile):
    heights = terrain.coarsen(lat=8, lon=8).mean()
    coarse = (30 - 0.008 * heights).assign_attrs(units="degC")
    result = model.downscale(coarse, terrain, method="first-guess", tile=tile)
    assert result.lapse_rate.units == "K km-1"
    np.testing.assert_allclose(result.lapse_rate, -8, atol=0.5)


def test_the_result_says_how_each_input_was_read(model, inputs, stations):
    stations = stations.assign(time="2011-09-30")
    stations.attrs["read_as"] = "The column tmax."
    result = model.run(inputs, finefield.Settings("bilinear"), stations)
    assert json.loads(result.read_as) == inputs.read_as | {"stations": "The column tmax."}
    assert {"coarse", "terrain"} <= inputs.read_as.keys()


def test_a_model_of_minima_is_refused_for_maxima(coarse, terrain):
    model = finefield.load_model()
    model.model.config = model.model.config.model_copy(update={"statistics": ("minimum",)})
    with pytest.raises(finefield.InputError, match=r"minimum.* is maximum.*model=.*statistic="):
        model.downscale(coarse, terrain)
    assert model.downscale(coarse, terrain, statistic="minimum", method="bilinear")


def test_a_tiled_projection_agrees_with_one_piece(model, inputs):
    periods = [Period("now", 2011, 2011), Period("later", 2012, 2012)]
    tiled, whole = (project(model, inputs, periods, tile=tile).highest() for tile in (32, 512))
    np.testing.assert_array_equal(tiled.native, whole.native)
    np.testing.assert_allclose(tiled.interpolated, whole.interpolated, atol=1e-4)
    np.testing.assert_allclose(tiled.members, whole.members, atol=0.15)


def test_an_interrupted_projection_says_so_and_resumes(testbed, monkeypatch, capsys):
    from finefield.projections import run

    line = ["project", *FILES, "--periods", "2011-2011", "2012-2012", "--members=2"]
    assert main([*line, "--out=whole.html", "--maps=whole.nc"]) == 0
    fill_date, steps = run.fill_date, []

    def interrupted_once(job, step, *others):
        steps.append(step)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return fill_date(job, step, *others)

    monkeypatch.setattr(run, "fill_date", interrupted_once)
    line += ["--out=resumed.html", "--maps=resumed.nc"]
    assert main(line) == 130
    assert capsys.readouterr().err.endswith("Interrupted. Run it again to resume.\n")
    assert (main(line), steps) == (0, [0, 1, 1])
    xr.testing.assert_identical(xr.load_dataset("resumed.nc"), xr.load_dataset("whole.nc"))
    assert not list(Path().glob(".*"))


def test_a_study_is_not_resumed_under_another_config_or_code(testbed, monkeypatch, capsys):
    assert main(STUDY.split()) == 0
    assert "Read terrain" in capsys.readouterr().out
    other = finefield.load_model().model
    other.config = other.config.model_copy(update={"coarse_error": 3.0})
    save_checkpoint(other, Path("other.safetensors"))
    assert main([*STUDY.split(), "--model=other.safetensors"]) == 2
    assert "model config" in capsys.readouterr().err
    monkeypatch.setattr(study.identity, "of_code", lambda: "other")
    assert main([*STUDY.split(), "--densities=2"]) == 2
    assert "not added to" in capsys.readouterr().err


def test_a_study_computes_again_what_other_data_change(model, testbed):
    def parts(testbed):
        cases, runs = [(0, "all", REGION)], [study.Run(0, 1, "nearest")]
        return study.Study(model, testbed, study.Protocol(), Path("study")).run(cases, runs)["part"]

    minima = {k: v.assign_attrs(cell_methods="time: minimum") for k, v in testbed.truths.items()}
    assert parts(testbed).item() == parts(testbed).item()
    assert parts(testbed).item() != parts(dataclasses.replace(testbed, truths=minima)).item()


def test_no_command_writes_over_its_input(testbed, capsys):
    assert main(STUDY.split()) == 0
    shutil.copy("terrain.nc", "study/scores.csv")
    assert main([*STUDY.split(), "--terrain=study/scores.csv"]) == 2
    assert main(["project", *FILES, "--out=a.html", "--maps=coarse.nc", "--overwrite"]) == 2
    assert capsys.readouterr().err.count("holds an input") == 2


def test_the_time_bounds_are_those_of_the_coarse_values(model, coarse, terrain):
    ends = pd.to_datetime(["2011-09-30 06:00", "2011-10-01 06:00"])
    bounds = np.stack([ends - pd.Timedelta("1D"), ends], axis=1)
    days = xr.concat([coarse, coarse], "time").assign_coords(time=("time", ends, {"bounds": "b"}))
    dataset = days.to_dataset().assign(b=(("time", "end"), bounds))
    result = model.downscale(dataset, terrain, method="bilinear")
    np.testing.assert_array_equal(result.time_bounds, bounds)
