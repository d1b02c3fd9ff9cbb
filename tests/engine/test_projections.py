import dataclasses
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError
from finefield.app.cli import main, parse
from finefield.app.commands.served_impacts import open_projection
from finefield.app.dashboard.projection import ProjectionRequest, projected
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.reports.projection import write_report
from finefield.data.inputs import Inputs
from finefield.projections import periods
from finefield.projections.assessment import Assessment
from finefield.projections.global_mean import read_global_mean
from finefield.projections.periods import Period
from finefield.projections.run import DEFAULTS, project
from finefield.projections.sample import load_projection
from finefield.projections.tally import Histogram, Step, Tally
from finefield.variables import PRECIPITATION

PERIODS = [Period("now", 2001, 2003), Period("later", 2097, 2099)]
YEARS = np.arange(1850, 2100)
RAMP = pd.Series(14 + 0.04 * (YEARS - 1970).clip(0), YEARS)  # 0.04 K a year after 1970


@pytest.fixture(scope="module")
def small():
    """Two by two coarse cells of the sample."""
    whole = load_projection()
    return Inputs.of(whole.coarse, whole.terrain[40:, 60:])


@pytest.fixture(scope="module")
def assessment(model, small):
    return project(model, small, PERIODS)


def weighted_mean(field):
    return field.weighted(np.cos(np.radians(field["lat"]))).mean(["lat", "lon"])


def test_the_sums_agree_with_a_run_that_keeps_every_field(model, small, assessment):
    years = small.coarse["time"].dt.year
    now, later = (
        model.downscale(
            small.coarse[(years >= p.first) & (years <= p.last)],
            small.terrain,
            members=4,
            coarse_error=0,
            persistence=0,
            represents="analysis",
        )
        for p in PERIODS
    )
    change = later["posterior_mean"].mean("time") - now["posterior_mean"].mean("time")
    np.testing.assert_allclose(assessment.change(PERIODS[1])["downscaled"], change, atol=1e-4)
    assert assessment.signals()["downscaled"].item() == pytest.approx(
        weighted_mean(change).item(), abs=1e-4
    )
    assert assessment.percentiles()["now"][50] == pytest.approx(
        now["ensemble"].median().item(), abs=0.05
    )
    spread = weighted_mean(now["ensemble"].var("member", ddof=1)) ** 0.5
    assert assessment.spread_quartiles()["median"]["now"] == pytest.approx(
        spread.median().item(), abs=1e-3
    )
    hottest = weighted_mean(later["ensemble"].mean("member")).idxmax().item()
    assert assessment.highest().date == hottest.strftime("%Y-%m-%d")
    assert assessment.time_step == "year"


def test_the_coarse_signal_comes_through_within_a_thousandth_of_a_kelvin(small, assessment):
    cells = small.coarse.sel(lat=slice(39.5, 41.8), lon=slice(-107.8, -104))
    means = weighted_mean(cells.astype(float)).groupby("time.year").mean()
    signal = means.sel(year=slice(2097, 2099)).mean() - means.sel(year=slice(2001, 2003)).mean()
    assert cells.shape[1:] == (2, 2) and signal > 3
    assert assessment.signals()["downscaled"].item() == pytest.approx(signal.item(), abs=1e-3)
    assert np.ptp(assessment.correction(PERIODS[0])) > 3  # though the mountains were added


def test_four_kelvin_more_in_the_coarse_field_is_four_more_everywhere(model, small, float32):
    warmer = Inputs.of(small.coarse.copy(data=small.coarse.values + 4), small.terrain)
    before, after = (project(model, each, PERIODS).highest().members for each in (small, warmer))
    np.testing.assert_allclose(after - before, 4, atol=0.002)


def test_the_change_maps_do_not_depend_on_the_seed(model, small, assessment):
    other = project(model, small, PERIODS, dataclasses.replace(DEFAULTS, seed=1))
    ours, theirs = (found.beyond_noise(PERIODS[1]) for found in (assessment, other))
    np.testing.assert_array_equal(ours, theirs)
    assert ours.std() > 0.01 and (other.highest().members != assessment.highest().members).any()
    assert assessment.highest(PERIODS[0]).date < "2004" < assessment.highest().date


def test_without_a_closed_form_what_noise_explains_is_masked():
    rng, area, tallies = np.random.default_rng(0), np.ones((20, 20)), {}
    for period, real in zip(PERIODS, (0, 2), strict=True):
        tallies[period] = Tally(area, PRECIPITATION.plausible)
        for _ in range(20):
            members = 10 + rng.normal(size=(4, 20, 20))
            members[:, :2] += real
            tallies[period].add(Step("", 10 * area, 10 * area, members, members.mean(0)))
    found = Assessment(PRECIPITATION, DEFAULTS, "none", "day", area, area, area, tallies)
    kept = found.beyond_noise(PERIODS[1]) != 0
    assert kept[:2].all() and kept[2:].mean() < 0.03


