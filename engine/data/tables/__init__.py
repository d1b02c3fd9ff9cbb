"""Station files as people save them become one table of observations."""

from finefield.data.tables.hints import Hints
from finefield.data.tables.reader import read_points, read_stations
from finefield.data.tables.sheet import Upload

__all__ = ["Hints", "Upload", "read_points", "read_stations"]
