"""Where things lie on a map: its axes, its outlines, and rasters no finer than the screen."""

import functools
from dataclasses import dataclass

import contourpy
import numpy as np
import xarray as xr

from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.data.grids import Geographic, spacing
from finefield.data.places import Grid
from finefield.downscaler import asset
from finefield.settings import Region

Extent = tuple[float, float, float, float]  # left, bottom, right, top
Lines = dict[str, np.ndarray]  # x and y, with NaN between lines


@functools.cache
def _outlines() -> xr.Dataset:
    return xr.load_dataset(asset("outlines.nc"), engine="netcdf4")


def _lines(x: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> Lines:
    """The wanted points. The first point after each run of them becomes the NaN that ends it."""
    kept = wanted | np.roll(wanted, 1)
    x, y = np.where(wanted, [x, y], np.nan)[:, kept].astype("f4")
    return {"x": np.ascontiguousarray(x), "y": np.ascontiguousarray(y)}


@dataclass(frozen=True, eq=False)
class Chart:
    """A grid's map coordinates: degrees if it has them as axes, else km along its own axes."""

    grid: Grid
    x: np.ndarray  # the centres of the whole grid's columns
    y: np.ndarray
    in_degrees: bool

    @classmethod
    def of(cls, grid: Grid) -> Chart:
        if isinstance(grid, Geographic):
            return cls(grid, grid.x, grid.y, in_degrees=True)
        y, x = (np.arange(n) * km for n, km in zip(grid.shape, grid.cell_km(), strict=True))
        return cls(grid, x, y, in_degrees=False)

    @property
    def whole(self) -> Window:
        return slice(0, len(self.y)), slice(0, len(self.x))

    def extent(self, window: Window) -> Extent:
        """The outer edges of the outer cells."""
        rows, columns = window
        left, right = self.x[0] + (np.array([columns.start, columns.stop]) - 0.5) * spacing(self.x)
        bottom, top = self.y[0] + (np.array([rows.start, rows.stop]) - 0.5) * spacing(self.y)
        return float(left), float(bottom), float(right), float(top)

    def cells_seen(self, view: Extent, window: Window) -> Window:
        """The part of a window that is in view. It always has at least two by two cells."""
        first, end = np.array([(axis.start, axis.stop) for axis in window]).T
        start = np.clip(self.cell_at(*view[:2]), first, end - 2)
        stop = np.clip(np.add(self.cell_at(*view[2:]), 1), start + 2, end)
        rows, columns = map(slice, start.tolist(), stop.tolist(), strict=False)
        return rows, columns

    def image(self, values: np.ndarray, window: Window) -> dict[str, list]:
        """The data of a Bokeh image that covers a window."""
        left, bottom, right, top = self.extent(window)
        place = {"x": left, "y": bottom, "dw": right - left, "dh": top - bottom}
        return {"image": [np.ascontiguousarray(values, "f4")]} | {k: [v] for k, v in place.items()}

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
        lon, lat = self.grid.lonlat((slice(row, row + 1), slice(column, column + 1)))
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
        west, south, east, north = self.grid.extent()
        lon, lat, middle = _outlines()["lon"].values, _outlines()["lat"].values, (west + east) / 2
        lon, margin = lon - 360 * np.round((lon - middle) / 360), (north - south) / 2
        reach = min((east - west) / 2 + 2 * margin, 179)
        near = (np.abs(lon - middle) < reach) & (lat > south - margin) & (lat < north + margin)
        lines = _lines(lon, lat, near)
        if not self.in_degrees:
            rows, columns = self.grid.locate(lines["x"], lines["y"])
            lines = {"x": columns * spacing(self.x), "y": rows * spacing(self.y)}
        return lines

    def outlines(self, extent: Extent, pixels: int = 2000) -> Lines:
        """Coasts and borders in and around an extent, thinned to what `pixels` can show."""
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
    ) -> tuple[np.ndarray, Window]:
        """Values to draw, and the window that they cover.

        A field that fits the pixels is kept whole, so that zooming and hovering need no server.
        Any other is cut to the view, and averaged by datashader.
        """
        if values.shape[1] > pixels[0] or values.shape[0] > pixels[1]:
            import datashader  # takes seconds; the server does it while it warms up

            seen = self.cells_seen(view, window)
            values, window = values[relative(seen, window)], seen
            field = xr.DataArray(
                values.astype("f4"), {"y": self.y[window[0]], "x": self.x[window[1]]}
            )
            canvas = datashader.Canvas(*np.minimum(values.shape[::-1], pixels).tolist())
            values = canvas.raster(field, interpolate="nearest", agg="mean").values
        return values, window


def shadows(heights: np.ndarray, cell_side: float, aspect: float) -> np.ndarray:
    """From 0 on slopes that face the north-west to 1 on those that face away."""
    north, east = np.gradient(heights, cell_side / aspect**0.5, cell_side * aspect**0.5)
    away = north - east  # a slope that rises toward the light lies in shadow
    return np.nan_to_num(np.clip(0.25 + away / (5 * np.nanstd(away) + 1e-6), 0, 1))
