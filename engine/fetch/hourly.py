"""AORC and ARCO-ERA5: hourly Zarr stores, cut into a NetCDF file a day."""

import asyncio
import datetime
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from zarr.storage import MemoryStore

from finefield.errors import InputError, Option
from finefield.fetch import netcdf
from finefield.fetch.bucket import Bucket
from finefield.fetch.order import Order
from finefield.variables import Variable

GRAVITY = 9.80665
MOST_CELLS = 4_000_000  # two chunks of AORC's hours then take 2.3 GB
HOUR = pd.Timedelta(hours=1)
SURFACE = {
    "orography": ("geopotential_at_surface", GRAVITY, netcdf.HEIGHT),
    "land": ("land_sea_mask", 1.0, {"standard_name": "land_area_fraction", "units": "1"}),
}


@dataclass(frozen=True)
class Archive:
    name: str
    bucket: str
    store: str  # its key, given the year
    fields: dict[str, tuple[str, str]]  # variable -> the store's name for it, and CF's
    margin: float  # degrees around the box
    credit: str


AORC = Archive(
    "aorc",
    "noaa-nws-aorc-v1-1-1km",
    "{year}.zarr",
    {
        "temperature": ("TMP_2maboveground", "air_temperature"),
        "precipitation": ("APCP_surface", "precipitation_amount"),
    },
    0.0,
    "NOAA Analysis of Record for Calibration, version 1.1",
)
ERA5 = Archive(
    "era5",
    "gcp-public-data-arco-era5",
    "ar/full_37-1h-0p25deg-chunk-1.zarr-v3",
    {
        "temperature": ("2m_temperature", "air_temperature"),
        "precipitation": ("total_precipitation", "lwe_thickness_of_precipitation_amount"),
    },
    1.0,  # interpolation and the lapse rate look at a few cells around each
    "ERA5, Copernicus Climate Change Service, from Google's ARCO-ERA5",
)


class _RemoteStore(MemoryStore):
    """A store with consolidated metadata is only ever asked for keys."""

    def __init__(self, bucket: Bucket, root: str) -> None:
        super().__init__(read_only=True)
        self.bucket, self.root = bucket, root

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        content = await asyncio.to_thread(self.bucket.get, f"{self.root}/{key}")
        held = {} if content is None else {key: prototype.buffer.from_bytes(content)}
        return await MemoryStore(held).get(key, prototype, byte_range)


def _open(archive: Archive, order: Order, key: str) -> xr.Dataset:
    """The box, lazy and still packed, with both axes ascending."""
    bucket = Bucket(archive.bucket, order.mirror)
    try:
        store = xr.open_zarr(
            _RemoteStore(bucket, key),
            consolidated=True,
            chunks=None,
            mask_and_scale=False,
            decode_timedelta=False,
        )
    except InputError:
        raise
    except (OSError, ValueError):
        raise InputError(f"{bucket.address} has no store {key}. Check the period.") from None
    _, south, east, north = order.bounds(archive.margin)
    lat = store["latitude"].to_numpy().astype(float)
    lon = order.unwrapped(store["longitude"].to_numpy().astype(float), archive.margin)
    rows, columns = np.flatnonzero((lat >= south) & (lat <= north)), np.flatnonzero(lon <= east)
    if not 0 < rows.size * columns.size <= MOST_CELLS:
        raise InputError(
            Option("region"),
            f" holds {rows.size * columns.size:,} of its cells, not 1 to {MOST_CELLS:,}.",
        )
    rows, columns = rows[lat[rows].argsort()], columns[lon[columns].argsort()]
    box = store.isel(latitude=rows, longitude=columns).rename(latitude="lat", longitude="lon")
    return box.assign_coords(lat=lat[rows], lon=lon[columns])


def _valid_hours(store: xr.Dataset) -> tuple[pd.Timestamp, pd.Timestamp]:
    """ERA5's axis is far longer than its data, whose first and last days are in the attributes."""
    axis, said = store.indexes["time"], store.attrs
    stop = said.get("valid_time_stop_era5t", said.get("valid_time_stop"))
    last = pd.Timestamp(stop).normalize() + 23 * HOUR if stop else axis[-1]
    return pd.Timestamp(said.get("valid_time_start", axis[0])), last


def _hours(day: datetime.date, variable: Variable) -> pd.DatetimeIndex:
    """A total is stamped at the end of its hour, so a day's totals run from 01:00 to 24:00."""
    return pd.date_range(pd.Timestamp(day) + int(variable.accumulates) * HOUR, periods=24, freq="h")


def _loaded(field: xr.DataArray) -> xr.DataArray:
    try:
        return field.load()
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:  # what the codecs raise
        raise InputError(f"{field.name} came damaged ({error}). Run the command again.") from None


def _unpacked(field: xr.DataArray) -> xr.DataArray:
    return xr.decode_cf(field.to_dataset(name="field"))["field"]


