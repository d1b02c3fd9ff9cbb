import numpy as np
import pandas as pd
import pytest
import xarray as xr

from finefield.app.cli import main

TINY = """
validation_cases = 2

[architecture]
background_widths = [8, 12]
denoiser_widths = [8, 12]
lengths = [2, 10]

[[sources]]
truth = "fine.nc"
terrain = "terrain.nc"

[[stages]]
network = "background"
steps = 6
batch = 2
validations = 2

[[stages]]
network = "denoiser"
steps = 6
batch = 2
validations = 1
"""


@pytest.fixture
def fine(sample):
    """Ten days of 64 x 64 cells: the sample's four in turn, each a kelvin warmer than the last."""
    days = [sample.truth(day % 4)[304:368, 416:480].drop_vars("time") for day in range(10)]
    series = xr.concat(days, pd.Index(pd.date_range("2021-12-24", periods=10), name="time"))
    return series.copy(data=series.values + np.arange(10, dtype=np.float32)[:, None, None])


@pytest.fixture
def folder(tmp_path, sample, fine):
    """With a coarse model that is 2 K too cold, in kelvins, on cells of 8 x 8."""
    fine.to_netcdf(tmp_path / "fine.nc")
    sample.terrain[304:368, 416:480].to_netcdf(tmp_path / "terrain.nc")
    coarse = fine.coarsen(lat=8, lon=8).mean() + 273.15 - 2
    coarse.assign_attrs(fine.attrs, units="K").to_netcdf(tmp_path / "coarse.nc")
    (tmp_path / "recipe.toml").write_text(TINY)
    return tmp_path


@pytest.fixture
def command(folder):
    def arguments(out="model", *extra):
        out = folder / f"{out}.safetensors"
        return [
            "train",
            str(folder / "recipe.toml"),
            "--data",
            str(folder),
            "--out",
            str(out),
            *extra,
        ]

    return arguments


@pytest.fixture
def run(command):
    return lambda *arguments: main(command(*arguments))
