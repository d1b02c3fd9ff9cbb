"""The dashboard with real stations: from them alone, and beside a coarse field."""

import re
from urllib.parse import urlencode

import numpy as np
import pytest
import xarray as xr
from browser import serving
from playwright.sync_api import expect

import finefield
from finefield.app.dashboard.page import TABS
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import station_source
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.export import snippet
from finefield.experiments.trial import Table


def test_the_snippet_of_the_station_sample_gives_the_same_members():
    source = station_source("station maxima")
    state, service = State(source), Service(source, Runner())
    state.param.update(members=2, region="Mountains", added=((60, 70, 0.0),))
    exec(snippet(source, state.request), names := {})
    xr.testing.assert_equal(names["result"], service.dataset(state.request))
    outcome = service.outcome(state.request, Ticket())
    added = outcome.stations.query("name == 'Added'")
    assert added["weight"].item() == 1
    assert outcome.reference.coarse is None
    assert abs(np.nanmean(outcome.reference.guess - outcome.estimate.mean.numpy())) < 2


def test_minima_uploaded_to_maps_of_maxima_are_refused():
    source = station_source("station maxima")
    state = State(source)
    state.param.update(
        stations="Uploaded", upload=Table.of(finefield.load_sample("stations").minima)
    )
    with pytest.raises(finefield.InputError, match="is a minimum") as refusal:
        Service(source, Runner()).task(state.request, Ticket())
    assert "coarse" not in str(refusal.value)


FIRST_SNIPPET = """import finefield
from finefield.experiments.trial import Edits, Network, Trial

model, data = finefield.load_model('temperature'), finefield.load_sample('temperature')
trial = Trial(model, data, 0, (-109.1, 36.9, -102.0, 41.1), True)
network = Network(density=1.0, layout='random', noise=0.5, seed=0)
stations = trial.stations(network, Edits(added=(), removed=()))
result = trial.downscale(stations, method='kalman-sda', members=1, guidance=1.0, obs_error=0.5)
"""


def test_a_snippet_of_the_first_release_still_gives_the_pages_members(service):
    state = State(service.source)
    state.param.update(members=1, region="Colorado")
    exec(FIRST_SNIPPET, names := {})
    xr.testing.assert_equal(names["result"], service.dataset(state.request))


def test_real_stations_mean_real_air_and_an_estimated_error(service, stations):
    state = State(service.source)
    state.param.update(members=2, region="Colorado")
    assert (state.request.settings.represents, state.request.settings.obs_error) == (
        "analysis",
        0.5,
    )
    state.param.update(stations="Uploaded", upload=Table.of(stations, "None"))
    assert (state.request.settings.represents, state.request.settings.obs_error) == ("air", None)
    air = service.dataset(state.request)
    state.represents = "analysis"
    analysis = service.dataset(state.request)
    assert air["spread"].mean() > analysis["spread"].mean()
    assert '"represents": "air"' in air.attrs["settings"]
    assert "represents='analysis'" in snippet(service.source, state.request)


def test_no_tab_of_the_station_sample_shows_a_coarse_field(visitor):
    page = visitor.open(members=2).page
    visitor.choose("variable", "station minima")
    visitor.settle("1992-01-01")
    expect(page.locator(".read-as")).to_contain_text("a month's mean of each day's minimum")
    expect(page.locator(".error")).to_contain_text(re.compile(r"about \d\.\d K"))
    expect(visitor.control("represents")).to_be_hidden()
    assert -20 < np.nanmean(visitor.image("guess")) < -5
    for tab in [name for name in TABS if name not in ("Maps", "Projections", "Exact case")]:
        visitor.press(tab)
        expect(page).to_have_url(re.compile(re.escape(urlencode({"tab": tab}))))
        visitor.settle()
        assert not page.get_by_role("option", name=re.compile("Coarse|bilinear|^sda")).count()
        expect(page.locator(".failure")).to_have_count(int(tab == "Sweep"))
    visitor.press("Scores and spectra")
    expect(page.locator(".scores")).to_contain_text(re.compile(r"Coverage.*\d\d%", re.S))
    visitor.choose("stations", "Uploaded")
    expect(page.locator(".failure")).to_contain_text("from stations alone")
    table = b"lon,lat,tmin (degC)\n-106.5,39,-12\n-104,39,-6\n"
    upload = {"name": "mine.csv", "mimeType": "text/csv", "buffer": table}
    visitor.control("upload", "input").set_input_files(upload)
    expect(page.locator(".stations")).to_contain_text("2 stations")


def test_own_stations_alone_show_their_outlier_and_their_result_opens(arrive, model, tmp_path):
    sample = finefield.load_sample("stations")
    terrain = sample.terrain.sel(lat=slice(38, 40), lon=slice(-108, -104))
    terrain.to_netcdf(tmp_path / "terrain.nc")
    rows = sample.maxima.query("time.dt.year == 1990 and time.dt.month == 7")
    rows = rows[["name", "lon", "lat", "elevation", "value"]].copy()
    rows.loc[rows["name"].str.startswith("BUENA VISTA"), "value"] += 15
    rows.to_csv(tmp_path / "stations.csv")
    flags = [f"--terrain={tmp_path / 'terrain.nc'}", f"--stations={tmp_path / 'stations.csv'}"]
    flags += ["--station-units=degC", "--statistic=maximum"]
    with serving(tmp_path, "finefield.app", "serve", *flags) as server:
        visitor = arrive(server).open(members=2)
        expect(visitor.page.locator(".outliers")).to_contain_text(re.compile("BUENA VISTA.*t 0.0"))
        assert "plus" in visitor.column("mean", "marker", "marks")
        visitor.tick("estimate_error")
        expect(visitor.control("obs_error")).to_be_visible()
        expect(visitor.page).to_have_url(re.compile("estimate_error=false"))
        visitor.page.close()

    result = model.downscale(None, terrain, observations=rows, points=rows, members=2)
    result.to_netcdf(tmp_path / "run.nc")
    with serving(tmp_path, "finefield.app", "serve", f"--result={tmp_path / 'run.nc'}") as server:
        visitor = arrive(server).open()
        assert visitor.image("result") == pytest.approx(result["posterior_mean"].values, abs=1e-3)
        visitor.page.close()