def _day_reader(
    archive: Archive, variable: Variable, opened: Callable[[int], xr.Dataset], until: pd.Timestamp
) -> Callable[[pd.DatetimeIndex], xr.DataArray]:
    """Reads days in order. A chunk that spans several days is downloaded once."""
    name = archive.fields[variable.name][0]
    held: list[xr.DataArray] = []

    def read_from(hour: pd.Timestamp, day_end: pd.Timestamp) -> xr.DataArray:
        store = opened(hour.year)
        if name not in store or hour not in store.indexes["time"]:
            raise InputError(f"There is no {name} at {hour}. Check the period.")
        axis, field = store.indexes["time"], store[name]
        length = field.encoding["preferred_chunks"]["time"]
        stop = -(-axis.searchsorted(day_end, "right") // length) * length
        span = slice(axis.get_loc(hour), min(stop, axis.searchsorted(until, "right")))
        return _loaded(field.isel(time=span))

    def read(hours: pd.DatetimeIndex) -> xr.DataArray:
        parts, wanted = [], hours
        while len(wanted):
            if not held or wanted[0] not in held[0].indexes["time"]:
                held[:] = [read_from(wanted[0], wanted[-1])]
            here = wanted.isin(held[0].indexes["time"])
            parts.append(_unpacked(held[0].sel(time=wanted[here])))  # packing differs by store
            wanted = wanted[~here]
        return xr.concat(parts, "time", join="override")

    return read


def _as_dataset(field: xr.DataArray, archive: Archive, variable: Variable) -> xr.Dataset:
    attributes = {
        "standard_name": archive.fields[variable.name][1],
        "cell_methods": "time: sum" if variable.accumulates else "time: point",
        **{key: field.attrs[key] for key in ("units", "long_name") if key in field.attrs},
    }
    day = field.drop_attrs().assign_attrs(attributes).to_dataset(name=variable.name)
    day["time"].attrs = {"standard_name": "time", "axis": "T"}
    if variable.accumulates:
        stamps = day.indexes["time"]
        day["time_bnds"] = ("time", "bnds"), np.stack([stamps - HOUR, stamps], axis=1)
        day["time"].attrs["bounds"] = "time_bnds"
    return day


def _check_held(hour: pd.Timestamp, opened: Callable[[int], xr.Dataset]) -> None:
    first, last = _valid_hours(opened(hour.year))
    if not first <= hour <= last:
        raise InputError(f"{hour} is outside its data, {first} to {last}. Check the period.")


def _fetch_days(archive: Archive, order: Order, opened: Callable[[int], xr.Dataset]) -> None:
    gaps, faults = [], []
    for variable in order.variables:
        paths = {d: order.folder / archive.name / f"{variable.name}-{d}.nc" for d in order.days}
        days = [day for day, path in paths.items() if not path.exists()]
        if not days:
            continue
        until = pd.Timestamp(days[-1]) + 23 * HOUR
        _check_held(_hours(days[0], variable)[0], opened)
        _check_held(until, opened)
        final = opened(until.year).attrs.get("valid_time_stop")
        if final and str(days[-1]) > final:
            order.note(f"{archive.name} after {final} is provisional, and may yet be revised.")
        try:  # the latest day's last total is stamped on a day that may not be published yet
            _check_held(_hours(days[-1], variable)[-1], opened)
        except InputError as error:
            faults.append(f"{variable.name} on {days.pop()} lacks its last hour: {error}")
        read = _day_reader(archive, variable, opened, until + HOUR)
        for day in order.track(days, total=len(days), desc=f"{archive.name} {variable.name}"):
            field = read(_hours(day, variable))
            if field.isnull().all(["lat", "lon"]).any():
                gaps.append(f"{variable.name} on {day}")
            else:
                netcdf.write(_as_dataset(field, archive, variable), paths[day], archive.credit)
    if gaps:
        faults.append(
            f"{len(gaps)} day(s) have hours with no value in the region, and were not written: "
            f"{', '.join(gaps[:10])}."
        )
    if faults:
        raise InputError(" ".join([*faults, "The other days are complete."]))


def _opener(archive: Archive, order: Order) -> Callable[[int], xr.Dataset]:
    by_key = functools.lru_cache(4)(functools.partial(_open, archive, order))
    return lambda year: by_key(archive.store.format(year=year))


def fetch_aorc(order: Order) -> None:
    _fetch_days(AORC, order, _opener(AORC, order))


def fetch_era5(order: Order) -> None:
    opened = _opener(ERA5, order)
    try:
        _fetch_days(ERA5, order, opened)
    finally:
        _fetch_surface(order, opened)


def _fetch_surface(order: Order, opened: Callable[[int], xr.Dataset]) -> None:
    """ERA5's fixed fields are stored hourly, so they are read on a day known not to be blank."""
    day = min((path.stem[-10:] for path in (order.folder / ERA5.name).glob("*.nc")), default=None)
    for name, (field_name, divisor, attributes) in SURFACE.items():
        if day and not (path := order.folder / f"era5-{name}.nc").exists():
            field = opened(int(day[:4]))[field_name]
            if "time" in field.dims:
                field = field.sel(time=f"{day}T12:00", drop=True)
            field = (_unpacked(_loaded(field)) / divisor).drop_attrs().assign_attrs(attributes)
            if field.isnull().any():
                raise InputError(f"{field_name} is blank on {day}. Start on another day.")
            netcdf.write(field.to_dataset(name=name), path, ERA5.credit)
