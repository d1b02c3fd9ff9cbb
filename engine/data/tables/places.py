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
NEAR = 0.02  # degrees; a little over the minute of arc to which station lists round
# The largest value in degrees, and the words in a heading that turn its sign.
AXES = {"lon": (360, r"\b(w|west)$"), "lat": (90, r"\b(s|south)$")}


def _signed(text: pd.Series) -> pd.Series:
    """'106.5° W' -> '-106.5', and '46.5N' -> '46.5'."""
    text = text.str.replace(r"^(\d[\d.,]*) ?°? ?[WS]$", r"-\1", regex=True)
    return text.str.replace(r"^(\d[\d.,]*) ?°? ?[EN]$|°$", r"\1", regex=True)


def _coordinates(sheet: Sheet, hints: Hints) -> pd.DataFrame | None:
    """Each row's lon, lat and elevation, if the sheet has them."""
    columns = {}
    for role, (limit, reversing) in AXES.items():
        if (cells := sheet.find(role)) is None:
            return None
        remedy = "Write decimal degrees east and north, and leave totals out."
        bounds, cells = (-limit, limit), distinct(cells, _signed)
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
    """A number for each row's station, which is a name at a place.

    Archives round one station's coordinates in several ways. Places near a name's usual one are
    the same station, unless two of them report at one time.
    """
    places = table[["lon", "lat"]]
    names = table["name"].factorize()[0] if "name" in table else np.full(len(table), -1)
    exact = places.groupby([names, "lon", "lat"], dropna=False, sort=False).ngroup().to_numpy()
    if "time" not in table or (names < 0).all() or exact.max() == names.max():
        return exact
    near = ((places - places.groupby(names).transform("median")).abs() <= NEAR).all(axis=1)
    reports = table[["time"]].assign(name=names, place=exact)[near].drop_duplicates()
    shared = reports["name"][reports.duplicated(["name", "time"])]
    one_station = near & (names >= 0) & ~np.isin(names, shared)
    return pd.factorize(np.where(one_station, -1 - names, exact))[0]


def keys(names: pd.Series) -> pd.Series:
    """Names as they are compared. Spreadsheets drop leading zeros."""

    def plain(text: pd.Series) -> pd.Series:
        return text.str.normalize("NFKC").str.casefold().str.replace(r"^0+\B", "", regex=True)

    return distinct(names, plain)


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
