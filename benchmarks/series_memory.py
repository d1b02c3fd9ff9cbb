"""Does memory stay flat from 36 to 365 dates, and does a killed run resume to the same result?

python benchmarks/series_memory.py [PART ...]

Each command runs on 36 dates and on 365. Then it is killed part of the way, and run again.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import shapely
import xarray as xr

SHORT, LONG, MOST_GROWTH = 36, 365, 40  # dates, dates, MiB
SIDE, SMALL_SIDE, YEARS = 256, 64, 5  # cells of what is read, and of what is downscaled
RUN = "--terrain small.nc --members 2 --method kalman --represents analysis"
PARTS = {
    "zones": "zones result.nc --zones zones.json --out out.csv",
    "indices": "zones result.nc --zones zones.json --index frost_days tn_mean --out out.csv",
    "maps": "indices result.nc --index frost_days --out out.nc",
    "adjust": "adjust --coarse model.nc --terrain terrain.nc --reference fine.nc --out out.nc",
    "zones-only": f"downscale --coarse coarse.nc {RUN} --zones zones.json --out out.csv",
    "ensemble": f"ensemble --coarse both.nc --coarse-members run {RUN} --workers 1 --out out.zarr",
    "extremes": f"extremes --coarse days.nc {RUN} --stations days.csv --station-units degC --learn "
    "--no-scores --workers 1 --out out.zarr",
}


def noise(coords: dict, seed: int) -> xr.DataArray:
    shape = [len(axis) for axis in coords.values()]
    chunks = [-1 if name in ("lat", "lon") else 8 if name == "time" else 1 for name in coords]
    values = dask.array.random.default_rng(seed).random(shape, np.float32, chunks=tuple(chunks))
    attrs = {"units": "degC", "cell_methods": "time: minimum"}
    return xr.DataArray(20 * values - 5, coords, name="tas", attrs=attrs)


def write_inputs(folder: Path, dates: int) -> None:
    """For `adjust`, the dates are spread over the years that it needs."""
    degrees, days = 0.04 * np.arange(SIDE), pd.date_range("2001", periods=dates)
    fine = {"lat": 35 + degrees, "lon": degrees}
    coarse = {axis: values.reshape(-1, 16).mean(1) for axis, values in fine.items()}
    heights = 500 + 400 * np.sin(4 * degrees)[:, None] * np.cos(3 * degrees)
    terrain = xr.DataArray(heights, fine, name="orog", attrs={"units": "m"})
    terrain.to_netcdf(folder / "terrain.nc")
    terrain[:SMALL_SIDE, :SMALL_SIDE].to_netcdf(folder / "small.nc")
    ensemble = noise({"member": range(4), "time": days, **fine}, 0)
    result = xr.Dataset({"ensemble": ensemble, "posterior_mean": ensemble[0].drop_vars("member")})
    result.assign_attrs(finefield_format=1).to_netcdf(folder / "result.nc")
    both = noise({"run": range(2), "time": days, **coarse}, 1)
    both.to_netcdf(folder / "both.nc")
    both[0].to_netcdf(folder / "coarse.nc")
    pair = xr.Dataset({"tasmin": both[0], "tasmax": both[1].drop_vars("run")}).drop_vars("run")
    pair["tasmax"].attrs["cell_methods"] = "time: maximum"
    pair.to_netcdf(folder / "days.nc")
    seen = pair.isel(time=slice(2 * dates // 3), lat=slice(4), lon=slice(4))
    seen.to_dataframe().to_csv(folder / "days.csv")
    years = [pd.date_range(str(2001 + n), periods=dates // YEARS) for n in range(YEARS)]
    noise({"time": np.concatenate(years), **fine}, 2).to_netcdf(folder / "fine.nc")
    noise({"time": np.concatenate(years), **coarse}, 3).to_netcdf(folder / "model.nc")
    discs = [shapely.Point(n, 35 + n).buffer(n / 2 + 0.2) for n in range(1, 8)]
    features = ",".join(f'{{"geometry": {shapely.to_geojson(disc)}}}' for disc in discs)
    (folder / "zones.json").write_text(f'{{"type": "FeatureCollection", "features": [{features}]}}')


def start(line: str, folder: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "finefield.app", *line.split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, process_group=0)


def digest(out: Path) -> str:
    if out.suffix == ".csv":
        return hashlib.sha256(out.read_bytes()).hexdigest()
    arrays = xr.load_dataset(out).data_vars.values()
    return hashlib.sha256(b"".join(array.values.tobytes() for array in arrays)).hexdigest()


def finish(line: str, folder: Path) -> tuple[float, float]:
    """The peak MiB of its largest process, and its seconds of CPU."""
    _, status, usage = os.wait4(start(line, folder).pid, 0)
    if status:
        sys.exit(f"{line} failed")
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def kill_midway(line: str, folder: Path) -> None:
    """Once it has saved some of its work: of member 1 or of tasmax, where it has two parts."""
    process = start(line, folder)
    while not [
        *folder.glob(".out*/*/*.npy"),
        *folder.glob("out.zarr.parts/*[1x].zarr/.work/dates/*"),
    ]:
        assert process.poll() is None, "It finished before it could be killed."
        time.sleep(0.02)
    os.killpg(process.pid, 9)
    process.wait()


def measure(name: str, folders: list[Path], helper: ProcessPoolExecutor) -> bool:
    line, (short, long) = PARTS[name], folders
    out = short / line.split()[-1]
    (low, _), (high, seconds) = finish(line, short), finish(line, long)
    whole = helper.submit(digest, out).result()
    out.rename(short / f"{name}-whole")
    (long / out.name).rename(long / f"{name}-whole")
    kill_midway(line, short)
    finish(line, short)
    is_same = helper.submit(digest, out).result() == whole
    out.rename(short / f"{name}-resumed")
    print(
        f"{name}: {low:.0f} MiB, then {high:.0f}, in {seconds:.0f} s of CPU; "
        f"killed and resumed, {'the same' if is_same else 'DIFFERENT'}",
        flush=True,
    )
    return is_same and high < low + MOST_GROWTH


def main(names: list[str]) -> int:
    """A child's peak counts its parent's memory, so arrays are handled in another process."""
    with tempfile.TemporaryDirectory() as root, ProcessPoolExecutor(1) as helper:
        folders = [Path(root, str(dates)) for dates in (SHORT, LONG)]
        for folder in folders:
            folder.mkdir()
            helper.submit(write_inputs, folder, int(folder.name)).result()
        met = [measure(name, folders, helper) for name in names]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
