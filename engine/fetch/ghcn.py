"""GHCN's daily and hourly stations, as tables whose headings state their units."""

import functools
import io
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from finefield.errors import InputError
from finefield.fetch.bucket import Bucket, in_parallel
from finefield.fetch.order import Order
from finefield.files import replacing
from finefield.progress import part_of
from finefield.variables import TEMPERATURE

DAILY_BUCKET = "noaa-ghcn-pds"
HOURLY_BUCKET = "global-historical-climatology-network"
ELEMENTS = {"temperature": ("TMAX", "TMIN"), "precipitation": ("PRCP",)}
# Character positions in ghcnd-stations.txt, from GHCN-Daily's readme.
STATION_FIELDS = {"name": (0, 11), "lat": (12, 20), "lon": (21, 30), "elevation": (31, 37)}
INVENTORY_FIELDS = ["name", "lat", "lon", "element", "first", "last"]
NO_STATIONS = "No station in the region has readings in the period. Widen either."
NO_ELEVATION = -999.9
# Table 3 of GHCN-hourly's documentation: what a quality code means depends on the source.
PASSED_BY_SOURCE = {
    **dict.fromkeys(("313", "314", "315", "322", "335", "343", "344", "346"), "01459"),
    **dict.fromkeys(("220", "221", "222", "223", "347", "348"), "014"),  # 5 is "removed"
    "345": "0",  # 1 is "an issue"
}
PASSED_ELSEWHERE = "1"
HOURLY_COLUMNS = ["DATE", "temperature", "temperature_Quality_Code", "temperature_Source_Code"]


def _parquet(content: bytes, columns: list[str], key: str) -> pd.DataFrame:
    try:
        return pd.read_parquet(io.BytesIO(content), columns=columns)
    except OSError, ValueError:
        raise InputError(f"{key} is not a Parquet file with {', '.join(columns)}.") from None


