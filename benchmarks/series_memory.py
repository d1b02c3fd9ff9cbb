"""Does memory stay flat from 36 to 365 dates, and does a killed run resume to the same result?

python benchmarks/series_memory.py [PART ...]

Each command runs on 36 dates and on 365. Then it is killed part of the way, and run again.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import shapely
import xarray as xr

import finefield

SHORT, LONG, MOST_GROWTH = 36, 365, 1.15
SIDE, SMALL_SIDE, YEARS = 256, 64, 5  # cells of what is read, and of what is downscaled
RUN = "--terrain small.nc --members 2 --method kalman --represents analysis"
PARTS = {
    "zones": "zones result.nc --zones zones.json --out out.csv",
    "indices": "zones result.nc --zones zones.json --index frost_days tn_mean --out out.csv",
    "maps": "indices result.nc --index frost_days --out out.nc",
    "adjust": "adjust --coarse model.nc --terrain terrain.nc --reference fine.nc --out out.nc",
    "zones-only": f"downscale --coarse coarse.nc {RUN} --zones zones.json --out out.csv",
    "ensemble": f"ensemble --coarse both.nc --coarse-members run {RUN} --workers 1 --out out.zarr",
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
    years = [pd.date_range(str(2001 + n), periods=dates // YEARS) for n in range(YEARS)]
    noise({"time": np.concatenate(years), **fine}, 2).to_netcdf(folder / "fine.nc")
    noise({"time": np.concatenate(years), **coarse}, 3).to_netcdf(folder / "model.nc")
    discs = [shapely.Point(n, 35 + n).buffer(n / 2 + 1) for n in range(1, 10)]
    features = ",".join(f'{{"geometry": {shapely.to_geojson(disc)}}}' for disc in discs)
    (folder / "zones.json").write_text(f'{{"type": "FeatureCollection", "features": [{features}]}}')


def start(line: str, folder: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "finefield.app", *line.split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, process_group=0)


def finish(line: str, folder: Path) -> tuple[float, float, object]:
    """The peak MiB of its largest process, its seconds of CPU, and what it wrote, which goes."""
    _, status, usage = os.wait4(start(line, folder).pid, 0)
    if status:
        sys.exit(f"{line} failed")
    out = folder / line.split()[-1]
    if out.is_dir():
        written = finefield.open_result(out)["ensemble"].values.tobytes()
        shutil.rmtree(out)
    else:
        is_table = out.suffix == ".csv"
        written = out.read_bytes() if is_table else xr.load_dataset(out).to_dataframe().to_csv()
        out.unlink()
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, written


def kill_midway(line: str, folder: Path) -> None:
    """Once it has saved some of its work."""
    process = start(line, folder)
    while not [*folder.glob(".out*/*/*.npy"), *folder.glob("out.zarr.parts/1.zarr/.work/dates/*")]:
        assert process.poll() is None, "It finished before it could be killed."
        time.sleep(0.02)
    os.killpg(process.pid, 9)
    process.wait()


def main(names: list[str]) -> int:
    met = []
    with tempfile.TemporaryDirectory() as short, tempfile.TemporaryDirectory() as long:
        write_inputs(Path(short), SHORT)
        write_inputs(Path(long), LONG)
        for name in names:
            low, _, whole = finish(PARTS[name], Path(short))
            high, seconds, _ = finish(PARTS[name], Path(long))
            kill_midway(PARTS[name], Path(short))
            is_same = finish(PARTS[name], Path(short))[2] == whole
            print(
                f"{name}: {low:.0f} MiB, then {high:.0f} ({high / low:.2f}) in {seconds:.0f} s of "
                f"CPU; killed and resumed, {'the same' if is_same else 'DIFFERENT'}",
                flush=True,
            )
            met.append(is_same and high < MOST_GROWTH * low)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
