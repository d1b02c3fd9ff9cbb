"""Whether minima and maxima together give the daily range and growing degree days a fair spread.

Usage: python benchmarks/extremes.py DATA [cornwall] [cornwall-learn] [trentino] [constants]

The first three are test cases. `constants` measures, on training days, the correlations
in engine/data/extreme_inputs.py and the persistence of real air in engine/data/scene.py.
"""

import sys
from functools import partial
from pathlib import Path

import cornwall
import numpy as np
import pandas as pd
import persistence
import xarray as xr
import xclim

from finefield import load_model, open_field
from finefield.data import fields
from finefield.data.extremes import NAMES
from finefield.diagnostics.skill import expected_squared_error, rmse

MODEL = load_model()
BASE = "5 degC"
FOLDS = 3
TRENTINO = 10.5, 45.7, 11.9, 46.5
# The constants are from years to 2002. The shipped station network trained on all twenty.
TEST_MONTHS = ["2003-04", "2004-06"]
TRAINING_DAYS = [f"{1991 + n}-{1 + n:02}-{day}" for n in range(12) for day in (10, 11)]


def quantities(low: xr.DataArray, high: xr.DataArray) -> dict[str, xr.DataArray]:
    mean = ((low + high) / 2).assign_attrs(units="degC")
    # Cornwall's month lacks its first and last day, for which xclim would leave it out.
    with xclim.set_options(as_dataset=False, cf_compliance="log", check_missing="skip"):
        degree_days = xclim.atmos.growing_degree_days(mean, thresh=BASE, freq="MS")
    return {"minimum": low, "maximum": high, "daily range": high - low, "degree days": degree_days}


def terms(members: list[xr.DataArray], truths: list[xr.DataArray]) -> pd.DataFrame:
    """Each value's squared error and expected one. Members and truths are minima, then maxima."""
    found, wanted, parts = quantities(*members), quantities(*truths), []
    for name, values in found.items():
        ensemble = values.transpose("member", *wanted[name].dims).values
        error, expected = ensemble.mean(0) - wanted[name].values, expected_squared_error(ensemble)
        parts.append(
            pd.DataFrame({"of": name, "error": error.ravel(), "expected": expected.ravel()})
        )
    return pd.concat(parts).assign(crossed=int((members[0] > members[1]).sum()))


