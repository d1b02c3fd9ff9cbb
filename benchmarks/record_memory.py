"""Peak memory of `finefield extremes --learn` by the number of dates, and a killed run's resuming.

Usage: python benchmarks/record_memory.py [DATES ...]

The peak is that of the largest process. The first run is repeated, killed twice and resumed.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield

WINDOW = np.s_[304:400, 384:480]
LINE = (
    "extremes --coarse coarse.nc --terrain terrain.nc --stations stations.csv --station-units degC "
    "--learn --method kalman --represents analysis --members 4 --no-scores --workers 1 --out"
)
# These appear while the minima are being learned, and while the maxima are being drawn.
KILLED_AT = "tasmin.zarr/.work/record/10", "tasmax.zarr/.work/dates/10"


def write_inputs(folder: Path, dates: int) -> None:
    """The stations stop after two thirds of the dates."""
    sample, rng = finefield.load_sample(), np.random.default_rng(0)
    fine = sample.truth(0)[WINDOW].drop_vars("time")
    high = fine.expand_dims(time=pd.date_range("2001", periods=dates))
    high = high.copy(data=high + rng.normal(0, 3, (dates, 1, 1)))
    low = high.copy(data=high - 10).assign_attrs(cell_methods="time: minimum")
    days = xr.Dataset({"tasmin": low, "tasmax": high})
    days.coarsen(lat=8, lon=8).mean(keep_attrs=True).to_netcdf(folder / "coarse.nc")
    sample.terrain[WINDOW].to_netcdf(folder / "terrain.nc")
    seen = days.isel(time=slice(2 * dates // 3), lat=slice(7, None, 16), lon=slice(7, None, 16))
    table = seen.to_dataframe()
    (table + rng.normal(1, 0.5, table.shape)).to_csv(folder / "stations.csv")


def start(folder: Path, name: str) -> subprocess.Popen:
    command = sys.executable, "-m", "finefield.app", *LINE.split(), name
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet)


def finish(folder: Path, name: str) -> float:
    """Gives the peak in MiB."""
    _, status, usage = os.wait4(start(folder, name).pid, 0)
    if status:
        sys.exit(f"finefield {LINE} {name} failed")
    return usage.ru_maxrss / 1024


def resumes(folder: Path) -> bool:
    for sign in KILLED_AT:
        process = start(folder, "killed.zarr")
        while not (folder / "killed.zarr.parts" / sign).exists():
            if process.poll() is not None:
                sys.exit("The run ended before it could be killed")
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    finish(folder, "killed.zarr")
    whole, killed = (finefield.open_result(folder / f"{n}.zarr") for n in ("whole", "killed"))
    return whole.equals(killed)


if __name__ == "__main__":
    for number, dates in enumerate(map(int, sys.argv[1:] or [36, 365])):
        with tempfile.TemporaryDirectory() as name:
            write_inputs(Path(name), dates)
            print(f"{dates} dates: {finish(Path(name), 'whole.zarr'):.0f} MiB", flush=True)
            if not number:
                print(f"Killed twice, it resumes to the same values: {resumes(Path(name))}")
