"""Where things lie on a map: its axes, its outlines, and rasters no finer than the screen."""

import functools
from dataclasses import dataclass

import contourpy
import numpy as np
import xarray as xr

from finefield.app.sources import Source
from finefield.data.grids import spacing
from finefield.downscaler import asset
from finefield.observations import Window
from finefield.settings import Region

Extent = tuple[float, float, float, float]  # left, bottom, right, top
Lines = dict[str, np.ndarray]  # x and y, with NaN between lines


@functools.cache
def _outlines() -> xr.Dataset:
    return xr.load_dataset(asset("outlines.nc"))


def _lines(x: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> Lines:
    kept = wanted | np.roll(wanted, 1)  # the point after a run becomes its break
    return {k: np.where(wanted, v, np.nan)[kept].astype("f4") for k, v in (("x", x), ("y", y))}


@dataclass(frozen=True, eq=False)
class Chart:
    """Degrees for a latitude-longitude grid; for any other, kilometres along its own axes."""

    source: Source
    x: np.ndarray  # the centres of the whole grid's columns
    y: np.ndarray
    in_degrees: bool

    def extent(self, window: Window) -> Extent:
        """The outer edges of the outer cells."""
        x, y, dx, dy = self.x[window[1]], self.y[window[0]], spacing(self.x), spacing(self.y)
        return x[0] - dx / 2, y[0] - dy / 2, x[-1] + dx / 2, y[-1] + dy / 2

    def narrowing(self, extent: Extent) -> float:
        """The length on the ground of one unit across, over that of one unit up."""
        latitude = np.clip((extent[1] + extent[3]) / 2, -85, 85)
        return float(np.cos(np.radians(latitude))) if self.in_degrees else 1.0

    def fit(self, extent: Extent, frame: tuple[float, float]) -> Extent:
        """Widen an extent so that a kilometre is as long either way on a frame of such pixels."""
        left, bottom, right, top = extent
        x, y, narrowing = (left + right) / 2, (bottom + top) / 2, self.narrowing(extent)
        scale = max((right - left) * narrowing / frame[0], (top - bottom) / frame[1]) / 2
        dx, dy = scale * frame[0] / narrowing, scale * frame[1]
        return x - dx, y - dy, x + dx, y + dy

    def cell_at(self, x: float, y: float) -> tuple[int, int]:
        return round((y - self.y[0]) / spacing(self.y)), round((x - self.x[0]) / spacing(self.x))

    def points(self, cells: np.ndarray) -> Lines:
        rows, columns = np.reshape(cells, (-1, 2)).T.astype(int)
        x, y = self.x[0] + columns * spacing(self.x), self.y[0] + rows * spacing(self.y)
        return {"x": x.astype("f4"), "y": y.astype("f4")}

    def lonlat(self, cell: tuple[int, int]) -> tuple[float, float]:
        row, column = np.clip(cell, 0, (len(self.y) - 1, len(self.x) - 1)).tolist()
        lon, lat = self.source.grid.lonlat((slice(row, row + 1), slice(column, column + 1)))
        return lon.item(), lat.item()

    def region(self, extent: Extent) -> Region:
        """The box of longitudes and latitudes around an extent's corners."""
        corners = [self.cell_at(x, y) for x in extent[::2] for y in extent[1::2]]
        lon, lat = np.array([self.lonlat(corner) for corner in corners]).T
        lon = np.unwrap(lon, period=360)
        low, high = np.array([lon.min(), lat.min()]), np.array([lon.max(), lat.max()])
        west, south, east, north = np.r_[np.floor(low * 1e3), np.floor(high * 1e3) + 1] / 1e3
        return float(west), float(south), float(east), float(north)

    @functools.cached_property
    def _placed_outlines(self) -> Lines:
        west, south, east, north = self.source.grid.extent()
        lon, lat, middle = _outlines()["lon"].values, _outlines()["lat"].values, (west + east) / 2
        lon, margin = lon - 360 * np.round((lon - middle) / 360), (north - south) / 2
        reach = min((east - west) / 2 + 2 * margin, 179)
        near = (np.abs(lon - middle) < reach) & (lat > south - margin) & (lat < north + margin)
        lines = _lines(lon, lat, near)
        if not self.in_degrees:
            rows, columns = self.source.grid.locate(lines["x"], lines["y"])
            lines = {"x": columns * spacing(self.x), "y": rows * spacing(self.y)}
        return lines

    def outlines(self, extent: Extent, pixels: int = 2000) -> Lines:
        """Those in and around an extent, without the detail that such a width cannot show."""
        left, bottom, right, top = extent
        x, y = self._placed_outlines.values()
        side = max(right - left, top - bottom)
        near = (abs(x - (left + right) / 2) < side) & (abs(y - (bottom + top) / 2) < side)
        lines = _lines(x, y, near)
        snapped = np.round(np.stack(list(lines.values())) * pixels / side)
        moved = (np.diff(snapped, prepend=np.nan) != 0).any(axis=0)
        return {name: axis[moved] for name, axis in lines.items()}

    def contour(self, values: np.ndarray, window: Window, level: float) -> Lines:
        generator = contourpy.contour_generator(
            self.x[window[1]], self.y[window[0]], values, line_type="ChunkCombinedNan"
        )
        points = generator.lines(level)[0][0]
        x, y = np.zeros((2, 0), "f4") if points is None else np.array(points.T, "f4", order="C")
        return {"x": x, "y": y}

    def raster(
        self, values: np.ndarray, window: Window, view: Extent, pixels: tuple[int, int]
    ) -> dict[str, list]:
        """The data of a Bokeh image. Datashader averages the cells in view if pixels are fewer.

        A field that fits is sent whole, so that zooming and hovering need no server.
        """
        if values.shape[1] > pixels[0] or values.shape[0] > pixels[1]:
            import datashader  # takes seconds; the server does it while it warms up

            corner = np.array([axis.start for axis in window])
            start = np.clip(self.cell_at(*view[:2]) - corner, 0, np.subtract(values.shape, 2))
            stop = np.clip(self.cell_at(*view[2:]) - corner + 1, start + 2, values.shape)
            values = values[start[0] : stop[0], start[1] : stop[1]]
            window = tuple(map(slice, corner + start, corner + stop))  # type: ignore[assignment]
            field = xr.DataArray(
                values.astype("f4"), {"y": self.y[window[0]], "x": self.x[window[1]]}
            )
            canvas = datashader.Canvas(*np.minimum(values.shape[::-1], pixels).tolist())
            values = canvas.raster(field, interpolate="nearest", agg="mean").values
        left, bottom, right, top = self.extent(window)
        image = np.ascontiguousarray(values, "f4")
        return {
            "image": [image],
            "x": [left],
            "y": [bottom],
            "dw": [right - left],
            "dh": [top - bottom],
        }


@functools.cache
def chart_of(source: Source) -> Chart:
    terrain = source.terrain
    if "lat" in terrain.dims:
        return Chart(source, terrain["lon"].values, terrain["lat"].values, in_degrees=True)
    whole = slice(0, terrain.shape[0]), slice(0, terrain.shape[1])
    y, x = (
        np.arange(n) * km for n, km in zip(terrain.shape, source.grid.cell_km(whole), strict=True)
    )
    return Chart(source, x, y, in_degrees=False)


def shadows(heights: np.ndarray, cell_side: float, aspect: float) -> np.ndarray:
    """From 0 on slopes that face the north-west to 1 on those that face away."""
    north, east = np.gradient(heights, cell_side / aspect**0.5, cell_side * aspect**0.5)
    away = north - east  # a slope that rises toward the light lies in shadow
    return np.nan_to_num(np.clip(0.25 + away / (5 * np.nanstd(away) + 1e-6), 0, 1))
