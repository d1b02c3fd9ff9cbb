"""Stations' elevations are checked against the terrain, which shows wrong units in either."""

import math

import numpy as np
import pandas as pd

from finefield.data import fields
from finefield.data.domain import Domain
from finefield.data.tables.places import FOOT
from finefield.data.units import convert
from finefield.errors import InputError, Option

LABEL = "The terrain"
MOST_CHECKED = 25  # stations, each of which costs a read of the terrain
AROUND = 2  # cells on each side of a station, which give the local relief
POSSIBLE = (-450, 29_100)  # on land, in metres or in feet
CODE = 9999  # for no elevation
FEW = 3  # fewer stations than this may well stand on a peak that the terrain misses
FAR, FAR_FOR_FEW = 300, 1000  # m beyond the cells around, plus half of their relief
NEARLY_ALL = 0.75
LEAST_MISFIT = 100  # m; a smaller one says nothing about units
BETTER = 4  # other units must reduce the misfit by this factor


def _ground(stations: pd.DataFrame, domain: Domain) -> pd.DataFrame:
    """The height of each station's own cell, and of the lowest and highest around it."""
    cells = stations[["row", "column"]].to_numpy() + [axis.start for axis in domain.maps]
    heights = []
    for cell in cells:
        corner = np.maximum(cell - AROUND, 0)
        window = tuple(map(slice, corner, cell + AROUND + 1, strict=False))
        around = fields.raw_values(domain.terrain.variable[window], LABEL)
        own = around[tuple(cell - corner)]
        heights.append((own, np.fmin.reduce(around, None), np.fmax.reduce(around, None)))
    metres = convert(np.array(heights), domain.terrain.attrs.get("units"), "m", label=LABEL)
    return pd.DataFrame(metres, stations.index, ["own", "low", "high"])


def check_heights(stations: pd.DataFrame, domain: Domain, role: str = "stations") -> None:
    """Refuse stations, one row each, that nearly all stand far above or far below their cells."""
    stations = stations[stations["elevation"].between(*POSSIBLE) & (stations["elevation"] != CODE)]
    if stations.empty:
        return
    stations = stations[:: math.ceil(len(stations) / MOST_CHECKED)]
    ground = _ground(stations, domain).dropna()
    if not ground.to_numpy().any():  # zeros stand in for no DEM
        return
    elevation, relief = stations["elevation"][ground.index], ground["high"] - ground["low"]
    few = len(ground) < FEW
    margin = (FAR_FOR_FEW if few else FAR) + relief / 2
    above, below = elevation > ground["high"] + margin, elevation < ground["low"] - margin
    climb = (elevation - ground["own"]).median()

    def explained_by(scale: float, slack: float) -> bool:
        misfit = (elevation * scale - ground["own"]).abs().median()
        return abs(climb) > max(BETTER * misfit, LEAST_MISFIT + slack)

    remedy: tuple[str | Option, ...]
    if explained_by(FOOT, relief.max() if few else 0):
        feet = Option("elevation_units", role, "ft")
        remedy = ("Their elevations fit as feet: give metres, or ", feet)
    elif explained_by(1 / FOOT, relief.median()):  # valley floors do lie below their cells
        remedy = ("The terrain fits as feet: correct its ", Option("units", "terrain", "ft"))
    elif max(above.mean(), below.mean()) > NEARLY_ALL:
        remedy = ("Check their coordinates, and that their elevations are metres above the sea",)
    else:
        return
    raise InputError(
        f"The {role} stand about {abs(climb):,.0f} m {'above' if climb > 0 else 'below'} their "
        "cells of the terrain. ",
        *remedy,
        ". To take each at its cell's height, leave the elevations out, as with ",
        Option("columns", role, "elevation="),
        ".",
    )
