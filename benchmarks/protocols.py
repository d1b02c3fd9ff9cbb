"""The second paper's protocol, and real rain gauges.

    python benchmarks/protocols.py DATA MODELS [PART ...] [--validation]

DATA holds oregon-2000/ and valparaiso-1983/. The Oregon models are trained into MODELS from
benchmarks/recipes/, unless they are there already.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from rain import FACTOR, coarsened, scores, whole_blocks

import finefield
from finefield.core.space import TRANSFORMS
from finefield.data import fields, times
from finefield.data.climatology import build_climatology
from finefield.data.grids import spacing
from finefield.data.reading import open_field
from finefield.diagnostics.persistence import day_to_day
from finefield.diagnostics.skill import fair_crps
from finefield.downscaler import Downscaler
from finefield.training.recipe import load_recipe, read_recipe
from finefield.training.train import train
from finefield.variables import VARIABLES

FOLDS = 4
OREGON = {"temperature": ("tmmx", "maximum"), "precipitation": ("pr", "sum")}


def trained(variable: str, arguments: argparse.Namespace, kind: str, /, **changes) -> Downscaler:
    """By the variable's Oregon recipe, with `changes` to its keys."""
    path = arguments.models / f"oregon-{variable}-{kind}.safetensors"
    if not path.exists():
        recipe = Path(__file__).parent / "recipes" / f"oregon-{variable}.toml"
        train(load_recipe(str(recipe), **changes), arguments.data, path)
    return finefield.load_model(path)


def papers_recipe(*, with_climatology: bool) -> dict:
    """`alpine-paper`, at a size for a CPU: the light denoiser, and Muon on small crops."""
    keys = read_recipe("alpine-paper")
    del keys["variable"], keys["architecture"]
    keys["channels"] += ["departure", "gentle_departure"] * with_climatology
    keys["pairs"]["with_climatology"] = int(with_climatology)
    stage = {"network": "denoiser", "steps": 6000, "validations": 2}
    return keys | {"start": None, "stages": [stage], "validation_cases": 4}


def oregon_inputs(variable: str, arguments: argparse.Namespace, days: tuple = ()) -> tuple:
    """The days to score, the terrain, and the options with a climatology of the training days."""
    folder, (stem, statistic) = arguments.data / "oregon-2000", OREGON[variable]
    series = whole_blocks(open_field(folder / f"{stem}_2000__subset.nc", variable)).load()
    series, day = times.with_periods(series), series["time"].dt.day.values
    usual = build_climatology(series[day <= 20], VARIABLES[variable])
    first, last = days or ((21, 22) if arguments.validation else (23, 28))
    terrain = whole_blocks(open_field(folder / "elevation.nc", "height"))
    options = {"statistic": statistic, "climatology": usual}
    return series[(day >= first) & (day <= last)], terrain, options


def oregon(arguments: argparse.Namespace) -> dict:
    rows = {}
    for variable in OREGON:
        truth, terrain, options = oregon_inputs(variable, arguments)
        ours = trained(variable, arguments, "ours")
        rows[variable, "ours"] = scores(ours, truth, terrain, **options)
        for kind, given in (("paper", False), ("paper-climatology", True)):
            recipe = papers_recipe(with_climatology=given)
            model = trained(variable, arguments, kind, **recipe | {"variable": variable})
            own = options if given else options | {"climatology": None}
            rows[variable, kind] = scores(model, truth, terrain, method="edm", **own)
    return rows


def persistence(arguments: argparse.Namespace) -> dict:
    """The default correlation of rain's members from day to day, from some training days."""
    truth, terrain, options = oregon_inputs("precipitation", arguments, (10, 12))
    model, quick = finefield.load_model("precipitation"), {"method": "kalman", "members": 4}
    rows = {}
    for name, given in (("without a climatology", {}), ("with", options)):
        result = model.downscale(coarsened(truth), terrain, coarse_error=0, **quick, **given)
        rows[name] = {"correlation": day_to_day(result.posterior_mean**0.5 - truth.values**0.5)}
    return rows


