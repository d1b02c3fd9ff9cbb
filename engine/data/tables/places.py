"""Where the stations stand: in their own table, in a second one, or at one given point."""

import re

import numpy as np
import pandas as pd

from finefield.data.tables.cells import distinct, numbers
from finefield.data.tables.headings import bare, words
from finefield.data.tables.hints import Hints
from finefield.data.tables.sheet import Sheet, listed
from finefield.errors import InputError

FOOT = 0.3048
# The largest value in degrees, and the words in a heading that turn its sign.
AXES = {"lon": (360, r"\b(w|west)$"), "lat": (90, r"\b(s|south)$")}


def coordinates(sheet: Sheet, hints: Hints) -> pd.DataFrame | None:
    """Each row's lon, lat and elevation, if the sheet has them."""
    columns = {}
    for role, (limit, reversing) in AXES.items():
        if (cells := sheet.find(role)) is None:
            return None
        remedy = "Write decimal degrees east and north, and leave totals out."
        degrees = numbers(cells, sheet.label, bounds=(-limit, limit), remedy=remedy)
        if re.search(reversing, words(str(cells.name))):
            if (degrees < 0).any():
                raise InputError(f"{cells.name!r} in {sheet.label} has negative values. {remedy}")
            degrees = -degrees
        columns[role] = degrees
    if (cells := sheet.find("elevation")) is not None:
        heights = numbers(cells, sheet.label, missing=hints.missing, thousands=",.")
        in_feet = re.search(r"\b(ft|feet)\b", words(str(cells.name)))
        columns["elevation"] = heights * (FOOT if in_feet else 1)
    return pd.DataFrame(columns)


def keys(names: pd.Series) -> pd.Series:
    """Names as they are compared. Spreadsheets drop leading zeros."""
    return distinct(names, lambda text: text.str.casefold().str.replace(r"^0+\B", "", regex=True))


def best_link(choices: list[pd.Series], places: Sheet) -> tuple[pd.Series, pd.Series] | None:
    """The choice of names, and the column of `places`, that have the most stations in common."""
    links = []
    for names in choices:
        wanted = set(keys(names.drop_duplicates())) - {""}
        likely = places.candidates("key") + places.called(str(names.name))
        if "key" not in places.named and not likely:
            likely = [0]
        for column in map(places.column, likely):
            links.append((len(wanted & set(keys(column))), names, column))
    shared, *link = max(links, key=lambda link: link[0], default=(0,))
    return (link[0], link[1]) if shared else None


def name_choices(sheet: Sheet, places: Sheet | None) -> list[pd.Series]:
    """Columns that may name the station: usual ones, codes first, else one that both have."""
    found = sorted(sheet.candidates("name"), key=lambda i: "name" in words(sheet.headings[i]))
    if not found and places and "name" not in sheet.named:
        usual = re.compile("|".join(sheet.patterns.values()))
        theirs = {words(heading) for heading in places.headings} - {""}
        shared = (i for i, heading in enumerate(sheet.headings) if words(heading) in theirs)
        found = [i for i in shared if not usual.fullmatch(bare(sheet.headings[i]))]
    return [sheet.column(i) for i in found[:10]]


def look_up(
    choices: list[pd.Series], places: Sheet, label: str, hints: Hints, notes: list[str]
) -> pd.DataFrame:
    """Each row's name and coordinates. A station that `places` lacks keeps its rows, unplaced."""
    spots = coordinates(places, hints)
    if spots is None:
        raise InputError(
            f"{places.label} has no longitude and latitude among {listed(places.headings)}. "
            "Name them with --station-columns lon=HEADING lat=HEADING."
        )
    link = best_link(choices, places)
    if link is None:
        raise InputError(
            f"No station of {label} is in {places.label}. Name the column of each that tells "
            "stations apart, with --station-columns name=HEADING key=HEADING."
        )
    names, wanted = distinct(link[0]), keys(link[0])
    spots = spots.assign(key=keys(link[1])).drop_duplicates().set_index("key")
    spots = spots[spots.index.isin(wanted.unique()) & (spots.index != "")]
    if spots.index.has_duplicates:
        twice = names[wanted.isin(spots.index[spots.index.duplicated()])].unique()
        raise InputError(f"{places.label} gives several places for {listed(twice, 5)}. Keep one.")
    unknown = names[~wanted.isin(spots.index)].unique()
    if len(unknown):
        notes.append(f"{places.label} lacks {len(unknown)} station(s): {listed(unknown, 10)}.")
    return spots.reindex(wanted).set_axis(names.index).assign(name=names)


def lone_station(sheet: Sheet, choices: list[pd.Series], hints: Hints) -> pd.DataFrame:
    if hints.at is None:
        raise InputError(
            f"{sheet.label} has no longitude and latitude among {listed(sheet.headings)}. Give "
            "a table of them with --station-places, those of a lone station with --station-at "
            "LON LAT, or name their columns with --station-columns lon=HEADING lat=HEADING."
        )
    if len(hints.at) not in (2, 3) or not np.all(np.abs(hints.at[:2]) <= (360, 90)):
        raise InputError("--station-at takes a longitude, a latitude and perhaps an elevation.")
    if choices and keys(choices[0]).nunique() > 1:
        raise InputError(f"{sheet.label} has several stations. Place them with --station-places.")
    return pd.DataFrame(dict(zip((*AXES, "elevation"), hints.at, strict=False)), sheet.rows.index)
