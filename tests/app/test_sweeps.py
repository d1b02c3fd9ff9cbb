"""The Sweep and Exact case tabs, and the flags of `finefield sweep`."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from browser import MODEL

from finefield.app.cli import main
from finefield.app.dashboard import laboratory, limits
from finefield.app.dashboard.disk_cache import DiskCache
from finefield.app.dashboard.laboratory import Plan, sweep
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import DRAWN, State
from finefield.experiments.sweep import Sweep

BOX = (-107.0, 38.0, -106.0, 39.0)
SMALL = {"tab": "Sweep", "region": DRAWN, "box": BOX}


def small_plan(source):
    state = State(source)
    state.param.update(region=DRAWN, box=BOX, steps=8)
    axes = {"guidance": [0.2, 50], "density": [10]}
    return replace(Plan.of(state), sweep=Sweep(axes, ["sda", "kalman-sda"]), row=10)


def finished(service, plan):
    *_, last = sweep(service, plan, Ticket())
    scores = {cell: own["crps"] for cell, own in last.scores.items() if own}
    return last, {(cell.method, cell.x): score for cell, score in scores.items()}


def test_a_slow_scheme_waits_for_its_button_and_then_survives_a_restart(source, tmp_path):
    def started():
        return Service(source, Runner(), DiskCache(tmp_path))

    plan = small_plan(source)
    assert finished(started(), plan)[1].keys() == {("kalman-sda", 0.2), ("kalman-sda", 50)}
    result, scores = finished(started(), replace(plan, presses=1))
    assert [own["diverged"] for own in result.scores.values()] == [0, 1, 0, 0]
    assert finished(started(), plan)[1] == scores


def test_a_scheme_that_is_refused_leaves_the_rest_of_the_sweep_running(service, monkeypatch):
    monkeypatch.setattr(limits, "MOST_SLOW_SWEEP", 10)
    result, scores = finished(service, replace(small_plan(service.source), presses=1))
    assert "this server takes 10" in result.refusal
    assert scores.keys() == {("kalman-sda", 0.2), ("kalman-sda", 50)}


def regimes_on(visitor, plot):
    """The regime of each cell, as (x, y), and the cells that are framed as best."""
    *filled, (_, framed) = visitor.page.evaluate(
        f"""{MODEL}('{plot}').renderers.slice(0, -1).map(({{name, data_source: {{data}}}}) => [
            name, [...data.left].map((x, n) => [x, data.bottom[n]].map(at => Math.round(at + 0.5)))
        ])"""
    )
    return {(x, y): regime for regime, cells in filled for x, y in cells}, framed


def test_the_sweep_marks_only_finished_rows_and_opens_a_cell(visitor):
    visitor.open(**SMALL, steps=8)  # each row takes a few seconds, which leaves time to cancel
    visitor.sees(".sweep-note", re.compile(r"Fair CRPS \(K\)\. 1 case, 1 seed"))
    visitor.sees(visitor.page.get_by_text("Press “Run sda”"))
    regimes, framed = regimes_on(visitor, "heat-reference")
    assert (len(regimes), len(framed)) == (48, 6)
    assert "diverged" not in regimes.values()

    visitor.press("Run sda")
    visitor.until("heat-scheme", "plot.renderers.at(-1).data_source.data.text.some(Boolean)")
    visitor.press("Cancel")
    visitor.settle()
    regimes, framed = regimes_on(visitor, "heat-scheme")
    unfinished = {y for (_, y), name in regimes.items() if name == "unfinished"}
    assert unfinished
    assert not unfinished & {y for _, y in framed}
    assert all(y not in unfinished for (_, y), name in regimes.items() if name == "best")

    visitor.choose("up", "Layout")
    visitor.until("heat-reference", "plot.left[0].axis_label == 'Layout'")
    visitor.choose("up", "Observed cells (%)")
    visitor.until("heat-reference", "plot.left[0].axis_label != 'Layout'")
    visitor.settle()
    visitor.click("heat-reference", 6, 4)
    visitor.settle(re.compile(f"λ = 20.*{laboratory.MEMBERS} members"))
    visitor.sees(visitor.control("density"), "5%")

    visitor.tab("Sweep")
    visitor.choose("stations", "Uploaded")
    visitor.sees(".failure", "Choose synthetic stations")
    visitor.sees(".activity", "Not run")


def test_the_page_says_why_a_scheme_is_refused_and_sweeps_the_rest(visitor):
    visitor.open(wait=False, tab="Sweep", seeds=4)
    visitor.sees(visitor.page.get_by_text("sda cannot be swept here"), "fewer seeds")
    visitor.press("Run sda")
    visitor.page.evaluate("roundTrip()")
    visitor.sees(".activity", "Sweeping")
    assert not visitor.page.locator(".failure").count()


def test_the_exact_case_shows_each_schemes_errors_as_they_come(visitor):
    visitor.open(wait=False, tab="Exact case", guidance=2.0)
    visitor.sees(".exact-note", "128 members, λ = 2")
    assert 0.8 < visitor.column("spread_ratio", "y", "sda")[0] < 1.05
    assert 0 < visitor.column("mean_error", "y", "sda")[0] < 0.5


def test_the_command_sweeps_any_two_settings(tmp_path, capsys):
    flags = "--regions box=-107,38,-106,39 --dates 2011-09-30 --members 2 --methods sda nearest "
    flags += "--vary gamma 0 1 --vary layout grid --guidance 1 --densities 5 --steps 8 --seeds 0 1"
    assert main(["sweep", "--out", str(tmp_path), *flags.split()]) == 0
    table = pd.read_csv(tmp_path / "regimes.csv").set_index(["method", "gamma"])
    assert list(table.loc["sda", "regime"]) == ["diverged", "best"]
    assert "2 runs of 6: diverged" in capsys.readouterr().out
    assert "1 case, 2 seeds, 2 members" in (tmp_path / "regimes.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--vary steps --vary gamma --densities 1 5", "Give --densities one value"),
        ("--vary steps --vary steps", "same setting twice"),
        ("--vary steps --vary gamma --vary churn", "two axes"),
        ("--exact --vary steps", "its own case"),
        ("--exact --methods nearest", "The exact case has no nearest"),
    ],
)
def test_the_command_refuses_what_it_cannot_sweep(tmp_path, capsys, flags, words):
    assert main(["sweep", "--out", str(tmp_path), *flags.split()]) == 2
    assert words in capsys.readouterr().err
