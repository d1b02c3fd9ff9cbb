"""The peak memory of `finefield hazard` on a year of 8 members: python benchmarks/hazard_memory.py

Every option is used: a percentile excludes the heat index, so there are two runs for each size.
The inputs are made in a temporary folder, and take 4 GB at 512 x 512.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

DAYS, MEMBERS = 365, 8
RUNS = {
    "percentile": "--percentile 90 --archive archive.nc",
    "heat index": "--threshold 30 --humidity humidity.nc",
}


def write_inputs(folder: Path, side: int) -> None:
    times, degrees = pd.date_range("2001", periods=DAYS), np.linspace(0, 5, side)
    coords = {"member": range(MEMBERS), "time": times, "lat": 45 - degrees, "lon": degrees}
    shape = MEMBERS, DAYS, side, side
    noise = dask.array.random.default_rng(0).random(shape, np.float32, chunks=(1, 8, -1, -1))
    ensemble = xr.DataArray(20 + 15 * noise, coords, attrs={"units": "degC"})
    field = ensemble.isel(member=0, drop=True)
    result = xr.Dataset({"ensemble": ensemble, "posterior_mean": field})
    result.assign_attrs(finefield_format=1).to_netcdf(folder / "result.nc")
    field.rename("tas").to_netcdf(folder / "archive.nc")
    humidity = (2 * field[:, ::8, ::8]).assign_attrs(units="%", standard_name="relative_humidity")
    humidity.rename("hurs").to_netcdf(folder / "humidity.nc")
    people = field.isel(time=0, drop=True).assign_attrs(units="1")
    people.rename("people").to_netcdf(folder / "people.nc")


def main() -> None:
    for side in (256, 512):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), side)
            for name, flags in RUNS.items():
                line = f"hazard result.nc {flags} --population people.nc --out out.nc --overwrite"
                command = [sys.executable, "-m", "finefield.app", *line.split()]
                process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(process.pid, 0)
                if status:
                    sys.exit(f"{line} failed")
                peak, seconds = usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
                print(
                    f"{side} x {side}, {name}: {peak:.0f} MiB, {seconds:.0f} s of CPU", flush=True
                )


if __name__ == "__main__":
    main()
