"""What a record of past errors gains at times without stations.

Usage: python benchmarks/record.py DATA [cornwall] [alps] [constants]

`cornwall` and `alps` are test cases. `constants` measures, on training tables, the correlations
from which those in engine/core/record.py were read.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cornwall
import numpy as np
import pandas as pd
import thermometers
import xarray as xr

from finefield import Settings, load_model
from finefield.data.input_files import matched
from finefield.runs.job import Job
from finefield.runs.learning import learn
from finefield.runs.memory import in_memory
from finefield.settings import Preparation
from finefield.training.builders.station_inputs import gridded_forecasts
from finefield.variables import TEMPERATURE

MODEL = load_model()
LAST_KNOWN = "2018-05-20"
RECORDED = 100  # stations in the Alps


def scores(error: np.ndarray, spread: np.ndarray) -> dict[str, float]:
    rmse = np.sqrt(np.mean(error**2))
    return {
        "rmse": rmse,
        "bias": error.mean(),
        "spread / skill": np.sqrt(np.mean(spread**2)) / rmse,
    }


def in_cornwall(data: Path) -> pd.DataFrame:
    """Minima to 09 UTC after the last known day, at the cells without a station."""
    inputs = cornwall.open_inputs(data / "cornwall-2018-05", "minimum", -15)
    assert inputs.truth is not None
    truth, is_later = inputs.truth.values, np.array(inputs.dates) > LAST_KNOWN
    known = np.isfinite(truth + inputs.terrain.values).all(0)
    settings = Settings(members=1, obs_error=cornwall.EXACT, represents="analysis")
    whole, later = (
        Job(MODEL, inputs.at(list(np.flatnonzero(steps))), settings)
        for steps in (~is_later, is_later)
    )
    plain, rows = in_memory(later), []
    for seed in range(cornwall.NETWORKS):
        rng = np.random.default_rng(seed)
        cells = rng.choice(np.flatnonzero(known), cornwall.STATIONS, replace=False)
        hidden, table = known.copy(), cornwall.stations_at(cells, truth, inputs)
        hidden.flat[cells] = False
        record = learn(whole, whole.table(table))
        for name, result, shift in (
            ("no record", plain, 0.0),
            ("its mean bias subtracted", plain, float(record["error"].mean())),
            ("the record", in_memory(replace(later, record=record)), 0.0),
        ):
            mean, spread = (
                result[n].values[:, ::-1][:, hidden] for n in ("posterior_mean", "spread")
            )
            error = mean + shift - truth[is_later][:, hidden]
            rows.append({"with": name, "network": seed} | scores(error, spread))
    table = pd.DataFrame(rows)
    each = table.pivot(index="with", columns="network", values="rmse").add_prefix("rmse ")
    return table.drop(columns="network").groupby("with", sort=False).mean().join(each)


def in_the_alps(data: Path) -> pd.DataFrame:
    """At each time's withheld stations, with the other month's record of its 100 given ones."""
    terrain, coarse, table, withheld, settings = thermometers.alps(data)
    job = Job(
        MODEL, matched({"terrain": terrain, "coarse": coarse}, TEMPERATURE, Preparation()), settings
    )
    record = learn(job, job.table(table[table["draw"] == 0]))
    places = table.drop_duplicates("name").reset_index(drop=True)
    job, rows = replace(job, points=places), []
    for step, (time, readings) in enumerate(table.groupby("time")):
        case, other_month = job.case(step), record["time"].dt.month != time.month
        for _, own in readings.groupby("draw"):
            given = own["name"][own["rank"].between(withheld, withheld + RECORDED - 1)]
            past = record.isel(
                station=record["name"].isin(given.to_numpy(object)), time=other_month
            )
            correction = replace(job, record=past).correction
            assert correction is not None
            wanted = own[own["rank"] < withheld].set_index("name")["value"]
            for name, prior, shift in (
                ("no record", case, 0.0),
                ("its mean bias subtracted", case, float(past["error"].mean())),
                ("the record", correction.applied(case), 0.0),
            ):
                sites = job.points_in(prior, job.domain.region)
                assert sites is not None
                value = wanted.reindex(places["name"][sites.number.numpy()]).to_numpy()
                spread = (sites.amplitudes.square().sum(0) + sites.noise**2).sqrt()
                error = sites.mean.numpy() + shift - value
                found = {"with": name, "month": time.month, "error": error, "spread": spread}
                rows.append(pd.DataFrame(found).dropna())
    found = pd.concat(rows)
    each = (found["error"] ** 2).groupby([found["with"], found["month"]]).mean().unstack() ** 0.5
    groups = found.groupby("with", sort=False)
    pooled = {name: scores(own["error"].values, own["spread"].values) for name, own in groups}
    return pd.DataFrame(pooled).T.join(each.add_prefix("rmse in month "))


def lagged(record: xr.Dataset, lags: dict[str, tuple[float, float]]) -> dict[str, float]:
    """The correlation of a station's errors between times so many days apart."""
    errors, days = record["error"].values, record["time"].values.astype("M8[s]").astype(int) / 86400
    errors = (errors - np.nanmedian(errors, 1, keepdims=True)).clip(-8, 8)
    known, errors = np.isfinite(errors).astype(float), np.nan_to_num(errors)
    products = errors @ errors.T / (known @ known.T).clip(1)
    products /= np.sqrt(np.outer(*[np.diag(products)] * 2))
    apart = np.abs(days[:, None] - days)
    pairs = {name: (apart >= low) & (apart <= high) for name, (low, high) in lags.items()}
    return {name: products[own].mean() for name, own in pairs.items() if own.any()}


