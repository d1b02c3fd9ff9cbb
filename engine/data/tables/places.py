"""Where the stations stand: in their own table, in a second one, or at one given point."""

import re

import numpy as np
import pandas as pd

from finefield.data.tables.cells import Remedy, distinct, numbers
from finefield.data.tables.headings import bare, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.sheet import Sheet, listed
from finefield.errors import InputError

FOOT = 0.3048
REAL_HEIGHTS = (0, 9000)  # 999.9 is a height like any other
# The largest value in degrees, and the words in a heading that turn its sign.
AXES = {"lon": (360, r"\b(w|west)$"), "lat": (90, r"\b(s|south)$")}


def _coordinates(sheet: Sheet, hints: Hints) -> pd.DataFrame | None:
    """Each row's lon, lat and elevation, if the sheet has them."""
    columns = {}
    for role, (limit, reversing) in AXES.items():
        if (cells := sheet.find(role)) is None:
            return None
        remedy = "Write decimal degrees east and north, and leave totals out."
        bounds = (-limit, limit)
        degrees = numbers(cells, sheet.label, bounds=bounds, real=bounds, remedy=remedy)
        if re.search(reversing, words(str(cells.name))):
            if (degrees < 0).any():
                raise InputError(f"{cells.name!r} in {sheet.label} has negative values. {remedy}")
            degrees = -degrees
        columns[role] = degrees
    if (cells := sheet.find("elevation")) is not None:
        heights = numbers(
            cells, sheet.label, missing=hints.missing, thousands=",.", real=REAL_HEIGHTS
        )
        in_feet = re.search(r"\b(ft|feet)\b", words(str(cells.name)))
        if in_feet and hints.elevation_units == "m":
            raise InputError(f"{cells.name!r} and ", hint("elevation_units"), " disagree.")
        columns["elevation"] = heights * (FOOT if in_feet or hints.elevation_units == "ft" else 1)
    return pd.DataFrame(columns)


def _no_coordinates(sheet: Sheet) -> Remedy:
    cause = f"{sheet.label} has no longitude and latitude among {listed(sheet.headings)}. "
    return cause, "Name their columns with ", hint("columns", "lon=HEADING"), " and lat=HEADING."


def required_coordinates(places: Sheet, hints: Hints) -> pd.DataFrame:
    if (table := _coordinates(places, hints)) is None:
        raise InputError(*_no_coordinates(places))
    return table


def station_numbers(table: pd.DataFrame) -> np.ndarray:
    """A number for each row's station, which is a name at a place."""
    keys = [key for key in ("name", "lon", "lat") if key in table]
    return table.groupby(keys, dropna=False, sort=False, observed=True).ngroup().to_numpy()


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


def _name_choices(sheet: Sheet, places: Sheet | None) -> list[pd.Series]:
    """Columns that may name the station: the usual ones, or else those that both tables have."""
    found = sorted(sheet.candidates("name"), key=lambda i: "name" in words(sheet.headings[i]))
    if not found and places and "name" not in sheet.named:
        usual = re.compile("|".join(sheet.patterns.values()))
        theirs = {words(heading) for heading in places.headings} - {""}
        shared = (i for i, heading in enumerate(sheet.headings) if words(heading) in theirs)
        found = [i for i in shared if not usual.fullmatch(bare(sheet.headings[i]))]
    return [sheet.column(i) for i in found[:10]]


def _look_up(sheet: Sheet, choices: list[pd.Series], places: Sheet, hints: Hints) -> pd.DataFrame:
    """Each row's name and coordinates. A station that `places` lacks keeps its rows, unplaced."""
    spots = required_coordinates(places, hints)
    link = best_link(choices, places)
    if link is None:
        raise InputError(
            f"No station of {sheet.label} is in {places.label}. Name the column of each that tells "
            "stations apart, with ",
            hint("columns", "name=HEADING"),
            " and key=HEADING.",
        )
    names, wanted = distinct(link[0]), keys(link[0])
    spots = spots.assign(key=keys(link[1])).drop_duplicates().set_index("key")
    spots = spots[spots.index.isin(wanted.unique()) & (spots.index != "")]
    if spots.index.has_duplicates:
        twice = names[wanted.isin(spots.index[spots.index.duplicated()])].unique()
        raise InputError(f"{places.label} gives several places for {listed(twice, 5)}. Keep one.")
    if lost := list(names[~wanted.isin(spots.index)].unique()):
        sheet.notes.append(f"{places.label} lacks {len(lost)} station(s): {listed(lost, 10)}.")
    return spots.reindex(wanted).set_axis(names.index).assign(name=names)


def _lone_station(sheet: Sheet, choices: list[pd.Series], hints: Hints) -> pd.DataFrame:
    if hints.at is None:
        others = "Or give a table of them with ", hint("places"), ", or a lone station's with "
        raise InputError(*_no_coordinates(sheet), " ", *others, hint("at"), ".")
    if len(hints.at) not in (2, 3) or not np.all(np.abs(hints.at[:2]) <= (360, 90)):
        raise InputError(hint("at"), " takes a longitude, a latitude and perhaps an elevation.")
    if choices and keys(choices[0]).nunique() > 1:
        names = listed(distinct(choices[0]).unique(), 3)
        raise InputError(f"{sheet.label} has several stations: {names}. Give ", hint("places"), ".")
    table = pd.DataFrame(dict(zip(AXES, hints.at, strict=False)), sheet.rows.index)
    if len(hints.at) == 3:
        table["elevation"] = hints.at[2] * (FOOT if hints.elevation_units == "ft" else 1)
    return table


def locate(sheet: Sheet, places: Sheet | None, hints: Hints) -> pd.DataFrame:
    """Each row's lon and lat, and its elevation and name if they are given."""
    names = _name_choices(sheet, places)
    own = _coordinates(sheet, hints)
    if hints.at is not None and (places or own is not None):
        raise InputError(f"The stations of {sheet.label} have places. Leave out ", hint("at"), ".")
    if places:
        return _look_up(sheet, names, places, hints)
    table = _lone_station(sheet, names, hints) if own is None else own
    return table.assign(name=distinct(names[0])) if names else table
