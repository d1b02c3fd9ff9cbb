"""Colours that readers with any colour vision can tell apart."""

from bokeh import palettes

TEMPERATURE = palettes.Inferno256
MAGNITUDE = palettes.Viridis256
DIVERGING = palettes.interp_palette(palettes.RdBu11, 255)
PROBABILITY = palettes.interp_palette(palettes.YlOrRd9[:1:-1], 256)
MISSING = "#dde3e8"

# Okabe and Ito's set, with greys for the methods that use no stations.
LINES = {
    "kalman-sda": "#0072b2",
    "kalman": "#56b4e9",
    "sda": "#d55e00",
    "drift-kriging": "#009e73",
    "kriging": "#cc79a7",
    "shepard": "#8c6d31",
    "nearest": "#e69f00",
    "prior": "#222222",
    "first-guess": "#777777",
    "bilinear": "#aaaaaa",
    "Truth": "#000000",
    "Interpolation": "#999999",
    "Members": "#d55e00",
    "Mean": "#0072b2",
}
