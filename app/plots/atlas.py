"""The shipped coasts, borders and towns of the world, and the choice of those that a map shows."""

import functools

import numpy as np
import pandas as pd
import xarray as xr

from finefield.downscaler import asset

SHORTEST_LINE = 6  # pixels
LETTER_WIDTH = 7  # pixels, in a town's label
LABEL_GAP = 22, 28  # pixels left free beside a label, and above and below it
CANDIDATES = 400  # of the largest towns in view, among which labels are chosen
LONGEST_NAME = 100
PIXELS_PER_LABEL, SMALLEST_LABELLED = 18_000, 60_000  # of a map's area
LABEL = "x", "y", "name", "anchor", "offset"


@functools.cache
def outlines() -> tuple[np.ndarray, np.ndarray]:
    """The longitudes and latitudes of every line's points, with NaN after each line."""
    stored = xr.load_dataset(asset("outlines.nc"), engine="netcdf4")
    ends, step = stored["length"].values.cumsum(), stored.attrs["step"]
    lon, lat = (
        np.insert((step * stored[name].values.cumsum()).astype("f4"), ends, np.nan)
        for name in ("east", "north")
    )
    return lon, lat


def thinned(lines: dict[str, np.ndarray], pixel: float) -> dict[str, np.ndarray]:
    """Lines with one point in each pixel that they cross, and without the shortest."""
    points = np.stack([lines["x"], lines["y"]]).astype("f4")
    points = points[:, (np.diff(np.round(points / pixel), prepend=np.nan) != 0).any(axis=0)]
    is_gap = np.isnan(points).any(axis=0)
    line = np.cumsum(is_gap) - is_gap  # each gap belongs to the line that it ends
    steps = np.nan_to_num(np.hypot(*np.diff(points, prepend=np.nan)))
    x, y = np.ascontiguousarray(points[:, np.bincount(line, steps)[line] > SHORTEST_LINE * pixel])
    return {"x": x, "y": y}


@functools.cache
def towns() -> pd.DataFrame:
    """The most populous first: name, area (a country, or a state of the US), lon and lat."""
    stored = pd.read_parquet(asset("towns.parquet"))
    return stored.assign(lon=stored["lon"] / 1000, lat=stored["lat"] / 1000)


def labelled(
    towns: pd.DataFrame, view: tuple[float, float, float, float], frame: tuple[int, int]
) -> dict[str, list]:
    """The largest towns whose names fit in a frame of pixels, well apart. Each has x and y."""
    (left, bottom, right, top), (width, height) = view, frame
    across = (towns["x"].to_numpy() - left) / (right - left) * width
    up = (towns["y"].to_numpy() - bottom) / (top - bottom) * height
    seen = np.flatnonzero((across > 4) & (across < width - 4) & (up > 10) & (up < height - 10))
    seen = seen[:CANDIDATES]
    rows, across, up = towns.iloc[seen], across[seen], up[seen]
    lengths = LETTER_WIDTH * (rows["name"].str.len().to_numpy() + 1)
    flipped = across + lengths > width  # such a name stands to the left of its town
    starts = np.where(flipped, across - lengths, across)
    free, ends, chosen = starts > 0, starts + lengths, list[int]()
    most = width * height // PIXELS_PER_LABEL if width * height > SMALLEST_LABELLED else 0
    while free.any() and len(chosen) < most:
        chosen.append(best := int(free.argmax()))
        beside = (starts > ends[best] + LABEL_GAP[0]) | (ends < starts[best] - LABEL_GAP[0])
        free &= beside | (np.abs(up - up[best]) > LABEL_GAP[1])
    rows = rows.assign(
        anchor=np.where(flipped, "center_right", "center_left"), offset=np.where(flipped, -4, 4)
    )
    return {name: rows[name].iloc[chosen].tolist() for name in LABEL}


def _plain(texts: pd.Series) -> pd.Series:
    """Without case, accents or punctuation, so that "st ives" finds St. Ives."""
    return texts.str.normalize("NFKD").str.lower().str.replace(r"[^a-z0-9]", "", regex=True)


def named(towns: pd.DataFrame, text: str) -> pd.DataFrame:
    """The towns whose `label`, such as "Truro, GB", begins with a text. Whole names come first."""
    wanted = _plain(pd.Series([text[:LONGEST_NAME]])).item()
    towns = towns.assign(label=towns["name"] + ", " + towns["area"])
    found = towns[_plain(towns["label"]).str.startswith(wanted)] if wanted else towns[:0]
    is_whole = _plain(found["name"]) == wanted
    return pd.concat([found[is_whole], found[~is_whole]]).drop_duplicates("label")
