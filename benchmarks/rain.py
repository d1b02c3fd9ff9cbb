"""The look and the skill of rain, from exact block means of radar that no model was trained on.

    python benchmarks/rain.py DATA [--model FILE] [--methods NAME ...] [--validation]

DATA holds rain/, conus/ and oregon-2000/. Gauges are exact, at random cells, and are not scored.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield
from finefield.data import fields
from finefield.data.grids import grid_of
from finefield.data.reading import open_field
from finefield.diagnostics.skill import expected_squared_error, fair_crps, rmse
from finefield.diagnostics.spectra import radial_spectrum
from finefield.downscaler import Downscaler, asset

FACTOR, MEMBERS = 4, 12
WET = 0.1 - 1e-6  # mm
GAUGE_ERROR = 0.05  # mm
HOUR = pd.Timedelta("1h")  # that every radar field covers
Storms = dict[str, tuple[xr.DataArray, xr.DataArray]]  # the truth and the terrain


def whole_blocks(field: xr.DataArray, factor: int = FACTOR) -> xr.DataArray:
    field = fields.canonical(field, "The field")
    return field[..., *(slice(n // factor * factor) for n in field.shape[-2:])]


def coarsened(field: xr.DataArray, factor: int = FACTOR) -> xr.DataArray:
    return field.coarsen(dict.fromkeys(field.dims[-2:], factor)).mean(keep_attrs=True)


def gauges(truth: xr.DataArray, true: np.ndarray, observed: np.ndarray) -> pd.DataFrame:
    lon, lat = grid_of(truth).lonlat_at(*np.nonzero(observed))
    days = zip(truth["time"].values, true[:, observed], strict=True)
    return pd.concat(
        pd.DataFrame({"lon": lon, "lat": lat, "time": stamp, "value": values, "period": HOUR})
        for stamp, values in days
    )


def scores(
    model: Downscaler,
    truth: xr.DataArray,
    terrain: xr.DataArray,
    factor: int = FACTOR,
    density: float = 0,
    **options,
) -> dict:
    """Pooled over all hidden cells and times. `density` is the percentage of cells with a gauge."""
    truth, terrain = whole_blocks(truth, factor), whole_blocks(terrain, factor)
    true = fields.read_variable(truth, model.model.variable, "The truth")
    observed = np.random.default_rng(0).random(terrain.shape) < density / 100
    inputs = coarsened(truth, factor), terrain
    options = {"coarse_error": 0, "members": MEMBERS, "represents": "analysis"} | options
    given = {"observations": gauges(truth, true, observed), "obs_error": GAUGE_ERROR}
    start = time.process_time()
    maps = model.downscale(*inputs, **options, **(given if density else {})).ensemble.values
    seconds = time.process_time() - start
    members, values = maps[..., ~observed].reshape(MEMBERS, -1), true[:, ~observed].ravel()
    bilinear = model.downscale(*inputs, **options | {"method": "bilinear"}).posterior_mean.values
    height, width = grid_of(truth).cell_km()
    (frequency, ours), (_, theirs) = (radial_spectrum(m, width / height) for m in (maps, true))
    ratios, crps = (ours / theirs)[frequency <= 1 / 3], fair_crps(members, values)
    row = {
        "CRPS": crps,
        "over interpolation's MAE": crps / np.abs(bilinear - true)[:, ~observed].mean(),
        "spread/skill": expected_squared_error(members).mean() ** 0.5
        / rmse(members.mean(0) - values),
        "least power": ratios.min(),
        "most power": ratios.max(),
    }
    if model.model.variable.accumulates:
        row["wet"] = (members >= WET).mean() / (values >= WET).mean()
        row["99.9th"] = np.quantile(members, 0.999) / np.quantile(values, 0.999)
    return row | {"CPU s": seconds}


def flat_under(radar: xr.DataArray) -> xr.DataArray:
    return xr.zeros_like(fields.static(radar[0], "The radar")).assign_attrs(units="m")


def iowa(data: Path, dates: slice) -> tuple[xr.DataArray, xr.DataArray]:
    rain = open_field(data / "rain" / "stage4-iowa-hourly.nc", "precipitation").sel(time=dates)
    places = {axis: rain[axis] for axis in ("lat", "lon")}
    heights = open_field(data / "conus" / "elevation.nc", "height")
    return rain.load(), heights.sel(places, method="nearest").assign_coords(places).load()


def test_storms(data: Path) -> Storms:
    """Of Cance's hours, every tenth that has rain."""
    sample = asset("precipitation-sample.nc")
    path = data / "rain" / "pr_hourly_1km_cance_20140915-20150115.nc"
    cance = whole_blocks(open_field(path, "precipitation", step="1h"), 1).load()
    cance = cance[cance.values.max((1, 2)) > 0][::10]
    return {
        "Iowa, 2003": iowa(data, slice("2003", "2003")),
        "Florence": (open_field(sample, "precipitation"), open_field(sample, "height")),
        "Cance": (cance, flat_under(cance)),
    }


def validation_storms(data: Path) -> Storms:
    """Those that the recipe `precipitation` holds out."""
    rain, terrain = iowa(data, slice("2002-07-10", "2002-08-06"))
    germany = whole_blocks(open_field(data / "rain" / "radolan-hourly.nc", "precipitation"), 1)
    germany = germany[:1, 150:750, 300:660].load().fillna(0)
    return {"Iowa, 2002": (rain[1::3], terrain), "Germany": (germany, flat_under(germany))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="precipitation")
    parser.add_argument("--methods", nargs="+", default=["kalman-flow", "kalman"])
    parser.add_argument("--factors", nargs="+", type=int, default=[4, 6])
    parser.add_argument("--densities", nargs="+", type=float, default=[0, 1])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    model = finefield.load_model(arguments.model)
    storms = (validation_storms if arguments.validation else test_storms)(arguments.data)
    for name, storm in storms.items():
        rows = {
            (name, factor, density, method): scores(
                model, *storm, factor, density, method=method, steps=arguments.steps
            )
            for factor in arguments.factors
            for density in arguments.densities
            for method in arguments.methods
        }
        print(pd.DataFrame(rows).T.round(4).to_string(), flush=True)
