"""Colours that readers with any colour vision can tell apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from bokeh import palettes

# By whether the variable accumulates: its scale, and the rings around stations on that.
FIELDS = {False: palettes.Inferno256, True: palettes.interp_palette(palettes.YlGnBu9[::-1], 256)}
RINGS = {False: "white", True: "#5c656e"}
TERRAIN = palettes.Cividis256
MAGNITUDE = palettes.Viridis256
DIVERGING = palettes.interp_palette(palettes.RdBu11, 255)
PROBABILITY = palettes.interp_palette(palettes.YlOrRd9[:1:-1], 256)
MISSING = "#8c949c66"  # a translucent grey that is in no scale, and suits both themes
MARK = "#00d5ff"
TOWN = "#101820b0"  # behind the white name of a town
COAST = "#2a3036"  # for coasts and borders that have a pale casing
OUTLINE = "#5c656e"  # coasts and borders
GUIDE = "#888888"  # lines of reference, such as a diagonal
CHOSEN = "#ff7a33"
DIVERGED = "#e8384f"

# Okabe and Ito's set, with greys for the methods that use no stations.
LINES = {
    "kalman-sda": "#0072b2",
    "kalman-flow": "#3f51d7",
    "kalman": "#56b4e9",
    "sda": "#d55e00",
    "edm": "#8c510a",
    "dps": "#cc79a7",
    "mmps": "#009e73",
    "height-kriging": "#b2182b",
    "drift-kriging": "#009e73",
    "kriging": "#cc79a7",
    "shepard": "#8c6d31",
    "nearest": "#e69f00",
    "prior": "#6a51a3",
    "first-guess": "#777777",
    "bilinear": "#aaaaaa",
    "Truth": "#009e73",
    "Interpolation": "#999999",
    "Coarse": "#999999",
    "Members": "#d55e00",
    "Mean": "#0072b2",
}


def line_colour(label: str) -> str:
    """A variant such as "sda, λ = 2" has the colour of its method."""
    return LINES.get(label.partition(",")[0], "#b5a000")


class Colouring(NamedTuple):
    """How a map turns values into colours."""

    colours: Sequence[str]
    low: float
    high: float
    units: str


def spanning(values: np.ndarray, colours: Sequence[str], units: str) -> Colouring:
    """Limits that hold all of the values but the most extreme thousandth at either end."""
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, (0.001, 0.999)).tolist() if known.size else (0.0, 1.0)
    return Colouring(colours, low, max(high, low + 1e-3), units)
