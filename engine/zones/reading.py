"""A file of polygons as named zones in longitude and latitude."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from finefield.data.places import EARTH_RADIUS, near
from finefield.data.tables.sheet import Upload, listed
from finefield.errors import InputError, Option
from finefield.extras import impact_library
from finefield.zones.formats import LONLAT, read_features

MOST_ZONES = 100_000
MOST_POINTS = 50_000_000  # on all outlines
EDGE_DEGREES = 0.01  # an edge this short is straight in any projection, to about a metre
# Headings of names, from the surest to the least sure. Of NAME_0 to NAME_3, the last is the zone's.
NAME_HEADINGS = ("name|zone", "nom|nombre|naam|nome|label", r".*name.*|.*nm", r".*id|.*code")


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[str]  # distinct
    shapes: np.ndarray  # valid polygons or multipolygons, in degrees; empty if a zone has none
    read_as: str

    @cached_property
    def areas(self) -> np.ndarray:
        """In km², on the same sphere as the cells' areas."""

        def equal_area(places: np.ndarray) -> np.ndarray:
            lon, lat = np.radians(places.T)
            return EARTH_RADIUS * np.stack([lon, np.sin(lat)], axis=1)

        shapely = impact_library("shapely")
        shapes = (shapely.segmentize(shape, 10 * EDGE_DEGREES) for shape in self.shapes)
        return np.array([shapely.transform(shape, equal_area).area for shape in shapes])


def _texts(column: pd.Series) -> pd.Series:
    """A column of whole numbers is read as floats if any is missing."""

    def text(value: Any) -> str:
        is_whole = isinstance(value, float) and value.is_integer()
        return " ".join(str(int(value) if is_whole else value).split())

    return column.map(text, na_action="ignore").fillna("").astype(str)


def _name_column(columns: pd.DataFrame, wanted: str | None, label: str) -> str | None:
    headings = [str(heading) for heading in columns]
    if wanted is not None:
        if not (found := [each for each in headings if each.lower() == wanted.lower()]):
            raise InputError(
                f"{label} has no column {wanted[:40]}. Give ",
                Option("name", "zones"),
                f" one of: {listed(headings) or 'it has none'}.",
            )
        return wanted if wanted in found else found[0]
    for pattern in NAME_HEADINGS:
        if found := [each for each in headings if re.fullmatch(pattern, each, re.IGNORECASE)]:
            return max(found, key=lambda heading: _texts(columns[heading]).nunique())
    return None


def _valid(shapes: np.ndarray) -> np.ndarray:
    """Rings that cross themselves are mended, and points and lines are dropped."""
    shapely = impact_library("shapely")
    mended = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    for index, shape in enumerate(mended):
        if shape is None or shape.geom_type not in ("Polygon", "MultiPolygon"):
            parts = [part for part in shapely.get_parts(shape) if part.area]
            mended[index] = shapely.union_all(parts) if parts else shapely.Polygon()
    return mended


def _in_degrees(shapes: np.ndarray, crs: str | None, label: str) -> tuple[np.ndarray, str]:
    """With the name of the system that they were in."""
    import pyproj

    shapely, remedy = impact_library("shapely"), Option("crs", "zones")
    if crs is None:
        raise InputError(f"{label} names no coordinate system. Give ", remedy, ", like EPSG:27700.")
    try:
        system = pyproj.CRS.from_user_input(crs)
        transformer = pyproj.Transformer.from_crs(system, LONLAT, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f"The system of {label} is unknown. Give ", remedy, ".") from None
    off_globe = InputError(
        f"{label} has places off the globe, if it is in {system.name}. Give its system with ",
        remedy,
        ", such as EPSG:27700.",
    )

    def degrees(places: np.ndarray) -> np.ndarray:
        lon, lat = np.array(transformer.transform(*places.T)).reshape(2, -1)
        if not ((abs(lat) <= 90.001) & (abs(lon) <= 540)).all():
            raise off_globe
        if system.is_projected and len(lon):  # a zone may lie across the date line
            lon = near(lon, lon[0])
        return np.stack([lon, lat.clip(-90, 90)], axis=1)

    degrees(shapely.get_coordinates(shapes))
    if system.is_projected:
        edge = 1000 * EARTH_RADIUS * np.radians(EDGE_DEGREES)
        edge /= system.axis_info[0].unit_conversion_factor
        shapes = shapely.segmentize(shapes, max(edge, np.nansum(shapely.length(shapes)) / 1e6))
    moved = np.array([shapely.transform(shape, degrees) for shape in shapes], object)
    return _valid(moved), system.name


def _check_detail(points: float, most: int, label: str) -> None:
    if points > most:
        raise InputError(
            f"The outlines of {label} take {points:,.0f} points, and the limit is {most:,}. Keep "
            "only the zones that you need, or simplify them."
        )


def read_zones(
    source: str | Path | Upload,
    *,
    name: str | None = None,
    layer: str | None = None,
    crs: str | None = None,
    merge: bool = False,
) -> Zones:
    """The polygons of a GeoJSON file, a GeoPackage or a shapefile, which may be zipped.

    Args:
        name: the column of names. By default it is found by its heading; without one, the zones
            are numbered from 1.
        layer: where the file has several.
        crs: such as "EPSG:27700", in place of the file's own.
        merge: whether features of the same name make one zone. Otherwise each gains its number.
    """
    shapely = impact_library("shapely")
    source = source if isinstance(source, Upload) else Path(source)
    label, features = source.name, read_features(source, layer)
    if (count := len(features.shapes)) > MOST_ZONES:
        raise InputError(f"{label} has {count:,} features, and the limit is {MOST_ZONES:,}.")
    most = MOST_POINTS // 20 if isinstance(source, Upload) else MOST_POINTS
    _check_detail(shapely.get_num_coordinates(features.shapes).sum(), most, label)
    shapes, system = _in_degrees(features.shapes, crs or features.crs, label)
    _check_detail(shapely.length(shapes).sum() / EDGE_DEGREES, most, label)
    if shapely.is_empty(shapes).all():
        raise InputError(f"{label} has no polygons. Points and lines have no area to average.")
    numbers = pd.Series(range(1, count + 1)).astype(str)
    column = _name_column(features.columns, name, label)
    names = numbers if column is None else _texts(features.columns[column])
    names = names.mask(names == "", "zone " + numbers)
    how = "numbered in the file's order" if column is None else f"named by {column}"
    if repeated := int(names.duplicated(keep=False).sum()):
        how += f"; {repeated} share a name, and are {'merged' if merge else 'kept apart'}"
    if merge:
        groups = names.groupby(names, sort=False).groups
        shapes = np.array([shapely.union_all(shapes[rows]) for rows in groups.values()], object)
        names = pd.Series(list(groups))
    while (shared := names.duplicated(keep=False)).any():
        names = names.mask(shared, names + " (" + numbers + ")")
    return Zones(names.tolist(), shapes, f"{label}: {len(names):,} zone(s) in {system}, {how}.")
