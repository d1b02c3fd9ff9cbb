"""Telling a free-running climate model, whose days are not the real ones, from an analysis."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from finefield.data import times
from finefield.data.formats import open_datasets

# Global attributes of CMIP, CORDEX, UKCP and NEX-GDDP that name a simulation.
EXPERIMENTS = ("driving_experiment_id", "driving_experiment_name", "experiment_id", "scenario")
DRIVERS = ("driving_source_id", "driving_model_id")
ATTRIBUTES = (*EXPERIMENTS, *DRIVERS)
SIGN = "free_running"  # the attribute in which an adjusted field keeps its sign
FREE = re.compile(r"(?i)hist|rcp|ssp|sres|control|amip|co2|decadal|dcpp|^a1b$|^e1$")
REANALYSIS = re.compile(r"(?i)evaluation|reanalysis|\bera(5|40|-?int)|merra|\bjra")
REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def _attributes(field: xr.DataArray) -> Mapping[Hashable, Any]:
    """An array that xarray opened has lost its file's global attributes."""
    path = Path(field.encoding.get("source", ""))
    is_ours = "level" in field.encoding  # our own reader keeps them
    if is_ours or path.suffix not in (".nc", ".nc4") or not path.is_file():
        return field.attrs
    return open_datasets(path)[0].attrs | field.attrs


def sign_of_free_running(field: xr.DataArray) -> str:
    """What shows that a field is a free-running model's, such as "its scenario is rcp85".

    Empty if nothing does. A regional model that a reanalysis drives follows the real weather.
    """
    attrs = _attributes(field)
    if SIGN in attrs:
        return str(attrs[SIGN])
    said = {name: str(attrs[name]) for name in ATTRIBUTES if name in attrs}
    if any(map(REANALYSIS.search, said.values())):
        return ""
    for name in EXPERIMENTS:
        if FREE.search(said.get(name, "")):
            return f"its {name} is {said[name][:40]!r}"
    if times.is_dated(field) and (calendar := times.calendar_of(field)) not in REAL_CALENDARS:
        return f"its calendar is {calendar}"
    return ""
