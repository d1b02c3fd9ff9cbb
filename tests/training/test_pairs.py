import numpy as np
import pytest
import torch
import xarray as xr

from finefield.training import fine as fine_fields
from finefield.training.pairs import Patches, open_sources
from finefield.training.recipe import load_recipe


def patches_of(folder, count, days="training", source=None, **changes):
    sources = [{"truth": "fine.nc", "terrain": "terrain.nc"} | (source or {})]
    recipe = load_recipe(str(folder / "recipe.toml"), sources=sources, **changes)
    patches = Patches(recipe, open_sources(recipe, folder), days, 224, (0,))
    return [patches[number] for number in range(count)]


@pytest.mark.parametrize("climatology", ["other-days", "month-hour"])
def test_validation_days_and_a_held_out_box_never_reach_training(folder, fine, climatology):
    options = {
        "source": {"climatology": climatology, "validation": {"first": "2021-12-30"}},
        "held_out_box": (-107.0, 37.0, -106.0, 38.0),
        "pairs": {"with_climatology": 1},
    }
    patches = patches_of(folder, 8, **options)
    fine[6:] = fine.values[6:, ::-1]
    fine.to_netcdf(folder / "other.nc")
    options["source"]["truth"] = "other.nc"
    inside = ((abs(fine.lat - 37.5) <= 0.5 + 1e-6) & (abs(fine.lon + 106.5) <= 0.5 + 1e-6)).values
    for patch, other in zip(patches, patches_of(folder, 8, **options), strict=True):
        assert patch.conditioning.channels[2].any()
        assert torch.equal(patch.conditioning.channels, other.conditioning.channels)
        np.testing.assert_array_equal(patch.truth, other.truth)
        np.testing.assert_array_equal(patch.truth.isnan(), inside)
        assert not patch.conditioning.channels[:, inside].any()


def test_a_month_by_hour_climatology_leaves_out_a_pairs_own_weather(folder, fine):
    fine = xr.concat([fine, fine.copy(data=fine.values + 10)], "time")
    stamps = np.datetime64("2021-12-01", "ns") + np.arange(20) * np.timedelta64(12, "h")
    fine.assign_coords(time=stamps).to_netcdf(folder / "hourly.nc")
    denoiser = [{"network": "denoiser", "steps": 1}]
    source = {"truth": "hourly.nc"}
    for patch in patches_of(folder, 5, source=source, target="anomaly", stages=denoiser):
        (own,) = [n for n in range(16) if np.allclose(fine[n], patch.truth, atol=1e-4)]
        others = [n for n in range(own % 2, 16, 2) if abs(n - own) > 4]
        np.testing.assert_allclose(patch.conditioning.base, fine[others].mean("time"), atol=1e-3)


def test_a_large_source_is_read_piece_by_piece_and_gives_the_same_pairs(folder, fine, monkeypatch):
    held = patches_of(folder, 3)
    for day in fine:  # as one file a day, in a model's calendar
        day = day.expand_dims("time").convert_calendar("noleap")
        day.to_netcdf(folder / f"day-{day.time.dt.strftime('%Y%m%d').item()}.nc")
    monkeypatch.setattr(fine_fields, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(fine_fields.functools, "cache", lambda _: None)
    for ours, theirs in zip(patches_of(folder, 3, source={"truth": "day-*.nc"}), held, strict=True):
        assert torch.equal(ours.truth, theirs.truth)
        assert torch.equal(ours.conditioning.channels, theirs.conditioning.channels)


def test_the_coarse_errors_of_twin_patches_cancel(folder):
    patches = patches_of(folder, 8, pairs={"exact": 0, "factors": (8, 8, 8)})
    errors = [p.conditioning.coarse - p.grid.block_mean(p.truth) for p in patches]
    for one, other in zip(errors[::2], errors[1::2], strict=True):
        assert one.abs().mean() > 0.02
        torch.testing.assert_close(one, -other, atol=1e-4, rtol=0)


def test_real_pairs_are_matched_by_date_not_by_position(folder):
    xr.load_dataarray(folder / "coarse.nc")[3:].to_netcdf(folder / "later.nc")
    for patch in patches_of(folder, 4, source={"coarse": "later.nc"}):
        error = patch.conditioning.coarse - patch.grid.block_mean(patch.truth)
        torch.testing.assert_close(error, torch.full_like(error, -2), atol=1e-3, rtol=0)


def test_days_that_are_stamped_at_their_end_are_all_used(folder, fine):
    ends = fine.time.values + np.timedelta64(1, "D")
    stamped = fine.assign_coords(time=ends).to_dataset(name="tasmax")
    stamped["bounds"] = ("time", "edge"), np.column_stack([fine.time.values, ends])
    stamped["time"].attrs["bounds"] = "bounds"
    stamped.to_netcdf(folder / "fine.nc", encoding={"time": {"units": "days since 2021-01-01"}})
    (source,) = open_sources(load_recipe(str(folder / "recipe.toml")), folder)
    assert "8 fields, 2021-12-24 to 2021-12-31" in source.fine.describe()