def _flags(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip().str.removesuffix(".0")


def _passed(rows: pd.DataFrame) -> pd.Series:
    """The hourly readings that have no quality code, or one that their source counts as good."""
    codes = _flags(rows["temperature_Quality_Code"])
    passed = codes == ""
    for source, own in codes.groupby(_flags(rows["temperature_Source_Code"])):
        passed[own.index] |= own.isin(list(PASSED_BY_SOURCE.get(source, PASSED_ELSEWHERE)))
    return passed


def _inside(stations: pd.DataFrame, order: Order) -> pd.DataFrame:
    stations = stations[order.holds(stations["lon"].to_numpy(), stations["lat"].to_numpy())]
    elevation = stations["elevation"].where(stations["elevation"] > NO_ELEVATION)
    return stations.assign(elevation=elevation)[["name", "lon", "lat", "elevation"]]


def _write_table(
    path: Path,
    headings: str,
    stations: pd.DataFrame,
    readings: Callable[[str], Iterator[pd.Series]],
    order: Order,
) -> None:
    """Write the stations' readings, if there are any. `headings` are the time's and the value's.

    Until then each station's rows wait in a file of their own, for a rerun to find.
    """
    parts, days = path.with_name(f".{path.stem}"), pd.to_datetime(order.days)

    def rows_of(station: dict[str, Any]) -> Path:
        part = parts / f"{station['name']}.csv"
        if not part.exists():
            with replacing(part) as draft, draft.open("w", newline="") as file:
                for series in readings(station["name"]):
                    kept = series[series.index.normalize().isin(days)].dropna().sort_index()
                    rows = pd.DataFrame({**station, "time": kept.index, "value": kept.to_numpy()})
                    rows.to_csv(file, header=False, index=False, lineterminator="\n")
        return part

    named = stations[stations["name"].str.fullmatch(r"[\w-]{11}")].to_dict("records")
    written = in_parallel(rows_of, named, path.stem, order.progress)
    filled = [part for part in written if part.stat().st_size]
    if filled:
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(f"name,lon,lat,elevation,{headings}\n".encode())
            file.writelines(part.read_bytes() for part in filled)
    shutil.rmtree(parts, ignore_errors=True)
    print(f"{path.stem}: {len(filled)} station(s) with readings.")


def _daily_stations(bucket: Bucket, order: Order) -> pd.DataFrame:
    """Those in the box, once for each element that they have in the period's years."""
    text = io.BytesIO(bucket.require("ghcnd-stations.txt"))
    fields, positions = list(STATION_FIELDS), list(STATION_FIELDS.values())
    places = pd.read_fwf(text, colspecs=positions, names=fields, encoding_errors="replace")
    text = io.BytesIO(bucket.require("ghcnd-inventory.txt"))
    held = pd.read_csv(text, sep=r"\s+", names=INVENTORY_FIELDS)
    held = held[(held["first"] <= order.days[-1].year) & (held["last"] >= order.days[0].year)]
    return _inside(places, order).merge(held[["name", "element"]])


def _daily_readings(bucket: Bucket, element: str, station: str) -> Iterator[pd.Series]:
    for key in bucket.keys(f"parquet/by_station/STATION={station}/ELEMENT={element}/"):
        rows = _parquet(bucket.require(key), ["DATE", "DATA_VALUE", "Q_FLAG"], key)
        rows = rows[_flags(rows["Q_FLAG"]) == ""]
        dates = pd.to_datetime(rows["DATE"].astype(str), format="%Y%m%d")
        yield (pd.to_numeric(rows["DATA_VALUE"]) / 10).set_axis(dates)


def fetch_daily(order: Order) -> None:
    bucket = Bucket(DAILY_BUCKET, order.mirror)
    units = {element: v.units for v in order.variables for element in ELEMENTS[v.name]}
    paths = {element: order.folder / f"ghcn-{element.lower()}.csv" for element in units}
    if absent := [element for element, path in paths.items() if not path.exists()]:
        stations = _daily_stations(bucket, order)
        for done, element in enumerate(absent):
            own = stations[stations["element"] == element].drop(columns="element")
            readings = functools.partial(_daily_readings, bucket, element)
            part = replace(
                order, progress=part_of(order.progress, done / len(absent), 1 / len(absent))
            )
            _write_table(paths[element], f"date,{element}_{units[element]}", own, readings, part)
    if not any(path.exists() for path in paths.values()):
        raise InputError(NO_STATIONS)


def _hourly_readings(bucket: Bucket, order: Order, station: str) -> Iterator[pd.Series]:
    for year in range(order.days[0].year, order.days[-1].year + 1):
        key = f"hourly/access/by-year/{year}/parquet/GHCNh_{station}_{year}.parquet"
        if (content := bucket.get(key)) is not None:
            rows = _parquet(content, HOURLY_COLUMNS, key)
            rows = rows[_passed(rows)]
            times = pd.to_datetime(rows["DATE"], format="ISO8601", utc=True).dt.tz_convert(None)
            yield pd.to_numeric(rows["temperature"], errors="coerce").set_axis(times)


def fetch_hourly(order: Order) -> None:
    if TEMPERATURE not in order.variables:
        raise InputError("It gives only temperature, as its precipitation mixes running totals.")
    if (path := order.folder / "ghcn-hourly.csv").exists():
        return
    bucket = Bucket(HOURLY_BUCKET, order.mirror)
    names = {"GHCN_ID": "name", "LONGITUDE": "lon", "LATITUDE": "lat", "ELEVATION": "elevation"}
    text = io.BytesIO(bucket.require("hourly/doc/ghcnh-station-list.csv"))
    try:
        places = pd.read_csv(text, usecols=list(names), encoding_errors="replace")
    except ValueError:
        raise InputError(f"Its list of stations lacks one of {', '.join(names)}.") from None
    stations = _inside(places.rename(columns=names), order)
    readings = functools.partial(_hourly_readings, bucket, order)
    _write_table(path, "time_utc,temperature_degC", stations, readings, order)
    if not path.exists():
        raise InputError(NO_STATIONS)
