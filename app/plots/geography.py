"""Where things lie on a map: its axes, outlines and towns, and rasters no finer than the screen."""

import functools
from dataclasses import dataclass

import contourpy
import numpy as np
import pandas as pd
import xarray as xr

from finefield.app.plots import atlas
from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.data.grids import Geographic, spacing
from finefield.data.places import Grid, near, vectors
from finefield.settings import Cells, Region

Extent = tuple[float, float, float, float]  # left, bottom, right, top
Lines = dict[str, np.ndarray]  # x and y, with NaN between lines
KM_PER_DEGREE, NEAR_TOWN = 111.2, 15  # km
LATTICE = 49  # points along each side of the table from which a browser finds longitudes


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

    def aspect(self, extent: Extent) -> float:
        """An extent's width on the ground, over its height."""
        left, bottom, right, top = extent
        return (right - left) * self.narrowing(extent) / (top - bottom)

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

    def place_name(self, cell: tuple[int, int]) -> str:
        """Such as "50.26°N, 5.05°W, near Truro"; the town is left out if none is near."""
        lon, lat = self.lonlat(cell)
        lon = (lon + 180) % 360 - 180
        name = f"{abs(lat):.2f}°{'S' if lat < 0 else 'N'}, {abs(lon):.2f}°{'W' if lon < 0 else 'E'}"
        x, y = self.x[0] + cell[1] * spacing(self.x), self.y[0] + cell[0] * spacing(self.y)
        across = (self.towns["x"] - x) * self.narrowing((x, y, x, y))
        km = np.hypot(across, self.towns["y"] - y) * (KM_PER_DEGREE if self.in_degrees else 1)
        if (km < NEAR_TOWN).any():
            return f"{name}, near {self.towns['name'][km.idxmin()]}"
        return name

    def around(self, cell: tuple[int, int], side: int, window: Window) -> Window:
        """The cells around one, `side` by `side` or as many as fit, moved inside a window."""
        starts = [
            max(axis.start, min(n - side // 2, axis.stop - side))
            for n, axis in zip(cell, window, strict=True)
        ]
        rows, columns = (
            slice(start, min(start + side, axis.stop))
            for start, axis in zip(starts, window, strict=True)
        )
        return rows, columns

    def region(self, window: Window) -> Region | Cells:
        """The region that has just the cells of a window."""
        rows, columns = ((axis.start, axis.stop) for axis in window)
        if not self.in_degrees:
            return Cells(rows, columns)
        west, south, east, north = (round(edge, 4) for edge in self.extent(window))
        return west, max(south, -90.0), east, min(north, 90.0)

    def lattice(self, extent: Extent) -> dict[str, np.ndarray]:
        """Evenly spaced points over an extent, row by row, as vectors from the Earth's centre."""
        left, bottom, right, top = extent
        rows = (np.linspace(bottom, top, LATTICE)[:, None] - self.y[0]) / spacing(self.y)
        columns = (np.linspace(left, right, LATTICE) - self.x[0]) / spacing(self.x)
        points = vectors(*self.grid.lonlat_at(rows, columns[None])).reshape(3, -1)
        return dict(zip("xyz", points.astype("f4"), strict=True))

    def _around(self, lon: np.ndarray, lat: np.ndarray, margin: float) -> np.ndarray:
        """Whether each place is near the grid. `margin` is a share of the grid's height."""
        west, south, east, north = self.grid.extent()
        middle, margin = (west + east) / 2, margin * (north - south)
        reach = min((east - west) / 2 + 2 * margin, 179.9)
        found = (lat > south - margin) & (lat < north + margin)
        found[found] = np.abs(near(lon[found], middle) - middle) < reach
        return found

    def placed(self, lon: np.ndarray, lat: np.ndarray) -> Lines:
        """Longitudes and latitudes as this chart's coordinates."""
        if self.in_degrees:
            return {"x": near(lon, float(self.x.mean())), "y": lat}
        rows, columns = self.grid.locate(lon, lat)
        return {"x": columns * spacing(self.x), "y": rows * spacing(self.y)}

    @functools.cached_property
    def _outlines(self) -> Lines:
        lon, lat = atlas.outlines()
        return self.placed(*_lines(lon, lat, self._around(lon, lat, 0.25)).values())

    def outlines(self, extent: Extent, pixels: int = 2000) -> Lines:
        """Coasts and borders in and around an extent, thinned to what `pixels` can show."""
        left, bottom, right, top = extent
        x, y = self._outlines.values()
        side = max(right - left, top - bottom)
        reach = 0.75 * side
        around = (abs(x - (left + right) / 2) < reach) & (abs(y - (bottom + top) / 2) < reach)
        return atlas.thinned(_lines(x, y, around), side / pixels)

    @functools.cached_property
    def towns(self) -> pd.DataFrame:
        """Those on the grid, the most populous first: name, area, x and y."""
        towns = atlas.towns()
        towns = towns[self._around(towns["lon"].to_numpy(), towns["lat"].to_numpy(), 0.1)]
        placed = self.placed(towns["lon"].to_numpy(), towns["lat"].to_numpy())
        towns = towns[["name", "area"]].assign(**placed)
        left, bottom, right, top = self.extent(self.whole)
        return towns[towns["x"].between(left, right) & towns["y"].between(bottom, top)]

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
