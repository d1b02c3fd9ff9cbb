"""Which dimensions of an array span the ground, in what order, and in what system."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from finefield.data.grids import Projected, mapping_text
from finefield.data.lazy import role_of
from finefield.data.places import eastward, near
from finefield.data.units import scale_between
from finefield.errors import InputError, Option

_GEOGRAPHIC = {
    "lat": ({"lat", "latitude", "xlat", "nav_lat"}, {"degrees_north", "degree_north", "degrees_n"}),
    "lon": ({"lon", "longitude", "xlong", "nav_lon"}, {"degrees_east", "degree_east", "degrees_e"}),
}
_PLANE = {
    "y": {"y", "rlat", "northing", "n", "projection_y_coordinate", "grid_latitude"},
    "x": {"x", "rlon", "easting", "e", "projection_x_coordinate", "grid_longitude"},
}
_MAPPING_KEYS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
LARGEST_OFFSET = 7e7  # m: beyond the false easting of the last Gauss-Krüger zone


@dataclass(frozen=True, eq=False)
class Layout:
    dims: tuple[str, str]  # the array's own names for y and x
    order: tuple[np.ndarray, np.ndarray]  # its indices along them, in canonical order
    names: tuple[str, str]  # the canonical names
    coords: dict[str, Any]  # the canonical coordinates


def mapping_of(field: xr.DataArray) -> xr.DataArray | None:
    """The coordinate that holds the CF grid mapping."""
    return next((c for c in field.coords.values() if _MAPPING_KEYS & c.attrs.keys()), None)


def _geographic(field: xr.DataArray, axis: str, ndim: int) -> xr.DataArray | None:
    """True latitude or longitude. Some files give rotated ones the same names and units."""
    names, units = _GEOGRAPHIC[axis]
    for name, array in field.coords.items():
        standard = str(array.attrs.get("standard_name"))
        named = str(name).lower() in names or standard in names
        rotated = standard.startswith("grid_") or name == f"r{axis}"
        known = named or str(array.attrs.get("units")).lower() in units
        if array.ndim == ndim and known and not rotated:
            return array
    return None


def _plane(field: xr.DataArray, axis: str) -> xr.DataArray | None:
    for dim in field.dims:
        attrs = field[dim].attrs
        said = {str(word).lower() for word in (dim, attrs.get("standard_name"), attrs.get("axis"))}
        if dim in field.coords and said & _PLANE[axis]:
            return field[dim]
    return None


def _ascending(values: np.ndarray, name: Any, label: str) -> tuple[np.ndarray, np.ndarray]:
    distinct, first = np.unique(values, return_index=True)
    if len(distinct) < 2 or not np.isfinite(distinct).all():
        raise InputError(f"{label} needs at least two distinct, finite values of {name}.")
    return distinct, first


def _rectilinear(y: xr.DataArray, x: xr.DataArray, geographic: bool, label: str) -> Layout:
    ys, xs = y.values.astype(float), x.values.astype(float)
    if geographic and np.isfinite(xs).all():
        if np.abs(ys).max() > 90.5:
            raise InputError(f"{label} has latitudes up to {np.abs(ys).max():g}. Check its CRS.")
        xs = eastward(xs)
    (ys, rows), (xs, columns) = _ascending(ys, y.name, label), _ascending(xs, x.name, label)
    names = ("lat", "lon") if geographic else ("y", "x")
    dims = str(y.dims[0]), str(x.dims[0])
    return Layout(dims, (rows, columns), names, dict(zip(names, (ys, xs), strict=True)))


def _projected(
    y: xr.DataArray, x: xr.DataArray, mapping: xr.DataArray, label: str
) -> Layout | None:
    """None if the grid mapping is not valid."""
    layout, attrs = _rectilinear(y, x, False, label), dict(mapping.attrs)
    layout.coords["crs"] = (), 0, attrs
    for name, axis in (("false_northing", y), ("false_easting", x)):
        # CF gives these in the axis's units, and pyproj takes metres. Some files in km keep metres.
        metres = scale_between(axis.attrs.get("units", "m"), "m") or 1
        if name in attrs and "crs_wkt" not in attrs and abs(attrs[name]) * metres < LARGEST_OFFSET:
            attrs[name] = attrs[name] * metres
    try:
        crs = Projected(y.values, x.values, mapping_text(attrs)).crs
    except InputError:
        return None
    for name, axis in (("y", y), ("x", x)):
        if crs.is_projected and "units" in axis.attrs:  # some files count in km
            metres = crs.axis_info[0].unit_conversion_factor
            layout.coords[name] *= scale_between(axis.attrs["units"], f"{metres} m") or 1
    return layout


def _curvilinear(field: xr.DataArray, lat: xr.DataArray, lon: xr.DataArray, label: str) -> Layout:
    """Rows run as nearly northward as they can, so that one grid has one layout."""
    lat, lon = lat.load(), lon.transpose(*lat.dims).load()
    if min(lat.shape) < 2 or not (np.isfinite(lat.values + lon.values)).all():
        raise InputError(f"{label} needs two rows and columns, and a place for every cell.")
    row, column = (n // 2 - 1 for n in lat.shape)
    north, east = (a.values[row : row + 2, column : column + 2] for a in (lat, lon))
    east = near(east, east[0, 0]) * np.cos(np.radians(north[0, 0]))
    slopes = np.array([[np.diff(a, axis=axis).mean() for a in (north, east)] for axis in (0, 1)])
    dims = [str(dim) for dim in lat.dims]
    if abs(slopes[0, 1] * slopes[1, 0]) > abs(slopes[0, 0] * slopes[1, 1]):
        dims, slopes = dims[::-1], slopes[::-1]
    steps = [-1 if slopes[i, i] < 0 else 1 for i in (0, 1)]
    rows, columns = (np.arange(field.sizes[d])[::s] for d, s in zip(dims, steps, strict=True))
    coords: dict[str, Any] = {"y": np.sort(rows).astype(float), "x": np.sort(columns).astype(float)}
    for name, array in (("lat", lat), ("lon", lon)):
        coords[name] = ("y", "x"), array.transpose(*dims).values[:: steps[0], :: steps[1]]
    return Layout((dims[0], dims[1]), (rows, columns), ("y", "x"), coords)


def _agrees(layout: Layout, lat: xr.DataArray, lon: xr.DataArray) -> bool:
    """Whether a grid mapping puts the first and last cells where the file itself says they are."""
    grid = Projected(layout.coords["y"], layout.coords["x"], mapping_text(layout.coords["crs"][2]))
    cells = [dict(zip(layout.dims, (a[end] for a in layout.order), strict=True)) for end in (0, -1)]
    found = [grid.locate(lon.isel(cell).values, lat.isel(cell).values) for cell in cells]
    return np.allclose(found, np.outer([0, 1], np.subtract(grid.shape, 1)), rtol=0, atol=0.25)


def layout_of(field: xr.DataArray, label: str) -> Layout:
    """A grid mapping is exact and needs no reading, so it comes before two-dimensional places."""
    mapping = mapping_of(field)
    kind = None if mapping is None else mapping.attrs.get("grid_mapping_name")
    lat, lon = (_geographic(field, axis, 1) for axis in ("lat", "lon"))
    y, x = _plane(field, "y"), _plane(field, "x")
    if lat is not None and lon is not None and lat.dims != lon.dims:
        if kind != "rotated_latitude_longitude":
            return _rectilinear(lat, lon, True, label)
        y, x = lat, lon
    layout = None
    if y is not None and x is not None and mapping is not None:
        if kind == "latitude_longitude":
            return _rectilinear(y, x, True, label)
        layout = _projected(y, x, mapping, label)
    lat, lon = (_geographic(field, axis, 2) for axis in ("lat", "lon"))
    if lat is not None and lon is not None and set(lat.dims) == set(lon.dims):
        agrees = layout is not None and _agrees(layout, lat, lon)
        layout = layout if agrees else _curvilinear(field, lat, lon, label)
    if layout is not None:
        return layout
    if y is not None and x is not None:
        remedy = "Give ", Option("crs", role_of(field)), ", such as EPSG:27700."
        raise InputError(f"{label} names no valid system for {x.name} and {y.name}. ", *remedy)
    raise InputError(
        f"{label} has no latitude axis, projected axes or two-dimensional latitudes; its "
        f"dimensions are {', '.join(map(str, field.dims))}. Give it CF coordinates."
    )
