"""Sweeps, their regimes, the warning that needs no truth, and the case with an exact posterior."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import finefield
from finefield.diagnostics.skill import gaussian_crps, summarise
from finefield.errors import InputError
from finefield.experiments import study
from finefield.experiments.exact import ExactCase
from finefield.experiments.study import Protocol, Study
from finefield.experiments.sweep import Sweep
from finefield.experiments.trial import Network, Trial
from finefield.methods import Estimate
from finefield.settings import Settings

BOX = (-108.0, 38.0, -106.0, 40.0)


def row(scores, diverged=0, worse=0, along="guidance"):
    """One row of a sweep, whose first axis takes the values 1, 2, 3 and so on."""
    runs = {"x": 1 + np.arange(len(scores)), "crps": scores, "diverged": diverged}
    runs = pd.DataFrame(runs).assign(method="sda", y=1.0, worse_than_prior=worse)
    return Sweep({along: (), "density": ()}).classify(runs, "crps")


@pytest.mark.parametrize(
    ("along", "before", "after"),
    [
        ("guidance", "too weak", "overfitted"),
        ("gamma", "overfitted", "too weak"),
        ("steps", "worse", "worse"),
    ],
)
def test_regimes_lie_on_either_side_of_the_best_score(along, before, after):
    table = row([0.5, 0.4, 0.405, 0.45, 0.3, 0.2], [0] * 5 + [1], [0, 0, 0, 0, 1, 0], along)
    assert list(table["regime"]) == [before, "best", "best", after, "overfitted", "diverged"]
    assert list(table["x"][table["best"]]) == [2]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.1, 9), st.sampled_from([0, 0, 1, np.nan])), min_size=1))
def test_only_a_finished_row_has_a_best_and_it_is_the_lowest_stable_score(cells):
    scores, diverged = np.array(cells).T
    table = row(np.where(np.isnan(diverged), np.nan, scores), diverged)
    has_best = (diverged == 0).any() and not np.isnan(diverged).any()
    assert list(table["score"][table["best"]]) == ([min(scores[diverged == 0])] if has_best else [])
    assert table["regime"].eq("best").any() == has_best


def test_a_sweep_of_other_axes_runs_each_distinct_run_once_and_resumes(
    model, sample, tmp_path, monkeypatch
):
    axes = {"steps": ["3", 2], "noise": [0, 2]}
    sweep = Sweep(axes, ["sda", "nearest"], [0, 1], {"guidance": 0.1, "density": 5})
    assert len(sweep.runs) == 2 * (4 + 2)  # nearest has no steps

    def regimes():
        own = Study(model, sample, Protocol(members=2, obs_error=1.0), tmp_path)
        return sweep.regimes(own.run([(0, "box", BOX)], sweep.runs))

    table = regimes()
    scores = table.set_index(["method", "x", "y"])["score"]
    assert scores["sda"].nunique() == 4
    assert scores["nearest", 2, 0] == scores["nearest", 3, 0] < 0.6 * scores["nearest", 3, 2]
    assert (table["low"] < table["high"]).all()  # the seeds differ
    monkeypatch.setattr(study, "solve", None)
    pd.testing.assert_frame_equal(regimes(), table)


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ({"colour": (), "density": ()}, "'colour' cannot be swept"),
        ({"density": ()}, "two axes"),
        ({"steps": ["many"], "density": ()}, "Steps takes numbers"),
        ({"steps": [2.5], "density": ()}, "steps must be a whole number"),
        ({"layout": ["ring"], "density": ()}, "no layout 'ring'"),
        ({"density": ["auto"], "steps": ()}, "takes numbers, not 'auto'"),
    ],
)
def test_a_bad_axis_is_refused_before_anything_runs(axes, words):
    with pytest.raises(InputError, match=words):
        _ = Sweep(axes).runs


def test_the_fair_scores_of_two_members_are_those_of_their_closed_form():
    torch.manual_seed(0)
    truth, members = torch.randn(200, 200).numpy(), torch.randn(2, 200, 200)
    sampled, closed = (
        summarise(Estimate(mean, members), truth, np.zeros(truth.shape, bool))
        for mean in (members.mean(0), torch.zeros(200, 200))
    )
    assert sampled["rmse"] == pytest.approx(1.5**0.5, rel=0.02)
    assert sampled["fair_rmse"] == pytest.approx(1, rel=0.02)
    assert closed["fair_rmse"] == closed["rmse"]
    assert sampled["crps"] == pytest.approx(gaussian_crps(truth, np.ones_like(truth)), rel=0.02)


@pytest.mark.parametrize(("strength", "tile", "is_worse"), [(0.35, 64, 0), (1, 64, 1), (1, 32, 1)])
def test_a_run_that_is_worse_than_no_stations_says_so_without_the_truth(
    model, sample, strength, tile, is_worse
):
    trial = Trial(model, sample, 0, BOX)
    given = sample.coarse(0), sample.terrain, BOX, trial.stations(Network(10.0, noise=0.5))
    options = {"members": 2, "obs_error": 0.5, "represents": "analysis"}
    options["climatology"] = sample.climatology(0)
    guided = model.downscale(*given, method="sda", guidance=strength, tile=tile, **options)
    unguided = model.downscale(*given, method="prior", **options)
    errors = [(run.posterior_mean.values - trial.truth.values) ** 2 for run in (guided, unguided)]
    assert (errors[0].mean() > errors[1].mean()) == is_worse
    assert (guided.worse_than_prior, guided.diverged, unguided.worse_than_prior) == (is_worse, 0, 0)
    assert ("worse than no stations" in guided.notes) == is_worse
    if is_worse:
        with pytest.raises(InputError, match="worse than no stations"):
            finefield.hazard(guided, 20)


@pytest.fixture(scope="module")
def exact():
    return ExactCase()


@pytest.mark.parametrize("density", [0.1, 1, 10])
def test_our_sampler_has_the_exact_posteriors_mean_and_spread(exact, density):
    errors = exact.errors(density, Settings("kalman-flow", 200))
    assert errors["spread_ratio"] == pytest.approx(1, abs=0.05)
    assert errors["mean_error"] < 2 * 200**-0.5  # the members' own sampling noise is half this


def test_moment_matching_is_near_the_exact_posterior_where_the_other_schemes_are_not(exact):
    sda, dps, mmps = (exact.errors(5, Settings(name, 64)) for name in ("sda", "dps", "mmps"))
    assert mmps["spread_ratio"] == pytest.approx(1, abs=0.07)
    assert mmps["mean_error"] < 0.2 < dps["mean_error"] < sda["mean_error"] < 0.6
    assert sda["spread_ratio"] < 0.9 < dps["spread_ratio"] < 1.05
    assert exact.errors(10, Settings("sda", 2))["diverged"]
