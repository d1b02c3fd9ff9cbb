"""Colours that readers with any colour vision can tell apart."""

from bokeh import palettes

# By whether the variable accumulates: its scale, and the rings around stations on that.
FIELDS = {False: palettes.Inferno256, True: palettes.interp_palette(palettes.YlGnBu9[::-1], 256)}
RINGS = {False: "white", True: "#5c656e"}
TERRAIN = palettes.Cividis256
MAGNITUDE = palettes.Viridis256
DIVERGING = palettes.interp_palette(palettes.RdBu11, 255)
PROBABILITY = palettes.interp_palette(palettes.YlOrRd9[:1:-1], 256)
MISSING = "#8c949c66"  # a grey veil, which no scale holds and either theme can bear
MARK = "#00d5ff"

# Okabe and Ito's set, with greys for the methods that use no stations.
LINES = {
    "kalman-sda": "#0072b2",
    "kalman": "#56b4e9",
    "sda": "#d55e00",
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