def constants(data: Path) -> pd.DataFrame:
    def table(name: str, column: str) -> pd.DataFrame:
        rows = pd.read_parquet(data / f"thermometers/{name}.parquet")
        return rows.assign(value=rows[column])

    def recorded(
        grids: dict, rows: pd.DataFrame, km: float | None, **settings: object
    ) -> xr.Dataset:
        own = Settings(**settings)  # type: ignore[arg-type]
        job = Job(MODEL, matched(grids, TEMPERATURE, Preparation(km), rows, own), own)
        return learn(job, job.table(rows))

    america = xr.open_dataset(data / "conus/elevation.nc")["elevation"]
    europe = xr.open_dataset(data / "thermometers/terrain.nc")["elevation"]
    alps = {"terrain": europe.sel(lon=slice(9, 18), lat=slice(45, 50))}
    rows = table("pnw-2004", "temperature")
    grids = {"terrain": america, "coarse": gridded_forecasts(rows, america)}
    rows = rows.dropna(subset="elevation")
    records = {"pnw-2004": recorded(grids, rows, None, region=(-124.5, 43, -119, 49))}
    rows = table("synop-2019-02", "temperature").query("time.dt.hour % 3 == 0")
    records["synop"] = recorded(alps, rows, 4, region=(10.6, 46.3, 17, 49.5), statistic="point")
    for column, statistic in (("tmin", "minimum"), ("tmax", "maximum")):
        rows = table("trentino", column)
        rows = rows[rows["time"].dt.year.between(1998, 2000) & rows["time"].dt.day.isin([1, 2, 16])]
        region = 10.5, 45.7, 11.9, 46.5
        records[f"trentino {column}"] = recorded(alps, rows, 3, region=region, statistic=statistic)
    lags = {f"{hours} h": (hours / 24,) * 2 for hours in (24, 30, 36, 42, 48)}
    lags |= {f"{days} d": (days - 5, days + 5) for days in (15, 30, 90, 182, 365)}
    return pd.DataFrame({name: lagged(record, lags) for name, record in records.items()})


if __name__ == "__main__":
    parts = {"cornwall": in_cornwall, "alps": in_the_alps, "constants": constants}
    for part in sys.argv[2:] or ["cornwall"]:
        print(parts[part](Path(sys.argv[1])).to_string(float_format="{:.3f}".format, na_rep=""))