def inverse_distance(places: np.ndarray, values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(day, gauge), each from the gauges that `usable`, (gauge, gauge), allows it."""
    ground = places * [np.cos(np.radians(places[:, 1].mean())), 1]
    weights = usable / (np.square(ground[:, None] - ground).sum(-1) + 1e-12)
    return (np.nan_to_num(values) @ weights.T) / (np.isfinite(values) @ weights.T)


def transforms(arguments: argparse.Namespace) -> dict:
    """Equal runs from the temperature model's weights, always scored on validation days."""
    arguments, rows = argparse.Namespace(**vars(arguments) | {"validation": True}), {}
    truth, terrain, options = oregon_inputs("precipitation", arguments)
    stage = {"network": "background", "steps": 1000, "jitter": 0.005, "validations": 1}
    for name in TRANSFORMS:
        design = {"start": "temperature", "variable": "precipitation", "transform": name}
        short = {"stages": [stage], "validation_cases": 24}
        model = trained("precipitation", arguments, name, **design, **short)
        rows[name] = scores(model, truth, terrain, method="kalman", **options)
    return rows


def gauges(arguments: argparse.Namespace) -> dict:
    """Every gauge is withheld once, with a quarter of the others; all settings are the defaults."""
    folder, model = arguments.data / "valparaiso-1983", finefield.load_model(arguments.model)
    facts = {"units": "mm", "start": "1983-01-01", "step": "1D"}
    satellite = fields.canonical(
        open_field(folder / "CHIRPS5km.tif", "precipitation", **facts), ""
    ).load()
    terrain = fields.static(open_field(folder / "ValparaisoDEM5km.tif", "height", units="m"), "")
    coarse = satellite.coarsen(lat=FACTOR, lon=FACTOR, boundary="pad").mean(keep_attrs=True)
    for axis in ("lat", "lon"):  # a partial block's centre is where a whole one's would be
        step = FACTOR * spacing(satellite[axis].values)
        coarse[axis] = coarse[axis].values[0] + step * np.arange(coarse.sizes[axis])
    readings = pd.read_csv(folder / "stations_daily_mm.csv", index_col="date")
    places = pd.read_csv(folder / "stations_meta.csv", index_col="Code").loc[
        readings.columns, ["lon", "lat"]
    ]
    table = (
        readings.rename_axis("time")
        .melt(ignore_index=False)
        .join(places, on="variable")
        .reset_index()
    )
    at = {axis: xr.DataArray(places[axis].values, dims="gauge") for axis in ("lon", "lat")}
    values, fold = readings.to_numpy(), np.arange(len(places)) % FOLDS

    def withheld(method: str) -> np.ndarray:
        """(member, day, gauge)"""
        total = 0
        for number in range(FOLDS):
            shown = table[table["variable"].isin(places.index[fold != number])]
            result = model.downscale(coarse, terrain, observations=shown, method=method)
            total = total + result.ensemble.sel(at, method="nearest").values * (fold == number)
        return total

    estimates = {
        "ours": withheld("auto"),
        "height-kriging": withheld("height-kriging"),
        "drift-kriging": withheld("drift-kriging"),
        "inverse distance": inverse_distance(places.values, values, fold[:, None] != fold)[None],
        "the same, leaving one out": inverse_distance(places.values, values, 1 - np.eye(len(fold)))[
            None
        ],
        "satellite at 5 km": satellite.sel(at, method="nearest").values[None],
    }
    known = np.isfinite(values + sum(members[0] for members in estimates.values()))
    return {
        name: {
            "gauge days": known.sum(),
            "CRPS": fair_crps(members[:, known], values[known]),
            "MAE of the mean": np.abs(members.mean(0) - values)[known].mean(),
            "MAE of the median": np.abs(np.median(members, 0) - values)[known].mean(),
            "bias": (members.mean(0) - values)[known].mean(),
        }
        for name, members in estimates.items()
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (oregon, transforms, persistence, gauges)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="precipitation", help="The one scored at gauges.")
    parser.add_argument("--validation", action="store_true", help="Oregon's days 21 and 22.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(pd.DataFrame(parts[name](arguments)).T.round(3).to_string(), flush=True)