def test_coarse_members_are_pooled_and_keep_their_own_signals(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faster = small.coarse + 2 * (small.coarse["time"].dt.year > 2050)
    xr.concat([small.coarse, faster.assign_attrs(small.coarse.attrs)], "run").to_netcdf("both.nc")
    small.terrain.to_netcdf("terrain.nc")
    line = "--coarse both.nc --terrain terrain.nc --periods 2001-2001 2099-2099 --maps maps.nc"
    assert main(["project", *line.split(), "--coarse-members", "run", "--out", "a.html"]) == 0
    maps = xr.load_dataset("maps.nc")
    changes = maps["temperature_downscaled_members"].diff("period").mean(["lat", "lon", "period"])
    assert changes[1] - changes[0] == pytest.approx(2, abs=0.01)
    pooled = maps["temperature_downscaled"].diff("period").mean()
    assert pooled == pytest.approx(changes.mean().item(), abs=1e-4)
    assert "Each coarse member&#39;s change" in Path("a.html").read_text("utf-8")
    line = line.replace("--coarse", "--projection").replace(
        "--maps maps.nc", "--projection-members run"
    )
    served = open_projection(parse(["serve", *line.split()]))
    request = ProjectionRequest("Unadjusted", served.periods)
    (found,) = projected(served, Runner(), request, Ticket())
    np.testing.assert_allclose(found.assessment.member_signals().squeeze(), changes, atol=0.02)
    assert "Members" in served.diagnostics


def rain(steps):
    """2 mm on 100 km², then 3 mm, with a model that adds 1% and one missing cell."""
    area, tallies = np.array([[20.0, 30.0], [50.0, 7.0]]), {}
    for period, depth in zip(
        [Period("<b>$\\now$", 1, 2), Period("_later", 3, 4)], (2, 3), strict=True
    ):
        tallies[period] = Tally(area, PRECIPITATION.plausible)
        for day in range(steps):
            native = np.full((2, 2), 2.0 * depth * (day % 2))
            members = 1.01 * native * np.array([0.5, 1.5])[:, None, None]
            members[:, 1, 1] = np.nan
            tallies[period].add(
                Step(f"{period.first}-{day}", native, native, members, members.mean(0))
            )
    lon, lat = np.meshgrid([0.0, 0.1], [50.0, 50.1])
    settings = dataclasses.replace(DEFAULTS, members=2)
    return Assessment(PRECIPITATION, settings, "none", "day", lon, lat, area, tallies)


def test_rain_is_judged_by_its_mass_and_dry_days_stay_dry():
    found = rain(4)
    np.testing.assert_allclose(found.offsets(), 1)
    np.testing.assert_allclose(found.masses()["native"], [2e-4, 3e-4])  # 2 mm x 100 km² = 2e8 kg
    assert found.shifts("native")["_later"][[40, 99]].tolist() == [0, pytest.approx(2, abs=0.02)]
    # Members of 0.5 and 1.5 times 4.04 mm on half of the days: a spread of 2.02 mm, over 8 draws.
    assert found.sampling_noise(found.periods[0]) == pytest.approx(2.02 / 8**0.5, rel=0.01)
    table = found.highest_table()
    assert found.highest().date == "3-1"
    assert table.loc["highest cell"].tolist() == pytest.approx([6, 6, 6.06, 0, 0.06])
    assert rain(40).nbytes == found.nbytes


def test_a_report_on_rain_keeps_names_as_text(tmp_path):
    write_report([rain(2)], tmp_path / "rain.html")
    page = (tmp_path / "rain.html").read_text("utf-8")
    assert "The wettest day: 3-1" in page and "Mass (Gt/day)" in page
    assert "&lt;b&gt;$" in page and "<b>$" not in page


@given(st.lists(st.floats(-60, 60), min_size=1, max_size=50), st.integers(1, 99))
def test_a_histograms_percentile_is_numpys(values, percent):
    histogram = Histogram((-100, 70))
    for part in np.array_split(np.array(values), 3):
        histogram.add(part)
    low, high = np.percentile(values, [percent - 1e-6, percent + 1e-6], method="inverted_cdf")
    assert low - 0.005 <= histogram.percentiles(percent) <= high + 1e-9


def test_a_warming_level_is_the_first_twenty_years_that_reach_it():
    # The ramp passes 2 K in 2020, and 2011-2030 is the first window centred after that.
    found = periods.at_level(periods.warming(RAMP), 2)
    assert (found.first, found.last, found.warming) == (2011, 2030, pytest.approx(2.02))
    with pytest.raises(InputError, match=r"its most is \+4.78 K"):
        periods.at_level(periods.warming(RAMP), 6)
    with pytest.raises(InputError, match="baseline="):
        periods.warming(RAMP[20:])


def test_a_monthly_series_in_fahrenheit_loses_its_unfinished_year(tmp_path):
    rows = [f"{year};{50 + month % 2 * 18},0;" for year in (1900, 1901) for month in range(12)]
    (tmp_path / "mean.csv").write_text("Year;tas (°F);\n" + "\n".join(rows[:-1]), "utf-8")
    assert read_global_mean(tmp_path / "mean.csv").to_dict() == {1900: pytest.approx(15)}


def test_the_cmip5_series_asks_for_each_choice_and_joins_its_scenario(shared):
    path = shared / "iberia-cordex" / "cmip5_tas_global_mon.nc"
    choices = {}
    for dim, labels in (
        ("scen", ["historical", "rcp85"]),
        ("model", ["EC-EARTH"]),
        ("run", ["run1"]),
    ):
        with pytest.raises(InputError, match=f"select='{dim}="):
            read_global_mean(path, "K", choices)
        choices[dim] = labels
    with pytest.raises(InputError, match="units="):
        read_global_mean(path, None, choices)
    tas = xr.load_dataarray(path).sel(model="EC-EARTH", run="run1")
    future = tas.sel(scen="rcp85", time=slice("2081", "2099")).mean()
    true = future - tas.sel(scen="historical", time=slice("1850", "1900")).mean()
    anomalies = periods.warming(read_global_mean(path, "K", choices))
    found = periods.with_warming(Period("end", 2081, 2100), anomalies)
    assert found.warming == pytest.approx(true.item(), abs=1e-3)


@pytest.mark.parametrize(
    ("texts", "every", "cause"),
    [
        (["2001-2002"], 1, "Give 2 to"),
        (["a=2001-2002", "a=2003-2004"], 1, "distinct"),
        (["2001-2002", "2003-2010"], 1, "lacks 6 of those years, from 2005"),
        (["2001-2002", "2004-2004"], 1, "other months"),
        (["2001-2002", "2003-2002"], 1, "the earlier first"),
        (["2001-2001", "2002-2002"], 0, "every must be"),
    ],
)
def test_periods_that_cannot_be_compared_are_refused(texts, every, cause):
    time = pd.date_range("2001", "2004-03-01")
    with pytest.raises(InputError, match=cause):
        periods.steps_of(
            [Period.parse(t) for t in texts], xr.DataArray(time, {"time": time}), every
        )


def test_the_manuals_commands_write_a_report_and_maps(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small.coarse[:150].to_netcdf("tas_historical.nc")
    small.coarse[150:].to_netcdf("tas_scenario.nc")
    small.terrain.to_netcdf("terrain.nc")
    RAMP.rename("tas (degC)").to_csv("global.csv", index_label="year")
    xr.concat([small.coarse] * 2, "run").to_netcdf("runs.nc")
    past = small.coarse.sel(time=slice("1991", "2010")).interp_like(small.terrain, "nearest")
    past.copy(data=past - 3).to_netcdf("reference.nc")
    monkeypatch.setattr("sys.argv", ["finefield"])
    monkeypatch.setattr("panel.command.main", lambda: None)
    monkeypatch.setattr("finefield.app.dashboard.hosting._hosted", {})
    page = (Path(__file__).parents[2] / "docs" / "projections.md").read_text("utf-8")
    commands = re.findall(r"^finefield ((?:.*\\\n)*.*)", page, re.MULTILINE)
    for command in commands:
        words = shlex.split(command.replace("\\\n", " "))
        reduced = {"project": "--every 20", "serve": "--port 0 --cache cache"}.get(words[0], "")
        assert main([*words, *reduced.split()]) == 0
    future, pooled = (
        xr.load_dataset(name)["posterior_mean"] for name in ("future.nc", "pooled.nc")
    )
    assert (pooled - future).mean() == pytest.approx(3, abs=0.01)
    report = Path("report.html").read_text("utf-8")
    assert "2011–2030" in report and "The hottest year" in report and "Not validated." in report
    assert report.count("data:image/png") == 3 + 5 and Path("sample.html").exists()
    maps = xr.load_dataset("means.nc")
    assert maps["period_name"].values.tolist() == ["present", "+2 K", "+3 K", "+4 K"]
    true = small.coarse.sel(time="2011").sel(lat=40, lon=-105).item() - 273.15
    block = maps["temperature_downscaled"][1, :20, 30:]
    assert block.mean() == pytest.approx(true, abs=1e-3)
    assert main(shlex.split(commands[0])) == 2 and "exists" in capsys.readouterr().err
