"""Each mistake gets one message that names its cause."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import xarray as xr

import finefield
from finefield import InputError
from finefield.downscaler import asset


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": (10, 40, 12, 42)}, "is empty: the terrain covers"),
        ({"region": (-107, 39, -106, 38)}, "south below north"),
        ({"region": (-106, 38, -107, 39)}, "west comes before east"),
        ({"region": "Rockies"}, "four numbers"),
        ({"method": "magic"}, "Choose kalman-sda"),
        ({"members": 0}, "members must be a whole number"),
        ({"members": 2.5}, "members must be a whole number"),
        ({"guidance": -1}, "guidance"),
        ({"guidance": float("nan")}, "guidance"),
        ({"obs_error": "big"}, "obs_error must be a number"),
        ({"statistic": "median"}, "statistic"),
        ({"memberz": 3}, "no setting 'memberz'"),
        ({"observations": pd.DataFrame({"x": [1]})}, "columns lon, lat and value"),
        ({"observations": pd.DataFrame([{"lon": 1, "lat": 1, "value": "warm"}])}, "numbers"),
    ],
)
def test_a_bad_setting_is_named(model, coarse, terrain, options, cause):
    with pytest.raises(InputError, match=cause):
        model.downscale(coarse, terrain, **options)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda c: xr.DataArray(c.values, c.coords), "has no units"),
        (lambda c: c.assign_attrs(units="mm"), "cannot be converted"),
        (lambda c: c.assign_attrs(units="K"), "if its units are 'K'"),
        (lambda c: c.copy(data=c * np.nan), "2011-09-30 has no values"),
        (lambda c: c.assign_coords(lat=c.lat - 30), "does not cover"),
        (lambda c: c.rename(lat="row").drop_vars("row"), "no latitude axis"),
        (lambda c: c.expand_dims(level=[850, 500]), "extra dimension, 'level'"),
        (lambda c: c.assign_coords(lat=39 + 15 * (c.lat - 39)), "limit is 700 km"),
        (lambda c: c.values, "DataArray"),
    ],
)
def test_a_bad_coarse_field_is_explained(model, coarse, terrain, spoil, cause):
    with pytest.raises(InputError, match=cause):
        model.downscale(spoil(coarse), terrain)


def test_a_region_at_sea_is_empty(model, sample):
    with pytest.raises(InputError, match=r"empty|no values"):
        model.downscale(sample.coarse(0), sample.terrain, (-92, 25, -88, 27))


def test_a_coarse_field_finer_than_the_terrain_is_refused(model, truth, terrain):
    with pytest.raises(InputError, match="smaller than the terrain"):
        model.downscale(truth, terrain[::4, ::4])


def test_undated_stations_cannot_serve_a_series(model, coarse, terrain, stations):
    with pytest.raises(InputError, match="give the observations a time"):
        model.downscale(xr.concat([coarse, coarse], "time"), terrain, None, stations)


@pytest.mark.parametrize("kept", [0, 100, 500_000])
def test_a_truncated_checkpoint_is_named(tmp_path, kept):
    path = tmp_path / "cut.safetensors"
    path.write_bytes(asset("temperature.safetensors").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.safetensors is not a whole checkpoint"):
        finefield.load_model(path)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (None, "no Finefield config"),
        ({"finefield": json.dumps({"format_version": 99})}, "Upgrade Finefield"),
        ({"finefield": json.dumps({"format_version": 1})}, "do not fit its config"),
    ],
)
def test_a_foreign_checkpoint_is_explained(tmp_path, metadata, cause):
    safetensors.torch.save_file({}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=cause):
        finefield.load_model(tmp_path / "other.safetensors")


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(InputError, match="or temperature"):
        finefield.load_model("humidity")