def pooled(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = {}
    for name, own in pd.concat(parts).dropna().groupby("of", sort=False):
        error = rmse(own["error"].to_numpy())
        ratio = np.sqrt(own["expected"].mean()) / error
        rows[name] = {"rmse": error, "spread / skill": ratio, "values": len(own)}
    print(f"Minima above their maximum: {sum(part['crossed'].iloc[0] for part in parts)}")
    return pd.DataFrame(rows).T


def in_cornwall(data: Path, *, learn: bool = False) -> pd.DataFrame:
    """With HadUK-Grid's days, at the cells without a station."""
    folder, starts, parts = data / "cornwall-2018-05", {"minimum": -15, "maximum": 9}, []
    inputs = {name: cornwall.open_inputs(folder, name, start) for name, start in starts.items()}
    known = np.isfinite(inputs["minimum"].truth.values + inputs["minimum"].terrain.values).all(0)
    era5 = open_field(folder / "era5_-7_-3_49.5_51.5_may_2018.nc").load()
    terrain = open_field(folder / "dtmm.tif", "height", units="m").load()
    for seed in range(cornwall.NETWORKS):
        rng, hidden = np.random.default_rng(seed), known.copy()
        cells = rng.choice(np.flatnonzero(known), cornwall.STATIONS, replace=False)
        hidden.flat[cells] = False
        own = {
            name: {
                "day_start": starts[name],
                "observations": cornwall.stations_at(cells, each.truth.values, each),
            }
            for name, each in inputs.items()
        }
        options = {"obs_error": cornwall.EXACT, "represents": "analysis", "seed": seed}
        result = MODEL.downscale_extremes(era5, terrain, learn=learn, **own, **options)
        time, dims = {"time": result["time"].values}, ("member", "time", "cell")
        members = [
            xr.DataArray(result[n].values[:, :, ::-1][..., hidden], time, dims)
            for n in NAMES.values()
        ]
        truths = [
            xr.DataArray(each.truth.sel(time).values[:, hidden], time, dims[1:])
            for each in inputs.values()
        ]
        parts.append(terms(members, truths))
    return pooled(parts)


def withheld_in_trentino(data: Path, days: pd.DatetimeIndex, **options: object):
    """For each fold: the result at its withheld stations, and their minima and maxima."""
    table = pd.read_parquet(data / "thermometers/trentino.parquet").dropna(subset=["tmin", "tmax"])
    table = table[table["time"].isin(days)]
    terrain = xr.open_dataset(data / "thermometers/terrain.nc")["elevation"]
    terrain = terrain.sel(lon=slice(9, 13.5), lat=slice(44.5, 47.7)).load()
    names = np.random.default_rng(0).permutation(table["name"].unique().to_numpy(object))
    for fold in range(FOLDS):
        is_withheld = table["name"].isin(names[fold::FOLDS])
        wanted = table[is_withheld]
        points = wanted.drop_duplicates("name")
        result = MODEL.downscale_extremes(
            None,
            terrain,
            region=TRENTINO,
            observations=table[~is_withheld],
            points=points,
            method="kalman",
            seed=fold,
            **options,
        )
        grids = (wanted.pivot(index="name", columns="time", values=n) for n in ("tmin", "tmax"))
        at = points["name"], result["time"].values
        truths = [
            xr.DataArray(
                grid.reindex(index=at[0], columns=at[1]).to_numpy(),
                {"time": at[1]},
                ("point", "time"),
            )
            for grid in grids
        ]
        yield result, truths


def in_trentino(data: Path) -> pd.DataFrame:
    """From stations alone, at stations that report on every day of a month."""
    parts = []
    for month in map(pd.Period, TEST_MONTHS):
        days = pd.date_range(month.start_time, month.end_time)
        for result, truths in withheld_in_trentino(data, days, members=4):
            members = [result[f"{name}_point_ensemble"] for name in NAMES.values()]
            whole = (truths[0] + members[0][0]).notnull().all("time").values
            parts.append(
                terms(*([f.isel(point=whole) for f in pair] for pair in (members, truths)))
            )
    return pooled(parts)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """About zero, as a bias is an error too."""
    both = np.isfinite(first + second)
    first, second = first[both], second[both]
    return float((first * second).mean() / (rmse(first) * rmse(second)))


def constants(data: Path) -> pd.DataFrame:
    """The noise's correlation is that of the errors, over that of members which share it all."""
    rows, options = {}, {"members": 2, "extremes_correlation": 1.0}
    errors, members = [], []
    for result, truths in withheld_in_trentino(data, pd.to_datetime(TRAINING_DAYS), **options):
        means = [result[f"{name}_point_mean"] for name in NAMES.values()]
        errors.append(
            np.stack(
                [mean.values - truth.values for mean, truth in zip(means, truths, strict=True)]
            )
        )
        members.append(
            np.stack(
                [(result[f"{n}_point_ensemble"].diff("member")[0]).values for n in NAMES.values()]
            )
        )
    errors, members = np.concatenate(errors, 1), np.concatenate(members, 1)
    rows["air, Trentino"] = {
        "errors": correlation(*errors),
        "members": correlation(*members),
        "day to day": correlation(errors[..., ::2], errors[..., 1::2]),
    }
    for place, terrain_file, files, window in (
        (
            "Oregon",
            "oregon-2000/elevation.nc",
            [f"oregon-2000/{n}_2000__subset.nc" for n in ("tmmn", "tmmx")],
            np.s_[:96, :96],
        ),
        (
            "Rockies, PRISM",
            "conus/elevation.nc",
            [f"conus/train/prism_{n}.nc" for n in NAMES.values()],
            np.s_[300:396, 380:476],
        ),
        (
            "Rockies, NBM",
            "conus/elevation.nc",
            [f"conus/train/nbm_{n}.nc" for n in NAMES.values()],
            np.s_[300:396, 380:476],
        ),
    ):
        terrain = fields.static(open_field(data / terrain_file, "height"), place)[window].load()
        truths = xr.align(*(persistence.opened(data / name, terrain) for name in files))
        truths = [t[t["time"].dt.day == 10] if place == "Oregon" else t for t in truths]
        coarse = (
            t.coarsen(lat=8, lon=8).mean().assign_attrs(units="degC").rename(n)
            for t, n in zip(truths, NAMES.values(), strict=True)
        )
        own = {name: {"coarse": field} for name, field in zip(NAMES, coarse, strict=True)}
        result = MODEL.downscale_extremes(
            None, terrain, **own, coarse_error=0, represents="analysis", method="kalman", **options
        )
        pairs = zip(NAMES.values(), truths, strict=True)
        rows[f"analysis, {place}"] = {
            "errors": correlation(
                *(result[f"{n}_posterior_mean"].values - t.values for n, t in pairs)
            ),
            "members": correlation(*(result[n].diff("member").values for n in NAMES.values())),
        }
    table = pd.DataFrame(rows).T
    return table.assign(noise=table["errors"] / table["members"])


if __name__ == "__main__":
    cases = {"cornwall": in_cornwall, "trentino": in_trentino, "constants": constants}
    cases["cornwall-learn"] = partial(in_cornwall, learn=True)
    for case in sys.argv[2:] or ["cornwall", "cornwall-learn", "trentino"]:
        print(cases[case](Path(sys.argv[1])).to_string(float_format="{:.3f}".format, na_rep=""))
