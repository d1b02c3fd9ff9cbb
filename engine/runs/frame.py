"""Giving a result the terrain's own names, order and coordinates, with CF's attributes."""

from typing import Any

import numpy as np
import xarray as xr

from finefield.data.axes import layout_of, mapping_of
from finefield.data.domain import Domain
from finefield.data.fields import indexer
from finefield.data.grids import Geographic, Projected
from finefield.data.places import near

LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}
LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
# Written out, so that latitude-longitude grids need no projection library.
WGS84 = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "longitude_of_prime_meridian": 0.0,
    "crs_wkt": 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]',
}


def _axis_attributes(domain: Domain) -> list[dict[str, str]]:
    grid = domain.fine
    if isinstance(grid, Geographic):
        return [LATITUDE | {"axis": "Y"}, LONGITUDE | {"axis": "X"}]
    if not isinstance(grid, Projected):
        return [{"long_name": "row"}, {"long_name": "column"}]
    if grid.crs.is_geographic:
        names, units = ("grid_latitude", "grid_longitude"), "degrees"
    else:
        metres = grid.crs.axis_info[0].unit_conversion_factor
        names = "projection_y_coordinate", "projection_x_coordinate"
        units = "m" if metres == 1 else f"{metres} m"
    return [
        {"standard_name": n, "units": units, "axis": a} for n, a in zip(names, "YX", strict=True)
    ]


def _mapping(domain: Domain) -> dict[str, Any] | None:
    if isinstance(domain.fine, Projected):
        return domain.fine.crs.to_cf()
    if not isinstance(domain.fine, Geographic):
        return None
    own = mapping_of(domain.inputs.frame)
    if own is None or own.attrs.get("grid_mapping_name") != "latitude_longitude":
        return dict(WGS84)
    return {key: value for key, value in own.attrs.items() if key != "GeoTransform"}


def framed(result: xr.Dataset, domain: Domain) -> xr.Dataset:
    """`result` has maps of the domain's region, with the canonical dimensions."""
    frame, grid, ours = domain.inputs.frame, domain.fine, tuple(map(str, domain.terrain.dims))
    layout = layout_of(frame, "The terrain")
    if not isinstance(grid, Geographic):
        lon, lat = grid.lonlat(domain.region)
        result = result.assign_coords(
            lat=(ours, lat, LATITUDE), lon=(ours, near(lon, 0), LONGITUDE)
        )
    axes = ours, layout.dims, layout.order, domain.region, _axis_attributes(domain)
    for dim, theirs, order, window, attrs in zip(*axes, strict=True):
        cells = order[window]
        if isinstance(grid, Projected):  # in the mapping's own units
            result = result.assign_coords({dim: (dim, domain.terrain[dim].values[window], attrs)})
        elif theirs in frame.coords:
            result = result.assign_coords({dim: (dim, frame[theirs].values[cells], attrs)})
        result = result.isel({dim: indexer(np.argsort(cells))})
    names = {dim: theirs for dim, theirs in zip(ours, layout.dims, strict=True) if dim != theirs}
    clashes = {"lat": "latitude", "lon": "longitude"}
    names |= {n: clashes[n] for n in layout.dims if n in clashes and n not in ours}
    result = result.rename(names)
    for name in result.coords.keys() - {"time"}:
        result[name].encoding = {"_FillValue": None}
    if (mapping := _mapping(domain)) is not None:
        # As a coordinate, it stays with each variable however the file is opened.
        result = result.assign_coords(crs=((), np.int32(0), mapping | {"long_name": "system"}))
        for array in result.data_vars.values():
            if set(layout.dims) <= set(array.dims):
                array.attrs["grid_mapping"] = "crs"
    return result


def positions(domain: Domain) -> list[np.ndarray]:
    """For each axis, where the region's rows or columns lie in a framed result."""
    orders = layout_of(domain.inputs.frame, "The terrain").order
    return [
        order[axis].argsort().argsort() for order, axis in zip(orders, domain.region, strict=True)
    ]
