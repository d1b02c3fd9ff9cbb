from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield import InputError
from finefield.app.dashboard import hosting
from finefield.app.dashboard import service as module
from finefield.app.dashboard.disk_cache import DiskCache
from finefield.app.dashboard.exposure import HazardRequest, exposure
from finefield.app.dashboard.laboratory import Plan, sweep
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.scenes import Lesson
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import DRAWN, State
from finefield.app.dashboard.views.export import snippet
from finefield.experiments.trial import Table

CASCADES = 553, 84  # a cell of Puget Sound's region


def chosen(source, **choices):
    state = State(source)
    state.param.update(**{"region": "Puget Sound", "members": 2} | choices)
    return state


@pytest.fixture
def solved(monkeypatch):
    """The methods that have been run. Every result counts as slow."""
    methods, solve = [], module.solve

    def counted(problem, settings, *arguments, **options):
        methods.append(settings.method)
        return solve(problem, settings, *arguments, **options)

    monkeypatch.setattr(module, "solve", counted)
    monkeypatch.setattr(module, "WORTH_STORING", -1)
    return methods


@pytest.mark.parametrize(
    "choices",
    [
        {"day": 2, "density": 5.0, "guidance": 4.0, "members": 3, "obs_error": 0.85},
        {"method": "sda", "automatic": True, "members": 1, "use_climatology": False},
        {"method": "shepard", "add_noise": False, "added": ((*CASCADES, 1.5),)},
    ],
)
def test_the_snippet_reproduces_the_view_exactly(service, choices):
    request = chosen(service.source, **choices).request
    exec(snippet(service.source, request), names := {})
    xr.testing.assert_identical(names["result"], service.dataset(request))


def test_warmed_scenes_outlive_the_server(source, solved, tmp_path):
    choices = {"region": "Puget Sound", "members": 1, "span": 1, "method_a": "nearest"}
    source = replace(source, scenes={"One": Lesson("", choices)})
    before, after = (Service(source, Runner(), DiskCache(tmp_path)) for _ in range(2))
    hosting.warm_scenes(before)
    assert sorted(solved) == ["kalman-sda", "nearest"]
    for request in chosen(source, **choices).compared:
        kept, made = (s.outcome(request, Ticket()).estimate for s in (after, before))
        torch.testing.assert_close(kept.members, made.members, rtol=0, atol=0, equal_nan=True)
        assert kept.guidance == made.guidance
    assert len(solved) == 2


def test_a_visitors_own_stations_are_neither_stored_nor_mixed_up(source, solved, tmp_path):
    def table(value):
        return Table.of(pd.DataFrame({"lon": [-121.5], "lat": [47.0], "value": [value]}))

    own = [{"stations": "Uploaded", "upload": table(value)} for value in (15.0, 16.0)]
    own.append({"added": ((*CASCADES, 1.0),)})
    for _ in range(2):
        service = Service(source, Runner(), DiskCache(tmp_path))
        outcomes = [
            service.outcome(chosen(source, method="kalman", **c).request, Ticket()) for c in own
        ]
    assert len(solved) == 6
    assert len({float(outcome.estimate.mean.nanmean()) for outcome in outcomes}) == 3


@pytest.mark.parametrize(
    ("choices", "work", "reason"),
    [
        ({"region": DRAWN, "box": (-120, 28, -75, 48)}, "maps", "takes 300,000"),
        ({"region": DRAWN, "box": (-110, 40, -109.9, 45)}, "maps", "each side needs 8"),
        ({"region": "Western states", "method": "sda", "members": 32}, "maps", "32 members of sda"),
        ({"region": "Western states", "seeds": 2}, "sweep", "× 96 runs of kalman-sda"),
        ({"region": "Rockies", "method": "sda", "members": 16}, "period", "× 4 runs of sda"),
    ],
)
def test_work_beyond_the_limits_is_refused_before_any_is_done(service, choices, work, reason):
    state = chosen(service.source, **choices)
    hazard_request = HazardRequest(
        tuple(map(state.request.on, state.period)), 30, False, False, False
    )
    steps = {
        "maps": service.refine(state.request, Ticket()),
        "sweep": sweep(service, Plan.of(state), Ticket()),
        "period": exposure(service, hazard_request, Ticket()),
    }
    with pytest.raises(InputError, match=reason):
        next(steps[work])
    assert not service.runner.cache


def hazards_of(service, **choices):
    state = chosen(service.source, **choices)
    hazard_request = HazardRequest(
        tuple(map(state.request.on, state.period)), 16, False, False, False
    )
    return next(exposure(service, hazard_request, Ticket()))


def test_the_pages_hazards_are_those_of_its_exported_results(service):
    shown = hazards_of(service, span=2)
    names = ["ensemble", "posterior_mean", "spread"]
    maps = [service.dataset(request)[names] for request in shown.hazard_request.requests]
    expected = finefield.hazard(xr.concat(maps, "time"), 16).sortby("lat")
    for name in ("chance", "area", "longest_spell", "excess"):
        np.testing.assert_allclose(shown.found["Members"][name], expected[name], rtol=1e-5)


def test_the_page_has_no_hazards_for_a_run_that_diverged(service):
    with pytest.raises(InputError, match="diverged"):
        hazards_of(service, method="sda", guidance=50.0, members=1, span=1)
