"""The features of a GeoJSON file, a GeoPackage or a shapefile, which may be zipped.

GDAL is given only files that begin as a GeoPackage or a shapefile does, as its other formats can
name further files and addresses.
"""

import json
import re
import sqlite3
import tempfile
import warnings
import zipfile
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finefield.data.tables.sheet import Upload, listed
from finefield.errors import InputError, Option
from finefield.extras import impact_library

MOST_BYTES = 1 << 30
MOST_UPLOADED_BYTES = 1 << 26  # once unzipped
SHAPEFILE, SQLITE, ZIP = b"\x00\x00\x27\x0a", b"SQLite format 3\x00", b"PK\x03\x04"
MAIN_FILES = (".shp", ".gpkg", ".geojson", ".json")
SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
LONLAT = "OGC:CRS84"


class Features(NamedTuple):
    shapes: np.ndarray  # of shapely's geometries, or None
    columns: pd.DataFrame
    crs: str | None


def _one_layer(names: list[str], layer: str | None, label: str) -> str:
    chosen = [name for name in names if layer in (None, name)]
    if not names:
        raise InputError(f"{label} holds no GeoJSON file, GeoPackage or shapefile of polygons.")
    if len(chosen) != 1:
        choose = "Choose one with ", Option("layer", "zones"), "."
        raise InputError(f"{label} has the layers {listed(names)}. ", *choose)
    return chosen[0]


def _geojson_crs(document: dict[str, Any]) -> str | None:
    """The standard has only longitude and latitude, but QGIS and GDAL write other systems too."""
    name = str((document.get("crs") or {}).get("properties", {"name": LONLAT}).get("name"))
    if code := re.fullmatch(r"(?i)(?:urn:ogc:def:crs:)?(EPSG|ESRI|OGC):(?:[\d.]*:)?(\w+)", name):
        return f"{code[1]}:{code[2]}"
    return None


def _from_geojson(path: Path, label: str) -> Features:
    shape = impact_library("shapely").geometry.shape
    try:
        document = json.loads(path.read_bytes())
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        outlines = [feature.get("geometry", feature) for feature in features]
        shapes = np.array([shape(outline) if outline else None for outline in outlines], object)
        columns = pd.DataFrame([one.get("properties") or {} for one in features], dtype=object)
        return Features(shapes, columns, _geojson_crs(document))
    except Exception as error:  # any part of the document can have any type
        raise InputError(
            f"{label} is no GeoJSON file in UTF-8, GeoPackage or shapefile: {str(error)[:80]}"
        ) from None


def _check_self_contained(path: Path, label: str) -> None:
    """SQLite's virtual tables can stand for other files. A spatial index is the one usual kind."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        virtual = database.execute("SELECT sql FROM sqlite_master WHERE sql LIKE '%virtual%'")
        index = r'CREATE VIRTUAL TABLE "?[\w .-]+"? USING rtree ?\([\w, ]+\)'
        for (statement,) in virtual:
            is_virtual = re.search(r"(?is)\bvirtual\b.*\busing\b", statement)
            if is_virtual and not re.fullmatch(index, statement, re.IGNORECASE):
                raise InputError(f"{label} has a virtual table. Export its layer to a new file.")


def _from_gdal(path: Path, label: str, layer: str | None, is_package: bool) -> Features:
    pyogrio, shapely = impact_library("pyogrio"), impact_library("shapely")
    errors = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, sqlite3.Error
    try:
        with warnings.catch_warnings(action="ignore"):  # of flaws that GDAL puts up with
            if is_package:
                _check_self_contained(path, label)
                layers = pyogrio.list_layers(path)
                names = [
                    name for name, kind in layers if kind and not re.search("Point|Line", kind)
                ]
                layer = _one_layer(names, layer, label)
            about, _, outlines, values = pyogrio.raw.read(
                path, layer=layer if is_package else None, force_2d=True
            )
    except (*errors, UnicodeError) as error:
        cause = str(error).replace(str(path.parent), "").partition(" Set SHAPE_RESTORE")[0]
        advice = "" if is_package else " A shapefile needs its .shx, .dbf and .prj: zip them all."
        raise InputError(f"Cannot read {label}: {cause.rstrip('.')}.{advice}") from None
    columns = pd.DataFrame(dict(zip(about["fields"], values, strict=True)), range(len(outlines)))
    return Features(shapely.from_wkb(outlines, on_invalid="fix"), columns, about["crs"])


def _unzipped(path: Path, folder: Path, label: str, layer: str | None, most: int) -> Path:
    """The one file of zones, with its sidecars, under names of our own."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {PurePosixPath(entry.filename): entry for entry in archive.infolist()}
            mains = [n for n in entries if n.suffix.lower() in MAIN_FILES and n.name[0] != "."]
            by_stem = {name.stem: name for name in mains}
            if len(mains) != 1:
                stems = [name.stem for name in mains]
                mains = [by_stem[_one_layer(stems, layer, label)]]
            main = mains[0]
            parts = {
                name.suffix.lower(): entry
                for name, entry in entries.items()
                if name == main or (name.suffix.lower() in SIDECARS and name.stem == main.stem)
                if name.parent == main.parent
            }
            _check_size(sum(entry.file_size for entry in parts.values()), most, label)
            for suffix, entry in parts.items():
                with archive.open(entry) as stream:
                    (folder / f"unzipped{suffix}").write_bytes(stream.read(most))
    except InputError, OSError:
        raise
    except Exception as error:  # each method of compression has errors of its own
        raise InputError(f"Cannot unzip {label}: {error}") from None
    return folder / f"unzipped{main.suffix.lower()}"


def _check_size(size: int, most: int, label: str) -> None:
    if size > most:
        raise InputError(
            f"{label} holds {size >> 20:,} MiB, and the limit is {most >> 20:,}. Keep only the "
            "zones that you need, or simplify their outlines."
        )


def _begins(path: Path, signature: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(signature)) == signature


def read_features(source: Path | Upload, layer: str | None) -> Features:
    label, most = source.name, MOST_BYTES
    with tempfile.TemporaryDirectory(prefix="finefield-") as folder:
        if isinstance(source, Upload):
            is_shapefile = source.content.startswith(SHAPEFILE)
            path = Path(folder, "zones.shp" if is_shapefile else "zones.gpkg")
            path.write_bytes(source.content)
            most = MOST_UPLOADED_BYTES
        elif not (path := source).is_file():
            raise InputError(f"There is no file {path}.")
        _check_size(path.stat().st_size, most, label)
        if _begins(path, ZIP):
            path = _unzipped(path, Path(folder), label, layer, most)
        if _begins(path, SQLITE) or _begins(path, SHAPEFILE):
            return _from_gdal(path, label, layer, _begins(path, SQLITE))
        return _from_geojson(path, label)
