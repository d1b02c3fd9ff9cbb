import pytest
import xarray as xr

import finefield
from finefield import InputError
from finefield.data.inputs import Inputs


@pytest.mark.parametrize("opener", [str, xr.open_dataarray, xr.open_dataset])
def test_stations_are_refused_with_a_climate_models_days(
    model, coarse, terrain, stations, tmp_path, opener
):
    coarse.to_dataset(name="tas").assign_attrs(experiment_id="ssp585").to_netcdf(tmp_path / "a.nc")
    dated = stations.assign(time=coarse["time"].values)
    given = opener(tmp_path / "a.nc"), terrain, None, dated
    with pytest.raises(InputError, match=r"experiment_id is 'ssp585'.*weather='real'"):
        model.downscale(*given, method="first-guess")
    assert "Used 100 of" in model.downscale(*given, method="nearest", weather="real").notes


@pytest.mark.parametrize(
    ("attrs", "calendar", "is_free"),
    [
        ({}, "standard", False),
        ({}, "noleap", True),
        ({"driving_experiment_id": "historical"}, "standard", True),
        ({"experiment_id": "evaluation", "driving_model_id": "ECMWF-ERAINT"}, "noleap", False),
        ({"experiment_id": "0001"}, "standard", False),
    ],
)
def test_a_run_that_a_reanalysis_drives_is_not_free(coarse, terrain, attrs, calendar, is_free):
    field = coarse.expand_dims("time").convert_calendar(calendar).assign_attrs(attrs)
    assert bool(Inputs.of(field, terrain).free_running) == is_free


def test_real_projections_are_told_from_a_reanalysis(shared):
    terrain = finefield.open_field(shared / "cornwall-2018-05/dtmm.tif", "height", units="m")
    for pattern, sign in (
        ("cornwall-2018-05/tasmax_rcp85*", "its scenario is 'rcp85'"),
        ("iberia-cordex/tas_EUR*", "its experiment_id is 'historical'"),
        ("cornwall-2018-05/era5_*", ""),
    ):
        assert Inputs.of(finefield.open_field(shared / pattern), terrain).free_running == sign
