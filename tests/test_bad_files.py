"""Every reader, through its command, on files that are cut short, empty, enormous or mislabelled.

They run in one child process, which has a cap on its memory and on each command's time.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import safetensors.torch
import xarray as xr

from finefield.app.cli import main
from finefield.downscaler import asset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")

CHILD = """
import contextlib, io, json, resource, signal, sys, traceback
from finefield.app.cli import main

class TooSlow(BaseException): pass
def stop(*_): raise TooSlow

signal.signal(signal.SIGPROF, stop)
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
answers = {}
for name, line in json.load(sys.stdin).items():
    signal.setitimer(signal.ITIMER_PROF, 20)
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            status = main(line.split())
        except BaseException:
            status = traceback.format_exc()
    signal.setitimer(signal.ITIMER_PROF, 0)
    answers[name] = status, said.getvalue()
open("answers.json", "w").write(json.dumps(answers))
"""
GRIDS = "--coarse coarse.nc --terrain terrain.nc"
DOWNSCALE = f"downscale {GRIDS} --members 1 --overwrite --out kept.nc"
READERS = {  # a sound file, and a command that reads {} in its place
    "coarse": ("coarse.nc", f"{DOWNSCALE} --coarse {{}}"),
    "classic NetCDF": ("classic.nc", f"{DOWNSCALE} --coarse {{}}"),
    "Zarr": ("coarse.zarr", f"{DOWNSCALE} --coarse {{}}"),
    "GeoTIFF": ("terrain.tif", f"{DOWNSCALE} --terrain {{}} --terrain-units m"),
    "ZIP": ("terrain.zip", f"{DOWNSCALE} --terrain {{}} --terrain-units m"),
    "GRIB": ("coarse.grib", f"{DOWNSCALE} --coarse {{}}"),
    "stations": ("stations.csv", f"{DOWNSCALE} --station-units degC --stations {{}}"),
    "places": (
        "stations.csv",
        f"{DOWNSCALE} --station-units degC --stations readings.csv --station-places {{}}",
    ),
    "checkpoint": ("model.safetensors", f"{DOWNSCALE} --model {{}}"),
    "result": ("result.nc", "hazard {} --threshold 20 --overwrite --out kept.nc"),
    "recipe": ("recipe.toml", "train {} --overwrite --out kept.nc"),
    "global mean": (
        "global.csv",
        "project --sample A1B --levels 1 --global-mean-units K --global-mean {} --out report.html",
    ),
    "terrain of a study": ("terrain.nc", "evaluate --truth fine.nc --terrain {} --out study"),
    "terrain to train on": (
        "terrain.nc",
        "train --truth days.nc --terrain {} --overwrite --out kept.nc",
    ),
    "population": (
        "terrain.tif",
        "hazard result.nc --threshold 20 --population {} --overwrite --out kept.nc",
    ),
    "truth": ("fine.nc", "evaluate --truth {} --terrain terrain.nc --methods nearest --out study"),
}
FAULTS = ("empty", "truncated", "enormous", "mislabelled", "boastful")
HUGE = 60_000  # cells a side that a boastful file claims, and does not hold
COMMANDS = {
    f"{reader}, {fault}": line.format(f"{fault}-{name}")
    for reader, (name, line) in READERS.items()
    for fault in FAULTS
    if fault != "boastful" or not name.endswith((".csv", ".toml", ".grib", ".zip", ".zarr"))
    # A classic file cannot be sparse, and a fine population is summed piece by piece.
    if fault != "boastful" or reader not in ("classic NetCDF", "population")
}


def write_grib(coarse, path):
    import eccodes

    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {"shortName": "2t", "Nj": coarse.shape[0], "Ni": coarse.shape[1], "jScansPositively": 1}
    for axis, name, line in (("latitude", "j", coarse.lat), ("longitude", "i", coarse.lon % 360)):
        keys[f"{axis}OfFirstGridPointInDegrees"] = float(line[0])
        keys[f"{axis}OfLastGridPointInDegrees"] = float(line[-1])
        keys[f"{name}DirectionIncrementInDegrees"] = float(line[1] - line[0])
    eccodes.codes_set_key_vals(message, keys)
    eccodes.codes_set_values(message, coarse.values.ravel() + 273.15)
    path.write_bytes(eccodes.codes_get_message(message))


def write_sound_files(sample):
    fine, terrain = sample.truth(0)[304:368, 416:480], sample.terrain[304:368, 416:480]
    coarse = fine.coarsen(lat=8, lon=8).mean(keep_attrs=True)
    for name, field in {"fine": fine, "terrain": terrain, "coarse": coarse}.items():
        field.to_netcdf(f"{name}.nc")
    xr.concat(map(sample.truth, range(4)), "time")[:, 304:368, 416:480].to_netcdf("days.nc")
    coarse.to_netcdf("classic.nc", format="NETCDF3_CLASSIC")
    coarse.to_dataset().drop_encoding().to_zarr("coarse.zarr", zarr_format=2)
    write_grib(coarse, Path("coarse.grib"))
    write_raster("terrain.tif", terrain.shape, terrain.values[::-1])
    shutil.make_archive("terrain", "zip", ".", "terrain.tif")
    table = fine[::9, ::9].drop_vars("time").to_dataframe("value").reset_index()
    table = table.rename_axis("name").reset_index()[["name", "lon", "lat", "value"]]
    table.to_csv("stations.csv", index=False)
    table[["name", "value"]].to_csv("readings.csv", index=False)
    shutil.copy(asset("temperature.safetensors"), "model.safetensors")
    assert main(f"downscale {GRIDS} --members 2 --out result.nc".split()) == 0
    sources = '[[sources]]\ntruth = "fine.nc"\nterrain = "terrain.nc"\n'
    Path("recipe.toml").write_text(f'start = "temperature"\n{sources}')
    years = (f"{year},{287 + max(0, year - 1950) / 40}\n" for year in range(1850, 2100))
    Path("global.csv").write_text("year,tas\n" + "".join(years))


def write_raster(path, shape, values=None):
    side = 64 / 24 / shape[0]
    place = rasterio.Affine(side, 0, -107.6875, 0, -side, 39.3958)
    profile = {"crs": "EPSG:4326", "transform": place, "tiled": True, "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, dtype="float32", **profile) as file:
        if values is not None:
            file.write(values, 1)


def write_boastful(name, path):
    """A few kilobytes that describe gigabytes."""
    if name.endswith(".tif"):
        write_raster(path, (HUGE, HUGE))
    elif name.endswith(".safetensors"):
        with safetensors.safe_open(name, "pt") as file:
            config = json.loads(file.metadata()["finefield"])
        config["architecture"]["background_widths"] = [HUGE] * 4
        safetensors.torch.save_file({}, path, {"finefield": json.dumps(config)})
    else:
        with xr.open_dataset(name) as sound, netCDF4.Dataset(path, "w") as file:
            file.setncatts(sound.attrs)
            for dim, size in sound.sizes.items():
                file.createDimension(dim, HUGE if dim in ("lat", "lon") else size)
            for dim in ("lat", "lon"):
                ends = sound[dim].values[[0, -1]]
                file.createVariable(dim, "f8", dim)[:] = np.linspace(*ends, HUGE)
            for key, array in sound.data_vars.items():
                if "lat" in array.dims:
                    made = file.createVariable(key, "f4", array.dims, zlib=True)
                    made.setncatts({"units": array.units})


def spoil(name, fault):
    sound, path = Path(name), Path(f"{fault}-{name}")
    if fault == "boastful":
        return write_boastful(name, path)
    if sound.is_dir():
        shutil.copytree(sound, path, dirs_exist_ok=True)
        sound = path = next(path.glob("tasmax/0*")) if fault == "truncated" else path / ".zmetadata"
    content, is_text = sound.read_bytes(), name.endswith((".csv", ".toml"))
    half = len(content) // 2
    if name.endswith(".csv"):  # a table that ends with a whole row is just a shorter one
        half = content.index(b",", content.index(b"\n", half)) + 2 if "station" in name else 4
    other = Path("coarse.nc" if is_text else "global.csv").read_bytes()
    start = {"empty": b"", "truncated": content[:half], "enormous": content[:8]}
    path.write_bytes(start.get(fault, other))
    if fault == "enormous":
        with path.open("ab") as file:
            file.truncate(8 << 30)  # a hole, which takes no room


@pytest.fixture(scope="module")
def answers(tmp_path_factory, sample):
    folder = tmp_path_factory.mktemp("files")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_sound_files(sample)
        for case in COMMANDS:
            reader, fault = case.split(", ")
            spoil(READERS[reader][0], fault)
    (folder / "kept.nc").write_text("An earlier result")
    before = set(folder.iterdir())
    run = [sys.executable, "-c", CHILD]
    subprocess.run(run, input=json.dumps(COMMANDS), text=True, cwd=folder, check=True, timeout=600)
    assert (folder / "kept.nc").read_bytes() == b"An earlier result"
    assert {path.name for path in set(folder.iterdir()) - before} == {"answers.json"}
    for path in folder.glob("enormous-*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return json.loads((folder / "answers.json").read_text())


@pytest.mark.parametrize("case", COMMANDS)
def test_a_bad_file_gets_one_line_and_replaces_nothing(answers, case):
    status, said = answers[case]
    assert status == 2, status
    assert said.startswith("finefield: ")
    assert len(said.splitlines()) == 1
    assert len(said) < 500
    assert "Memory" not in said
    assert "boastful" in case or case.split(", ")[1] in said, "It does not name the file."
