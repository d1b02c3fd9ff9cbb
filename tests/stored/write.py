"""Writes one small file of each stored format, from the sample: python tests/stored/write.py FOLDER

Run it once for each new version of a format, into a new folder. Never write an old one again.
"""

import os
import shutil
import sys
from pathlib import Path

import xarray as xr

import finefield
from finefield.app.cli import main

RECIPE = """
validation_cases = 2
architecture = { background_widths = [4, 6], denoiser_widths = [4, 6], lengths = [2, 10] }
station_network = { width = 4, terms = [{ km = 200, rank = 2 }, { km = 50, wave_km = 0.5 }] }
stages = [
    { network = "background", steps = 60 },
    { network = "denoiser", steps = 60 },
    { network = "stations", steps = 60 },
]

[[sources]]
truth = "large.nc"
terrain = "hills.nc"
climatology = "month-hour"
stations = "many.csv"
station-units = "degC"
statistic = "maximum"
"""
DOWNSCALE = (
    "downscale --model model.safetensors --coarse coarse.nc --terrain terrain.nc "
    "--stations stations.csv --station-units degC --obs-error 0.5 --members 2 --out"
)
LEARN = (
    "learn --model model.safetensors --coarse coarse.nc --terrain terrain.nc "
    "--stations stations.csv --station-units degC --out"
)
STUDY = (
    "evaluate --model model.safetensors --truth fine.nc --terrain terrain.nc --factor 4 "
    "--dates 2011-09-30 --densities 5 --methods kalman nearest --out study"
)

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    os.chdir(folder)
    sample = finefield.load_sample()
    large = xr.concat(map(sample.truth, range(4)), "time")[:, 304:368, 416:480]
    hills, fine = sample.terrain[304:368, 416:480], large[:2, :16, :16]
    coarse = fine.coarsen(lat=4, lon=4).mean(keep_attrs=True)
    inputs = {"large": large, "hills": hills, "terrain": hills[:16, :16], "fine": fine}
    for name, field in (inputs | {"coarse": coarse}).items():
        field.to_netcdf(f"{name}.nc")
    fine[:, 2::5, 2::5].to_dataframe("value").to_csv("stations.csv")
    large[:, 2::7, 2::7].to_dataframe("value").to_csv("many.csv")
    Path("recipe.toml").write_text(RECIPE)
    for line in (
        "train recipe.toml --out model.safetensors",
        f"{DOWNSCALE} result.nc",
        f"{DOWNSCALE} result.zarr",
        "hazard result.nc --threshold 20 --out hazard.nc",
        STUDY,
        f"{LEARN} record.nc",
    ):
        assert main(line.split()) == 0
    xr.load_dataarray("model.run/climatology1.nc")[..., :16, :16].to_netcdf("climatology.nc")
    shutil.make_archive("result.zarr", "zip", "result.zarr")
    for name in ("large.nc", "hills.nc", "many.csv", "recipe.toml", "study/report.html"):
        Path(name).unlink()
    for name in ("model.run", "result.zarr"):
        shutil.rmtree(name)
