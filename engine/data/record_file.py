"""A record of errors as a dataset: what users save, and what a later run checks before using it."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.record import ErrorRecord
from finefield.data import times
from finefield.data.domain import Domain
from finefield.errors import InputError, Option
from finefield.settings import Settings

FORMAT_VERSION = 1
PLACE = ["name", "lon", "lat", "elevation"]
SAME_SIZE = 0.1  # the share by which cells may differ, as they narrow toward the pole
SAME_PLACE = 0.002  # degrees: archives round one station's coordinates in several ways


def days_of(domain: Domain, settings: Settings) -> np.ndarray:
    """(step,): since 1970. A value of a day or more has no time of day, however it is stamped."""
    coarse, days = domain.coarse, domain.inputs.seconds / times.DAY
    if not times.is_dated(coarse) or coarse["time"].dtype.kind != "M":
        raise InputError("A record needs dates in the real calendar, which the maps do not have.")
    return days if domain.moment(settings) == "point" else np.floor(days)


def context_of(domain: Domain, settings: Settings, model: str) -> dict[str, Any]:
    """All that the errors depend on, as far as it can be checked."""
    inputs = domain.inputs
    if inputs.variable.accumulates:
        raise InputError(
            f"A record is of temperature. Errors of {inputs.variable.name} hardly last."
        )
    period = np.asarray(domain.coarse.coords.get("period", 0))
    optional = ("climatology", "coarse_terrain", "coarse_land")
    return {
        "model": model,
        "statistic": domain.moment(settings),
        "time step": "month" if period.max() > 2 * times.DAY else "day or less",
        "day start": [inputs.preparation.day_start % 24, inputs.preparation.time_zone],
        "represents": settings.represents,
        "coarse error": settings.coarse_error,
        "coarse field": inputs.has_coarse,
        "number of covariates": len(inputs.covariates),
        **{name.replace("_", " "): getattr(inputs, name) is not None for name in optional},
    }


def _sizes(domain: Domain) -> dict[str, float]:
    fine = float(np.sqrt(np.prod(domain.cell_km)))
    return {"cell_km": fine, "coarse_cell_km": fine * float(np.sqrt(np.prod(domain.factor)))}


def as_dataset(record: ErrorRecord, domain: Domain, context: dict[str, Any]) -> xr.Dataset:
    places, in_kelvin = record.places, {"units": "K"}
    stamps = np.round(record.days * times.DAY).astype("datetime64[s]").astype("datetime64[ns]")
    meaning = "reading minus the prior mean"
    if not record.has_coarse:
        meaning += " for 0 degC at sea level"
    return xr.Dataset(
        {
            "error": (("time", "station"), record.errors, in_kelvin | {"long_name": meaning}),
            "period_of_time": ("time", record.period.astype(np.int32), {"long_name": "its period"}),
            "amplitude": (
                ("period", "map", "station"),
                record.amplitudes,
                in_kelvin | {"long_name": "the prior's maps, and last a reading's own error"},
            ),
        },
        {
            "time": stamps,
            "name": (
                "station",
                places["name"].astype(object).fillna("").to_numpy(str).astype(object),
            ),
            "lon": ("station", places["lon"].to_numpy(), {"units": "degrees_east"}),
            "lat": ("station", places["lat"].to_numpy(), {"units": "degrees_north"}),
            "elevation": ("station", places["elevation"].to_numpy(), {"units": "m"}),
        },
        {
            "title": "Record of errors at stations",
            "history": f"Made by Finefield {metadata.version('finefield')}",
            "finefield_record_format": np.int32(FORMAT_VERSION),
            "context": json.dumps(context),
            "inputs": json.dumps(domain.inputs.sources),
            **_sizes(domain),
        },
    )


def open_record(source: xr.Dataset | str | Path) -> xr.Dataset:
    """A record from `Downscaler.learn` or from its NetCDF file, in memory."""
    label = "The dataset" if isinstance(source, xr.Dataset) else str(source)
    if not isinstance(source, xr.Dataset):
        if not Path(source).is_file():
            raise InputError(f"There is no file {source}.")
        try:
            source = xr.open_dataset(source, engine="netcdf4")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {label} as a record: {error}") from None
    with source:
        version = source.attrs.get("finefield_record_format")
        if version is None:
            raise InputError(f"{label} is not a record of `finefield learn`.")
        if version != FORMAT_VERSION:
            raise InputError(
                f"{label} is in record format {version}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade Finefield."
            )
        if not {"error", "period_of_time", "amplitude", "time", *PLACE} <= set(source.variables):
            raise InputError(f"{label} lacks part of a record. Learn it again.")
        if source["error"].ndim < 2 or not source["error"].size:
            raise InputError(f"{label} must keep a dimension of times and one of stations.")
        return source.compute()


def placed(dataset: xr.Dataset, domain: Domain, context: dict[str, Any]) -> ErrorRecord:
    """With its stations on the domain's grid, if it was learned under the same `context`."""
    theirs = json.loads(dataset.attrs["context"])
    changed = [f"{n} ({theirs[n]}, not {context[n]})" for n in theirs if theirs[n] != context[n]]
    for name, km in _sizes(domain).items():
        if abs(km / dataset.attrs[name] - 1) > SAME_SIZE:
            size = name.removesuffix("_km").replace("_", " ")
            changed.append(f"{size} size ({dataset.attrs[name]:.3g} km, not {km:.3g})")
    if changed:
        raise InputError(
            f"The record was learned with another {', '.join(changed)}. Run as it was learned, "
            "learn it again, or leave out ",
            Option("record"),
            ".",
        )
    places = pd.DataFrame({name: dataset[name].values for name in PLACE})
    with np.errstate(invalid="ignore"):
        cells = np.stack(domain.fine.locate(places["lon"].to_numpy(), places["lat"].to_numpy()))
    # Stations beside the grid still inform it. A grid's own size away, they are of another land.
    shape = np.array(domain.fine.shape)[:, None]
    if not (kept := ((cells > -shape) & (cells < 2 * shape)).all(0)).any():
        raise InputError(f"The record has no station near the terrain, {domain.fine.describe()}.")
    rows, columns = np.nan_to_num(cells).round().astype(np.int64)
    return ErrorRecord(
        places.assign(row=rows, column=columns),
        times.to_seconds(dataset["time"].values) / times.DAY,
        dataset["error"].transpose("time", "station").values,
        dataset["period_of_time"].values,
        dataset["amplitude"].transpose("period", "map", "station").values,
        context["coarse field"],
    ).of_stations(kept)


def without(record: xr.Dataset, rows: pd.DataFrame) -> xr.Dataset:
    """Without the stations that share a name or a place with any of a table's `rows`."""
    theirs = rows[["lon", "lat"]].drop_duplicates().to_numpy()
    ours = np.stack([record["lon"].values, record["lat"].values], axis=1)
    apart = (ours[:, None] - theirs + 180) % 360 - 180
    same = (np.abs(apart) <= SAME_PLACE).all(-1).any(1)
    if "name" in rows:
        names = set(rows["name"].dropna().astype(str)) - {""}
        same |= pd.Index(record["name"].values).isin(names)
    return record.isel(station=~same)


def describe_record(dataset: xr.Dataset) -> str:
    first, last = (str(day)[:10] for day in np.sort(dataset["time"].values)[[0, -1]])
    size = f"{dataset.sizes['station']:,} station(s) at {dataset.sizes['time']:,} time(s)"
    return f"{size}, {first} to {last}"
