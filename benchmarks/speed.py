"""Seconds, with skill beside them: python benchmarks/speed.py [python shell chores]

Each row changes one thing from 256 x 256 cells, 8 members and 1% of the cells observed.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import xarray as xr
from cases import in_a_shell, in_python, mirrored, timed

import finefield
from finefield.data.tables import read_stations
from finefield.data.writing import write_result
from finefield.training.recipe import load_recipe
from finefield.training.train import train

SIDES = (64, 256, 1024)
MOST_HELP = 20  # times the start of a bare Python
MOST_AIR = 1.5  # times a run without the terms learned from stations


def python() -> dict:
    def row(side: int = 256, stations: int = 0, variable: str = "temperature", **options) -> dict:
        given = mirrored(side, side, stations or side**2 // 100, variable=variable)
        seconds, result = in_python(given, guidance="auto", **options)
        return {"seconds": seconds, "CRPS": given.crps(result)}

    rows = {}
    for side in SIDES:
        rows[f"{side}²"] = row(side)
        rows[f"{side}², analysis"] = row(side, represents="analysis")
        rows[f"{side}², rain"] = row(side, variable="precipitation")
        rows |= {f"{side}², {name}": row(side, method=name) for name in ("sda", "kriging")}
    slower = rows["256²"]["seconds"] / rows["256², analysis"]["seconds"]
    assert slower < MOST_AIR, f"Real air takes {slower:.2f} times as long as an analysis."
    rows |= {f"{count} members": row(members=count) for count in (1, 32)}
    for count in (10, 3000, 10_000):
        rows[f"{count:,} stations"] = row(stations=count)
        rows[f"{count:,} stations, analysis"] = row(stations=count, represents="analysis")
    return rows | {"1024², 100,000 stations": row(1024, 100_000)}


def shell() -> dict:
    def started(*arguments: str) -> float:
        line = [sys.executable, *arguments]
        return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]

    bare, helped = started("-c", "pass"), started("-m", "finefield.app", "--help")
    assert helped < MOST_HELP * bare, f"--help takes {helped:.2f} s, and Python {bare:.2f} s."
    rows = {"--help": {"seconds": helped}}
    for variable in ("temperature", "precipitation"):
        for side in SIDES:
            found = in_a_shell(mirrored(side, side, side**2 // 100, variable=variable), "run.nc")
            rows[f"{side}², {variable}"] = dict(zip(("seconds", "GiB", "CRPS"), found, strict=True))
    return rows


def _training_step(folder: Path, network: str) -> float:
    """From two runs of unequal length, so that their start and their verdict cancel."""
    sample = finefield.load_sample()
    xr.concat(map(sample.truth, range(4)), "time").to_netcdf(folder / "fine.nc")
    sample.terrain.to_netcdf(folder / "terrain.nc")

    def run(steps: int) -> float:
        recipe = load_recipe(
            "fine-tune",
            sources=[{"truth": "fine.nc", "terrain": "terrain.nc"}],
            stages=[{"network": network, "steps": steps, "validations": 1}],
            validation_cases=1,
        )
        return timed(lambda: train(recipe, folder, folder / f"{network}{steps}.st"), 1e-9)[0]

    _, short, long = map(run, (1, 10, 210))
    return (long - short) / 200


def _chores_at(side: int, folder: Path) -> dict[str, float]:
    given = mirrored(side, side, side**2 // 100, dates=4)
    result, table, grid = in_python(given)[1], folder / "stations.csv", folder / f"{side}.nc"
    given.stations.to_csv(table, index=False)
    result["posterior_mean"].to_netcdf(grid)
    chores = {
        "read 4 fields": lambda: finefield.open_field(grid).values,
        "read their stations": lambda: read_stations(table, "degC"),
        "score a date": lambda: given.crps(result),
        "hazards of 4 dates": lambda: finefield.hazard(result, 28),
        "write them as NetCDF": lambda: write_result(result, folder / "a.nc", overwrite=True),
        "write them as GeoTIFF": lambda: write_result(result, folder / "a.tif", overwrite=True),
    }
    return {name: timed(chore)[0] for name, chore in chores.items()}


def chores() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame({f"{n}²": _chores_at(n, Path(folder)) for n in SIDES}).to_dict("index")
    for network in ("background", "denoiser"):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            rows[f"train the {network}, a step"] = {"64²": _training_step(Path(folder), network)}
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, shell, chores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        print(pd.DataFrame(parts[name]()).T.round(3).to_string(na_rep=""), flush=True)
