"""Scores at withheld real stations, beside gridpp's optimal interpolation in the same run.

Usage: python benchmarks/thermometers.py DATA [PLACE ...] [--model CHECKPOINT]

`alps` is test data. The other places are validation regions; only `croatia` is new to the shipped
model, whose last stage trained on the rest. `oregon` needs the `derived` folder of the recipe.
"""

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

import gridpp
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from finefield import Settings, load_model
from finefield.data.input_files import matched
from finefield.experiments.withheld import pooled_scores, score_at_stations
from finefield.settings import Preparation, Region
from finefield.variables import TEMPERATURE

LAPSE = -0.0065  # K/m
GRIDPP = list(itertools.product((30e3, 60e3, 120e3), (300, 600, 1200), (0.1, 0.3, 0.7)))
SMOOTHED_KM, NEIGHBOURS = 28, 50  # the coarse model's terrain is the mean over 30 cells of 1 km
RUGGED = (
    100  # m: the deviation of the terrain over that distance, above which a station's is rugged
)
MEMBERS = 2  # the mean and the spread at points are closed forms, so only the CRPS needs members
VALIDATION = {  # the table, its column, statistic and region
    "austria": ("synop-2019-02", "temperature", "point", (13.4, 46.3, 17, 48.8)),
    "austria-minima": ("gsod-2011-07", "tmin", "minimum", (13.4, 46.3, 17, 48.8)),
    "colorado-minima": ("gsod-2011-07", "tmin", "minimum", (-109.5, 36, -104, 41.5)),
    "colorado-maxima": ("gsod-2011-07", "tmax", "maximum", (-109.5, 36, -104, 41.5)),
    "oregon": ("pnw-2004", "temperature", "point", (-124.5, 41, -115, 45)),
    "croatia": ("croatia-2008", "tmean", "mean", (13.4, 42.3, 19.5, 46.5)),
}
VALIDATION_TIMES = 12


class Experiment(NamedTuple):
    terrain: xr.DataArray
    coarse: xr.DataArray | None
    table: pd.DataFrame  # each time's readings once for each `draw`, in which `rank` orders them
    withheld: int  # ranks below this are withheld, and the next ones given
    settings: Settings


def alps(data: Path) -> Experiment:
    folder = data / "thermometers"
    table = pd.read_parquet(folder / "alps/splits.parquet").rename(columns={"temperature": "value"})
    maps = [
        xr.open_dataset(next(folder.glob(f"alps/*{name}*")))["t2m"].sel(
            time=[time.tz_localize(None)]
        )
        for time, name in table.groupby("time")["forecast"].first().items()
    ]
    terrain = xr.open_dataset(folder / "terrain.nc")["elevation"]
    settings = Settings(members=MEMBERS, region=(5.9, 45.8, 10.55, 47.85))
    return Experiment(terrain, xr.concat(maps, "time"), table, 45, settings)


def validation(data: Path, name: str, column: str, statistic: str, box: Region) -> Experiment:
    table = pd.read_parquet(data / f"thermometers/{name}.parquet").rename(columns={column: "value"})
    inside = table["lon"].between(box[0], box[2]) & table["lat"].between(box[1], box[3])
    table = table[inside & table["value"].between(-60, 55) & table["elevation"].notna()]
    counts, rng = table.groupby("time").size(), np.random.default_rng(0)
    times = rng.permutation(counts.index[counts > 0.7 * counts.max()])[:VALIDATION_TIMES]
    table = table[table["time"].isin(times)]
    table = pd.concat(table.sample(frac=1, random_state=n).assign(draw=n) for n in range(3))
    table["rank"] = table.groupby(["time", "draw"]).cumcount()
    terrain = data / ("conus/elevation.nc" if box[0] < 0 else "thermometers/terrain.nc")
    coarse = xr.open_dataarray(data / f"derived/{name}.nc") if "forecast" in table else None
    settings = Settings(members=MEMBERS, region=box, statistic=statistic)
    return Experiment(xr.open_dataset(terrain)["elevation"], coarse, table, 25, settings)


def with_ground(experiment: Experiment) -> pd.DataFrame:
    """The table with the smoothed terrain, its ruggedness, and the coarse field at each height."""
    west, south, east, north = experiment.settings.region
    terrain = experiment.terrain.sel(lon=slice(west - 1, east + 1), lat=slice(south - 1, north + 1))
    cells = round(SMOOTHED_KM / 111 / float(terrain["lat"][1] - terrain["lat"][0]))
    mean, square = (ndimage.uniform_filter(terrain.fillna(0) ** n, cells) for n in (1, 2))
    table = experiment.table.reset_index(drop=True)
    at = {axis: xr.DataArray(table[axis], dims="row") for axis in ("lon", "lat")}
    smooth, rough = (
        terrain.copy(data=values).sel(at, method="nearest").values
        for values in (mean, np.sqrt((square - mean**2).clip(0)))
    )
    table = table.assign(rugged=rough > RUGGED)
    if (coarse := experiment.coarse) is None:
        return table
    times = xr.DataArray(table["time"].dt.tz_localize(None), dims="row")
    field = coarse.sel(time=times).interp({axis: at[axis] for axis in at}).values
    field -= 273.15 if coarse.attrs["units"] == "K" else 0
    return table.assign(background=field + LAPSE * (table["elevation"] - smooth))


