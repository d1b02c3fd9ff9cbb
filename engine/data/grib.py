"""GRIB files as lazy datasets, with the interval and the forecast run that each message states.

cfgrib's own datasets drop where an interval starts, keep one of several messages that are valid at
one time, and assume that values are stored row by row from the west.
"""

import functools
import threading
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import eccodes
import numpy as np
import xarray as xr
from cfgrib import cfmessage, messages

from finefield.core.observations import Window
from finefield.data import times
from finefield.data.lazy import lazy_maps

# Messages that agree in all of these are one series. Users select by the first few.
SELECTABLE = ("typeOfLevel", "stepType", "level", "number", "percentileValue")
PRODUCT = ("paramId", "parameterCategory", "parameterNumber", "productDefinitionTemplateNumber")
SERIES_KEYS = (*SELECTABLE, *PRODUCT, "md5GridSection")
ATTRIBUTES = ("shortName", "cfName", "typeOfLevel", "stepType")
_LOCK = threading.Lock()  # ecCodes switches a global setting to read a message of several fields


def _as_map(values: np.ndarray, message: messages.Message) -> np.ndarray:
    """(y, x), from points in the order that the message stores them."""
    by_columns = message.get("jPointsAreConsecutive")
    return values.reshape((message["Ny"], message["Nx"]), order="F" if by_columns else "C")


def _read(path: Path, offsets: list[Any], step: int, window: Window) -> np.ndarray:
    with _LOCK:
        message = messages.FileStream(str(path))[offsets[step]]
        values = _as_map(np.atleast_1d(message["values"]), message)
        if message.get("alternativeRowScanning"):
            lines = values.T if message.get("jPointsAreConsecutive") else values
            lines[1::2] = lines[1::2, ::-1]
    return np.where(values[window] == messages.MISSING_VAUE_INDICATOR, np.nan, values[window])


def _projected_places(message: messages.Message) -> tuple[np.ndarray, np.ndarray]:
    """ecCodes steps east and north from the first point, whichever way the message runs."""
    lon, lat = (message[key].reshape(message["Ny"], -1) for key in ("longitudes", "latitudes"))
    westward, southward = message["iScansNegatively"], not message["jScansPositively"]
    if not (westward or southward):
        return lon, lat
    import pyproj

    projection = pyproj.Proj(message["projString"])
    x, y = projection(lon, lat)
    x = 2 * x[0, 0] - x if westward else x
    y = 2 * y[0, 0] - y if southward else y
    return projection(x, y, inverse=True)


def _ground(message: messages.Message) -> tuple[tuple[str, str], dict[str, Any]]:
    """The dimensions of a message's grid, and its coordinates."""
    kind = message["gridType"]
    if kind.startswith(("reduced", "unstructured")) or message.get("Nx") is None:
        raise ValueError(f"its grid, {kind}, has no rows and columns. Regrid it first")
    if kind in ("lambert", "polar_stereographic"):
        lon, lat = _projected_places(message)
    else:
        lon, lat = (_as_map(message[key], message) for key in ("longitudes", "latitudes"))
    if kind.startswith("regular"):
        return ("latitude", "longitude"), {"latitude": lat[:, 0], "longitude": lon[0]}
    return ("y", "x"), {"latitude": (("y", "x"), lat), "longitude": (("y", "x"), lon)}


def _timing(message: messages.Message) -> tuple[int, int, int]:
    """In seconds: when the message is valid, how long it covers up to then, and its run."""
    run = cfmessage.from_grib_date_time(message)
    unit = cfmessage.GRIB_STEP_UNITS_TO_SECONDS[message["stepUnits:int"]]
    if message["stepType"] in times.MONTHLY_MEANS or unit is None:
        return run, 0, run
    valid = cfmessage.from_grib_date_time(message, "validityDate", "validityTime")
    return valid, unit * (message["endStep:int"] - message["startStep:int"]), run


def _dataset(path: Path, records: list[tuple[Any, ...]], grounds: dict[str, Any]) -> xr.Dataset:
    """One series, from each message's timing and offset."""
    *timing, offsets = map(list, zip(*sorted(records, key=lambda r: r[:3]), strict=True))
    valid, period, run = np.array(timing)
    first = messages.FileStream(str(path))[offsets[0]]
    if (grid := first["md5GridSection"]) not in grounds:
        grounds[grid] = _ground(first)
    dims, places = grounds[grid]
    coords = {
        "valid_time": valid.astype("datetime64[s]").astype("datetime64[ns]"),
        times.RUN: ("valid_time", run.astype("datetime64[s]").astype("datetime64[ns]")),
        **places,
        **{key: first[key] for key in SELECTABLE if first.get(key) is not None},
    }
    if period.any() or (first["stepType"] == "accum" and (valid == run).all()):
        coords |= times.intervals(("valid_time",), period, period)
    attrs = {f"GRIB_{key}": first[key] for key in ATTRIBUTES}
    attrs["long_name"] = first["name"]
    if first["units"] != "unknown":
        attrs["units"] = first["units"]
    shape = len(offsets), first["Ny"], first["Nx"]
    values = lazy_maps(functools.partial(_read, path, offsets), ("valid_time", *dims), shape)
    field = xr.DataArray(values, coords, attrs=attrs)
    name = first["shortName"] if first["cfVarName"] == "unknown" else first["cfVarName"]
    return (field[0] if len(offsets) == 1 else field).to_dataset(name=name)


def count_values(path: Path) -> int:
    """How many values the messages say that they hold, without decoding any."""
    with _LOCK:
        stream = messages.FileStream(str(path), errors="raise")
        return sum(
            max(message["numberOfDataPoints"], (message.get("Nx") or 0) * (message.get("Ny") or 0))
            for _, message in stream.items()
        )


@functools.lru_cache(maxsize=1)  # indexing is slow, and one file often serves several inputs
def open_grib(path: Path, modified: int) -> list[xr.Dataset]:
    """One dataset for each parameter, level and member. `modified` only keys the cache."""
    series: dict[tuple[Any, ...], dict[Any, tuple[Any, ...]]] = defaultdict(dict)
    with _LOCK:
        for offset, message in messages.FileStream(str(path), errors="raise").items():
            # GFS repeats messages, which the checksum drops.
            timing = _timing(message)
            checksum = zlib.crc32(eccodes.codes_get_message(message.codes_id))
            records = series[tuple(message.get(key) for key in SERIES_KEYS)]
            records[timing, checksum] = *timing, offset
        grounds: dict[str, Any] = {}
        return [_dataset(path, list(records.values()), grounds) for records in series.values()]
