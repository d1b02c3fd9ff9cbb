"""The second paper's protocol, the look of rain, and real rain gauges.

    python benchmarks/protocols.py DATA MODELS [PART ...] [--validation]

DATA holds oregon-2000/, rain/ and valparaiso-1983/. The Oregon models are trained into MODELS from
benchmarks/recipes/, unless they are there already.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield
from finefield.core.space import TRANSFORMS
from finefield.data import fields, times
from finefield.data.climatology import build_climatology
from finefield.data.grids import grid_of, spacing
from finefield.data.reading import open_field
from finefield.diagnostics.persistence import day_to_day
from finefield.diagnostics.skill import expected_squared_error, fair_crps, rmse
from finefield.diagnostics.spectra import radial_spectrum
from finefield.downscaler import Downscaler, asset
from finefield.training.recipe import load_recipe, read_recipe
from finefield.training.train import train
from finefield.variables import VARIABLES

FACTOR, MEMBERS = 4, 12
WET = 0.1 - 1e-6  # mm
FOLDS = 4
OREGON = {"temperature": ("tmmx", "maximum"), "precipitation": ("pr", "sum")}


def whole_blocks(field: xr.DataArray) -> xr.DataArray:
    field = fields.canonical(field, "The field")
    return field[..., *(slice(n // FACTOR * FACTOR) for n in field.shape[-2:])]


def coarsened(field: xr.DataArray) -> xr.DataArray:
    return field.coarsen(dict.fromkeys(field.dims[-2:], FACTOR)).mean(keep_attrs=True)


def scores(model: Downscaler, truth: xr.DataArray, terrain: xr.DataArray, **options) -> dict:
    """Pooled over all cells and times, from exact block means and no stations."""
    inputs = coarsened(truth), terrain
    options = {"coarse_error": 0, "members": MEMBERS, "represents": "analysis"} | options
    maps = model.downscale(*inputs, **options).ensemble.values
    true = fields.read_variable(truth, model.model.variable, "The truth")
    members, values = maps.reshape(MEMBERS, -1), true.ravel()
    bilinear, guess = (
        np.abs(model.downscale(*inputs, **options | {"method": name}).posterior_mean.values - true)
        for name in ("bilinear", "first-guess")
    )
    row = {
        "times": len(true),
        "interpolation MAE": bilinear.mean(),
        "first guess ratio": guess.mean() / bilinear.mean(),
        "CRPS ratio": fair_crps(members, values) / bilinear.mean(),
        "spread/skill": expected_squared_error(members).mean() ** 0.5
        / rmse(members.mean(0) - values),
    }
    height, width = grid_of(truth).cell_km()
    (frequency, ours), (_, theirs) = (radial_spectrum(m, width / height) for m in (maps, true))
    ratios = (ours / theirs)[frequency <= 1 / 3]
    row |= {"least power": ratios.min(), "most power": ratios.max()}
    if model.model.variable.accumulates:
        row["wet %"], row["true wet %"] = (
            100 * (members >= WET).mean(),
            100 * (values >= WET).mean(),
        )
        row["99.9th ratio"] = np.quantile(members, 0.999) / np.quantile(values, 0.999)
    return row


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


def texture(arguments: argparse.Namespace) -> dict:
    """The shipped model, without a climatology. Of the radar's hours, every tenth that has rain."""
    model, sample = finefield.load_model("precipitation"), asset("precipitation-sample.nc")
    florence = [whole_blocks(open_field(sample, name)) for name in ("precipitation", "height")]
    path = arguments.data / "rain" / "pr_hourly_1km_cance_20140915-20150115.nc"
    radar = whole_blocks(open_field(path, "precipitation", step="1h")).load()
    radar = radar[radar.values.max((1, 2)) > 0][::10]
    flat = (0 * fields.static(radar[0], "The radar")).assign_attrs(units="m")
    return {
        "Oregon": scores(model, *oregon_inputs("precipitation", arguments)[:2]),
        "Florence": scores(model, *florence),
        "radar": scores(model, radar, flat),
    }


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
    folder, model = arguments.data / "valparaiso-1983", finefield.load_model("precipitation")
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
        "kalman-sda": withheld("kalman-sda"),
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
            "bias": (members.mean(0) - values)[known].mean(),
        }
        for name, members in estimates.items()
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (oregon, transforms, texture, persistence, gauges)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--validation", action="store_true", help="Oregon's days 21 and 22.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(pd.DataFrame(parts[name](arguments)).T.round(3).to_string(), flush=True)
