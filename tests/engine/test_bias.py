from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield import InputError
from finefield.app.cli import main
from finefield.projections import bias
from finefield.projections.quantiles import spells_of_years

FINE = {"lat": 40.05 + 0.1 * np.arange(16), "lon": 0.05 + 0.1 * np.arange(16)}
TERRAIN = xr.DataArray(np.tile(np.linspace(0, 900, 16), (16, 1)), FINE, attrs={"units": "m"})
PAST, FUTURE = slice("1991", "2010"), slice("2081", "2100")


def januaries(calendar="standard"):
    years = [*range(1991, 2011), *range(2081, 2101)]
    months = [xr.date_range(f"{year}-01-01", periods=30, calendar=calendar) for year in years]
    return np.concatenate(months)


def weather(seed, calendar="standard", spread=3.0, units="degC"):
    """Fine fields that are 4 K warmer in the future, and colder with height."""
    time = januaries(calendar)
    days = np.random.default_rng(seed).normal(0, spread, len(time)) + np.repeat(
        [0, 4], len(time) // 2
    )
    values = np.array(days)[:, None, None] + 10 - 0.0065 * TERRAIN.values
    attrs = {"units": units, "cell_methods": "time: mean"}
    return xr.DataArray(values, {"time": time, **FINE}, name="tas", attrs=attrs)


def blocks_of(fine):
    return fine.coarsen(lat=4, lon=4).mean(keep_attrs=True)


def too_warm_and_variable(calendar="standard"):
    model = blocks_of(weather(1, calendar, spread=6))
    return model.copy(data=model + 273.15 + 2 * model["lat"] - 78).assign_attrs(units="K")


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_the_past_takes_the_references_quantiles_and_the_change_is_kept(calendar):
    model, reference = too_warm_and_variable(calendar), weather(0).sel(time=PAST)
    found = finefield.adjust_bias(model, TERRAIN, reference)["tas"]
    levels = [0.1, 0.5, 0.9]
    past, future = (found.sel(time=years).quantile(levels, "time") for years in (PAST, FUTURE))
    np.testing.assert_allclose(past, blocks_of(reference).quantile(levels, "time"), atol=0.25)
    before, after = (model.sel(time=years).mean("time") for years in (PAST, FUTURE))
    change = found.sel(time=FUTURE).mean("time") - found.sel(time=PAST).mean("time")
    np.testing.assert_allclose(change, after - before, atol=1e-3)
    assert ((future - past) > 2).all()


def test_rain_is_scaled_and_drizzle_is_dried():
    reference = weather(0, units="mm").sel(time=PAST)
    reference = reference.copy(data=(reference - 7).clip(0)).assign_attrs(cell_methods="time: sum")
    model = blocks_of(weather(1, units="mm")).rename("pr")
    model = model.copy(data=2 * (model - 4).clip(0)).assign_attrs(cell_methods="time: sum")
    found = finefield.adjust_bias(model, TERRAIN, reference, variable="precipitation")["pr"]
    past, true = found.sel(time=PAST), blocks_of(reference)
    assert past.mean() == pytest.approx(true.mean().item(), rel=0.1) and found.min() == 0
    assert (past < 0.1).mean() == pytest.approx((true < 0.1).mean().item(), abs=0.03)


def test_cells_without_the_reference_take_the_bias_of_the_nearest():
    truth = weather(0)
    model = blocks_of(truth).copy(data=blocks_of(truth) + 3)
    found = finefield.adjust_bias(model, TERRAIN, truth.sel(time=PAST)[:, :, :10])["tas"]
    np.testing.assert_allclose(found, blocks_of(truth), atol=1e-3)
    assert "8 coarse cell(s) lack the reference" in found.note


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fine: fine.sel(time=slice("1991", "1993")), "share 5 years"),
        (lambda fine: fine.assign_attrs(cell_methods="time: maximum"), "is a maximum"),
        (lambda fine: fine.resample(time="YS").mean(), "steps of"),
        (lambda fine: fine.coarsen(lat=8, lon=8).mean(), "coarser than the model"),
        (lambda fine: fine.assign_coords(lon=fine["lon"] + 9), "must overlap"),
    ],
)
def test_a_reference_that_cannot_show_the_bias_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        finefield.adjust_bias(too_warm_and_variable(), TERRAIN, change(weather(0)))


@given(st.sets(st.integers(1950, 2020), min_size=1), st.integers(1950, 2020))
def test_spells_hold_every_step_once_and_never_span_a_gap(distinct, last_reference):
    years = np.repeat(sorted(distinct), 2)
    spells = spells_of_years(years, years <= last_reference)
    assert np.concatenate(spells).tolist() == list(range(len(years)))
    for spell in spells:
        assert np.ptp(years[spell]) == len(spell) // 2 - 1 < 15
        assert len({*(years[spell] <= last_reference)}) == 1


def test_the_command_resumes_and_its_file_stays_free_running(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    too_warm_and_variable().to_dataset().assign_attrs(scenario="rcp85").to_netcdf("model.nc")
    mean = weather(0).sel(time=PAST)
    result = xr.Dataset({"posterior_mean": mean, "spread": mean}, attrs={"finefield_format": 1})
    result.to_netcdf("result.nc")
    TERRAIN.to_netcdf("terrain.nc")
    line = [
        "adjust",
        "--coarse",
        "model.nc",
        "--terrain",
        "terrain.nc",
        "--reference",
        "result.nc",
        "--out",
        "a.nc",
    ]

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(bias, "adjusted_month", interrupt)
        assert main(line) == 130 and not Path("a.nc").exists()
    with monkeypatch.context() as patch:
        patch.setattr(bias.Reference, "means", interrupt)  # the reference is not read again
        assert main(line) == 0
    whole = finefield.adjust_bias("model.nc", TERRAIN, result)
    xr.testing.assert_equal(xr.load_dataset("a.nc")["tas"], whole["tas"])

    day = {"dates": ("1991-01-01", "1991-01-01"), "method": "first-guess"}
    assert "quantile delta mapping" in model.downscale("a.nc", TERRAIN, **day).notes
    station = pd.DataFrame({"lon": [1], "lat": [41], "value": [3], "time": ["1991-01-01"]})
    with pytest.raises(InputError, match="its scenario is 'rcp85'"):
        model.downscale("a.nc", TERRAIN, None, station, **day)
    with pytest.raises(InputError, match="corrected twice"):
        model.downscale("a.nc", TERRAIN, coarse_terrain=blocks_of(TERRAIN), **day)
