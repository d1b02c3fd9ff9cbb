"""What the maps share: their extent, their outlines, and rasters no finer than the screen."""

import functools

import contourpy
import numpy as np
import xarray as xr

from finefield.data.fields import spacing
from finefield.downscaler import asset

Extent = tuple[float, float, float, float]  # west, south, east, north
Lines = dict[str, np.ndarray]  # x and y, with NaN between lines


def extent_of(field: xr.DataArray) -> Extent:
    """The outer edges of the outer cells."""
    lat, lon = field["lat"].values, field["lon"].values
    dy, dx = spacing(lat) / 2, spacing(lon) / 2
    return lon[0] - dx, lat[0] - dy, lon[-1] + dx, lat[-1] + dy


def fit_frame(extent: Extent, frame: tuple[float, float]) -> Extent:
    """Widen an extent so that a kilometre is as long either way on a frame of so many pixels."""
    west, south, east, north = extent
    lon, lat = (west + east) / 2, (south + north) / 2
    shrink = np.cos(np.radians(lat))
    scale = max((east - west) * shrink / frame[0], (north - south) / frame[1]) / 2
    dx, dy = scale * frame[0] / shrink, scale * frame[1]
    return lon - dx, lat - dy, lon + dx, lat + dy


@functools.cache
def _outlines() -> xr.Dataset:
    return xr.load_dataset(asset("outlines.nc"))


@functools.lru_cache(maxsize=16)
def outlines_near(extent: Extent) -> Lines:
    west, south, east, north = extent
    lon, lat = _outlines()["lon"].values, _outlines()["lat"].values
    margin = max(east - west, north - south) / 2
    near = (
        (lon > west - margin)
        & (lon < east + margin)
        & (lat > south - margin)
        & (lat < north + margin)
    )
    kept = near | np.roll(near, 1)  # the point after a run becomes its break
    return {
        name: np.where(near, axis, np.nan)[kept].astype("f4")
        for name, axis in (("x", lon), ("y", lat))
    }


def contour(field: xr.DataArray, level: float) -> Lines:
    generator = contourpy.contour_generator(
        field["lon"], field["lat"], field.values, line_type=contourpy.LineType.ChunkCombinedNan
    )
    points = generator.lines(level)[0][0]
    x, y = np.zeros((2, 0), "f4") if points is None else np.array(points.T, "f4", order="C")
    return {"x": x, "y": y}


def raster(field: xr.DataArray, view: Extent, pixels: tuple[int, int]) -> dict[str, list]:
    """The data of a Bokeh image. Datashader averages the cells in view if they outnumber pixels.

    A field that fits is sent whole, so that zooming and hovering need no server.
    """
    west, south, east, north = extent_of(field)
    if field.shape[1] > pixels[0] or field.shape[0] > pixels[1]:
        import datashader  # takes seconds; the server does it while it warms up

        dx, dy = spacing(field["lon"].values), spacing(field["lat"].values)
        seen = field.sel(
            lon=slice(view[0] - dx, view[2] + dx), lat=slice(view[1] - dy, view[3] + dy)
        )
        field = seen if min(seen.shape) > 1 else field
        west, south, east, north = extent_of(field)
        size = min(field.shape[1], pixels[0]), min(field.shape[0], pixels[1])
        canvas = datashader.Canvas(*size, x_range=(west, east), y_range=(south, north))
        field = canvas.raster(field.astype("f4"), interpolate="nearest", agg="mean")
    image = np.ascontiguousarray(field.values, "f4")
    return {"image": [image], "x": [west], "y": [south], "dw": [east - west], "dh": [north - south]}