def best_gridpp(given: pd.DataFrame, withheld: pd.DataFrame, has_coarse: bool) -> float:
    """The RMSE of its best settings, chosen on the answers."""
    squares = np.zeros(len(GRIDPP))
    for key, known in given.groupby(["time", "draw"]):
        wanted = withheld[(withheld["time"] == key[0]) & (withheld["draw"] == key[1])]
        if has_coarse:
            bias = (known["value"] - known["background"]).mean()
            guesses = [rows["background"].to_numpy() + bias for rows in (wanted, known)]
        else:
            line = np.polyfit(known["elevation"], known["value"], 1)
            guesses = [np.polyval(line, rows["elevation"]) for rows in (wanted, known)]
        targets, stations = (
            gridpp.Points(*rows[["lat", "lon", "elevation"]].to_numpy().T.copy())
            for rows in (wanted, known)
        )
        for number, (across, up, ratio) in enumerate(GRIDPP):
            readings = stations, known["value"].to_numpy(), np.full(len(known), ratio), guesses[1]
            structure = gridpp.BarnesStructure(across, up)
            found = gridpp.optimal_interpolation(
                targets, guesses[0], *readings, structure, NEIGHBOURS
            )
            squares[number] += np.square(found - wanted["value"]).sum()
    return float(np.sqrt(squares.min() / len(withheld)))


def spoilt(table: pd.DataFrame, first: int) -> dict[str, pd.DataFrame]:
    """The given rows of the trials with bad readings, whose ranks start at `first`."""
    order, rng = table["rank"] - first, np.random.default_rng(0)
    few = order.map({0: 7, 1: -9, 2: 12}).fillna(0)
    gross = (order < 10) * rng.uniform(8, 25, len(table))
    errors = {
        "40": (40, 0),
        "40, three bad": (40, few),
        "30, ten grossly bad": (30, gross * rng.choice([-1, 1], len(table))),
        "30, ten far too warm": (30, gross),
    }
    return {
        name: table.assign(value=table["value"] + error)[order.between(0, count - 1)]
        for name, (count, error) in errors.items()
    }


def score(experiment: Experiment, model_name: str, has_coarse: bool) -> pd.DataFrame:
    table, first = with_ground(experiment), experiment.withheld
    withheld = table[table["rank"] < first]
    counts = (0, 20, 100) if has_coarse else (20, 100)
    trials = {str(n): table[table["rank"].between(first, first + n - 1)] for n in counts}
    trials |= spoilt(table, first) if has_coarse else {}
    rows = pd.concat({"withheld": withheld, **trials}, names=["part"]).reset_index("part")
    rows = rows.reset_index(drop=True)
    splits = {
        (name, draw): tuple(
            ((rows["part"] == p) & (rows["draw"] == draw)).to_numpy() for p in (name, "withheld")
        )
        for name in trials
        for draw in table["draw"].unique()
    }
    grids = {"terrain": experiment.terrain} | ({"coarse": experiment.coarse} if has_coarse else {})
    inputs = matched(grids, TEMPERATURE, Preparation(), rows, experiment.settings)
    models, methods = {"model": load_model(model_name)}, ["kalman-sda", "height-kriging"]
    scores = score_at_stations(models, inputs, rows, experiment.settings, methods, splits)
    scores["rugged"], lines = rows["rugged"].to_numpy()[scores["observation"]], {}
    for name, own in scores.groupby(scores["split"].str[0], sort=False):
        pooled, ours = pooled_scores(own), own[own["method"] == methods[0]]
        line = pooled.loc[
            methods[0], ["rmse", "bias", "crps", "spread_skill", "coverage"]
        ].to_dict()
        for rugged, part in ours.groupby("rugged"):
            line["rugged" if rugged else "flat"] = pooled_scores(part)["spread_skill"].item()
        line["height-kriging"] = pooled.loc[methods[1], "rmse"]
        scored = rows.iloc[ours["observation"]]
        if len(trials[name]):
            line["gridpp"] = best_gridpp(trials[name], scored, has_coarse)
        else:
            line["gridpp"] = float(
                np.sqrt(np.square(scored["background"] - scored["value"]).mean())
            )
        lines[name] = line | {"ratio": line["rmse"] / line["gridpp"], "readings": len(ours)}
    return pd.DataFrame(lines).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("places", nargs="*", default=["alps"])
    parser.add_argument("--model", default="temperature")
    arguments = parser.parse_args()
    for place in arguments.places:
        data = arguments.data
        experiment = alps(data) if place == "alps" else validation(data, *VALIDATION[place])
        for has_coarse in (True, False) if experiment.coarse is not None else (False,):
            print(f"\n{place}, {'with' if has_coarse else 'without'} a coarse field:")
            table = score(experiment, arguments.model, has_coarse)
            print(table.to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main()
