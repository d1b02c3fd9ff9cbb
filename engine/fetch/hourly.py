"""AORC and ARCO-ERA5: hourly Zarr stores, cut into a NetCDF file a day."""

import asyncio
import datetime
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from zarr.storage import MemoryStore

from finefield.errors import InputError, Option
from finefield.fetch.bucket import Bucket, counted
from finefield.fetch.order import HEIGHT, Order, write_grid
from finefield.variables import Variable

GRAVITY = 9.80665
MOST_CELLS = 4_000_000  # two chunks of AORC's hours then take 2.3 GB
HOUR = pd.Timedelta(hours=1)
Stores = Callable[[int], xr.Dataset]  # opens the store that holds a year


@dataclass(frozen=True)
class Archive:
    name: str
    bucket: str
    store: str  # its key, given the year
    fields: dict[str, tuple[str, str]]  # variable -> the store's name for it, and CF's
    fixed_fields: dict[str, tuple[str, float, dict[str, str]]]  # the name, a divisor, attributes
    margin: float  # degrees around the box
    credit: str

    def fetch(self, order: Order) -> None:
        by_key = functools.lru_cache(4)(functools.partial(_open, self, order))

        def opened(year: int) -> xr.Dataset:
            return by_key(self.store.format(year=year))

        try:
            _fetch_days(self, order, opened)
        finally:
            _fetch_fixed_fields(self, order, opened)


AORC = Archive(
    name="aorc",
    bucket="noaa-nws-aorc-v1-1-1km",
    store="{year}.zarr",
    fields={
        "temperature": ("TMP_2maboveground", "air_temperature"),
        "precipitation": ("APCP_surface", "precipitation_amount"),
    },
    fixed_fields={},
    margin=0.0,
    credit="NOAA Analysis of Record for Calibration, version 1.1",
)
ERA5 = Archive(
    name="era5",
    bucket="gcp-public-data-arco-era5",
    store="ar/full_37-1h-0p25deg-chunk-1.zarr-v3",
    fields={
        "temperature": ("2m_temperature", "air_temperature"),
        "precipitation": ("total_precipitation", "lwe_thickness_of_precipitation_amount"),
    },
    fixed_fields={
        "orography": ("geopotential_at_surface", GRAVITY, HEIGHT),
        "land": ("land_sea_mask", 1.0, {"standard_name": "land_area_fraction", "units": "1"}),
    },
    margin=1.0,  # interpolation and the lapse rate look at a few cells around each
    credit="ERA5, Copernicus Climate Change Service, from Google's ARCO-ERA5",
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
    except OSError, ValueError:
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


def _check_held(hour: pd.Timestamp, opened: Stores) -> None:
    """ERA5's axis is far longer than its data, whose first and last days are in the attributes."""
    axis, said = opened(hour.year).indexes["time"], opened(hour.year).attrs
    stop = said.get("valid_time_stop_era5t", said.get("valid_time_stop"))
    first = pd.Timestamp(said.get("valid_time_start", axis[0]))
    last = pd.Timestamp(stop).normalize() + 23 * HOUR if stop else axis[-1]
    if not first <= hour <= last:
        raise InputError(f"{hour} is outside its data, {first} to {last}. Check the period.")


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


def _maps(name: str, hours: list[pd.Timestamp], opened: Stores) -> Iterator[xr.DataArray]:
    """The map of each hour in turn. A chunk that spans several days is downloaded once."""

    def block_of(hour: pd.Timestamp) -> tuple[int, int]:
        store = opened(hour.year)
        if name not in store or hour not in store.indexes["time"]:
            raise InputError(f"There is no {name} at {hour}. Check the period.")
        length = max(24, store[name].encoding["preferred_chunks"]["time"])
        return hour.year, store.indexes["time"].get_loc(hour) // length

    for (year, _), block in itertools.groupby(hours, block_of):
        yield from map(_unpacked, _loaded(opened(year)[name].sel(time=list(block))))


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


def _fetch_days(archive: Archive, order: Order, opened: Stores) -> None:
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
            print(f"{archive.name} after {final} is provisional, and may yet be revised.")
        try:  # the latest day's last total is stamped on a day that may not be published yet
            _check_held(_hours(days[-1], variable)[-1], opened)
        except InputError as error:
            faults.append(f"{variable.name} on {days.pop()} lacks its last hour: {error}")
        hours = [hour for day in days for hour in _hours(day, variable)]
        maps = _maps(archive.fields[variable.name][0], hours, opened)
        for day in counted(days, f"{archive.name} {variable.name}", order.progress):
            field = xr.concat(itertools.islice(maps, 24), "time", join="override")
            if field.isnull().all(["lat", "lon"]).any():
                gaps.append(f"{variable.name} on {day}")
            else:
                write_grid(_as_dataset(field, archive, variable), paths[day], archive.credit)
    if gaps:
        faults.append(
            f"{len(gaps)} day(s) have hours with no value in the region, and were not written: "
            f"{', '.join(gaps[:10])}."
        )
    if faults:
        raise InputError(" ".join([*faults, "The other days are complete."]))


def _fetch_fixed_fields(archive: Archive, order: Order, opened: Stores) -> None:
    """ERA5's are stored hourly, so they are read on a day known not to be blank."""
    fetched = (order.folder / archive.name).glob("*.nc")
    day = min((path.stem[-10:] for path in fetched), default=None)
    for name, (field_name, divisor, attributes) in archive.fixed_fields.items():
        if day and not (path := order.folder / f"{archive.name}-{name}.nc").exists():
            field = opened(int(day[:4]))[field_name]
            if "time" in field.dims:
                field = field.sel(time=f"{day}T12:00", drop=True)
            field = (_unpacked(_loaded(field)) / divisor).drop_attrs().assign_attrs(attributes)
            if field.isnull().any():
                raise InputError(f"{field_name} is blank on {day}. Start on another day.")
            write_grid(field.to_dataset(name=name), path, archive.credit)
