"""Which of a file's grids holds a quantity, at which level, and of which member."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.data.grid_file import GridFile
from finefield.errors import InputError, Option
from finefield.variables import VARIABLES


class Quantity(NamedTuple):
    standard_names: tuple[str, ...]
    usual_names: tuple[str, ...]  # in lower case
    units: str | None  # that it must convert to; None if it may have none


QUANTITIES = {
    **{name: Quantity(v.standard_names, v.usual_names, v.units) for name, v in VARIABLES.items()},
    "height": Quantity(
        ("surface_altitude", "surface_geopotential", "geopotential", "geopotential_height"),
        ("elevation", "orog", "z", "geopotential_at_surface", "hgt", "hsurf", "dem", "topo"),
        "m",
    ),
    "land": Quantity(
        ("land_binary_mask", "land_area_fraction"),
        ("lsm", "sftlf", "land_sea_mask", "landmask", "fr_land", "land"),
        None,
    ),
    "humidity": Quantity(("relative_humidity",), ("hurs", "rh", "r2", "rh2m"), "%"),
}
# Other quantities in the same units, as they appear in a name, a CF name or a long name.
LOOKALIKES = re.compile(
    r"\b(d2m|skt|sst|dew ?point|skin|soil|sea surface|wet bulb|potential temperature|anomaly"
    r"|convective|snowfall|snow depth|evaporation|runoff|boundary layer)\b|^ts surface temperature"
)
SURFACE_NAMES = re.compile(r"(?<!\d)2m|^(2t|tas|tp$|orog|elevation|lsm)")
PRESSURE_UNITS = ("pa", "hpa", "mb", "mbar", "millibar", "millibars")
PRESSURE_LEVELS = ("plev", "pressure_level", "isobaric", "isobaricInhPa")
MODEL_LEVELS = ("hybrid", "model_level", "lev", "bottom_top")
OF_A_SERIES = ("run", "period")  # selected once the files are joined
HIGHEST_SCREEN = 10  # m above the ground


class Level(NamedTuple):
    text: str = ""  # such as "850 hPa"; empty if the file names none
    is_aloft: bool = False
    coordinate: str = ""  # the one that holds it


def _listed(coordinate: xr.DataArray) -> str:
    return f"{coordinate.item():g}" if coordinate.size == 1 else "several"


def _stated_level(field: xr.DataArray) -> Level:
    """From GRIB's keys, a vertical coordinate, or a pressure in the variable's name."""
    kind = field.attrs.get("GRIB_typeOfLevel", "")
    for name in map(str, (*field.coords, *field.dims)):
        values, units = field[name], str(field[name].attrs.get("units", ""))
        meaning = kind if kind and name == "level" else name
        if values.dtype.kind not in "iuf" or values.ndim > 1:
            continue
        is_bare_pressure = meaning == "level" and not units and values.min() >= 200
        if units.lower() in PRESSURE_UNITS or meaning in PRESSURE_LEVELS or is_bare_pressure:
            return Level(f"{_listed(values)} {units or 'hPa'}", True, name)
        if meaning in ("height", "heightAboveGround"):
            return Level(f"{_listed(values)} m", bool(values.min() > HIGHEST_SCREEN), name)
        if meaning in MODEL_LEVELS and (kind or values.size > 1):
            return Level(f"model level {_listed(values)}", True, name)
    if kind not in ("", "surface", "heightAboveGround", "unknown"):
        return Level(f"the level {kind}", kind != "meanSea", "level")
    words = f"{field.name} {field.attrs.get('long_name')} {field.attrs.get('level')}"
    pressure = re.search(r"(?i)(\d{2,4}) ?(?:hpa|mb)\b|^(?:t|ta|z|zg|gh)_?([1-9]\d[05])\b", words)
    return Level(f"{pressure[1] or pressure[2]} hPa", True) if pressure else Level()


def level_of(field: xr.DataArray) -> Level:
    """xarray gives a scalar level to every variable of a dataset, even to those of the surface."""
    level, name = _stated_level(field), str(field.name).lower()
    at_surface = field.attrs.get("GRIB_typeOfLevel") == "surface" or SURFACE_NAMES.search(name)
    return Level() if level.is_aloft and at_surface else level


def parse(select: str | None, role: str) -> dict[str, str]:
    """From text such as "number=3,level=2"."""
    pairs = [part.split("=") for part in select.split(",")] if select else []
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(Option("select", role), f" must be like number=3, not {select!r}.")
    return {name.strip(): value.strip() for name, value in pairs}


def matches(coordinate: xr.DataArray, text: str) -> np.ndarray:
    """Whether each value is the one that a user typed. A date may leave out its end."""
    values = np.atleast_1d(coordinate.values)
    if times.is_time(coordinate):
        stamps = [str(stamp).replace("T", " ") for stamp in values]
        return np.char.startswith(stamps, text.replace("T", " "))
    if values.dtype.kind in "iuf" and re.fullmatch(r"-?\d+\.?\d*", text):
        return np.isclose(values, float(text), rtol=1e-6)
    return values.astype(str) == text


def for_the_series(select: dict[str, str], grid: xr.DataArray | xr.Dataset) -> dict[str, str]:
    """What is chosen once files are joined. A climate model's dimension `run` is no forecast's."""
    plain = [dim for dim in grid.dims if not times.is_time(grid[dim])]
    return {name: select[name] for name in OF_A_SERIES if name in select and name not in plain}


def _selected(field: xr.DataArray, select: dict[str, str]) -> xr.DataArray | None:
    """None if the field lacks any of the values."""
    for name in select.keys() - for_the_series(select, field).keys():
        values = field.coords.get(name)
        if values is None or values.ndim > 1 or not (found := matches(values, select[name])).any():
            return None
        if values.ndim == 1:
            field = field.isel({values.dims[0]: np.flatnonzero(found).squeeze()})
    return field


def _choices(grids: list[xr.DataArray]) -> dict[str, list[str]]:
    """The values of each coordinate that tells grids, or parts of one, apart."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for grid in grids:
        scalars = [name for name, array in grid.coords.items() if array.ndim == 0]
        for name in (*scalars, *grid.dims[:-2]):
            if not times.is_time(grid[name]) and name not in times.COORDINATES:
                found[str(name)] |= dict.fromkeys(map(str, grid[name].values.flat))
    return {name: list(values) for name, values in found.items() if len(values) > 1}


def _described(choices: dict[str, list[str]]) -> str:
    return "; ".join(f"{name} {', '.join(values[:8])}" for name, values in choices.items())


def _rank(grid: xr.DataArray, quantity: Quantity) -> tuple[bool, ...]:
    """How surely a grid is the quantity near the ground. The first item says if it is named so."""
    attrs = grid.attrs
    standard = {attrs.get("standard_name"), attrs.get("GRIB_cfName")} & {*quantity.standard_names}
    is_named = bool(standard) or str(grid.name).lower() in quantity.usual_names
    # GRIB's plain temperature at the surface is that of the ground, not of the air.
    is_ground = (attrs.get("GRIB_shortName"), attrs.get("GRIB_typeOfLevel")) == ("t", "surface")
    is_total = attrs.get("GRIB_stepType") == "accum"
    return is_named, not level_of(grid).is_aloft, not is_ground, is_total, bool(standard)


def best_named(grids: list[xr.DataArray], quantity: str | None) -> list[xr.DataArray]:
    """Those that hold a quantity most surely, by their names and levels; there may be none."""
    if quantity is None or not grids:
        return []
    ranks = [_rank(grid, QUANTITIES[quantity]) for grid in grids]
    best = max(ranks)
    return [grid for grid, rank in zip(grids, ranks, strict=True) if rank == best and rank[0]]


def check_is_ground(field: xr.DataArray, label: str) -> None:
    """Heights of a pressure level are no terrain, whoever names them."""
    if (level := level_of(field)).text.lower().endswith(PRESSURE_UNITS):
        raise InputError(
            f"{label} is the height of the air at {level.text}, not of the ground. Give a DEM, or "
            "the geopotential at the surface."
        )


def _is_something_else(grid: xr.DataArray, quantity: str, select: dict[str, str]) -> bool:
    """Whether it is of another quantity, or of a level aloft that the user did not select."""
    words = f"{grid.name} {grid.attrs.get('standard_name')} {grid.attrs.get('long_name')}"
    if LOOKALIKES.search(words.lower().replace("_", " ")) and not best_named([grid], quantity):
        return True
    return level_of(grid).is_aloft and level_of(grid).coordinate not in select


def choose(
    grids: list[xr.DataArray], file: GridFile, quantity: str | None, label: str, role: str
) -> xr.DataArray:
    """The grid with the given name, else the quantity's CF name or a usual one, else the only."""
    select = parse(file.select, role)
    named = [grid for grid in grids if file.variable in (None, grid.name)]
    selected = [part for grid in named if (part := _selected(grid, select)) is not None]
    if named and not selected:
        offer = f". Its choices are: {_described(_choices(named)) or 'none'}."
        raise InputError(f"{label} has nothing that matches ", Option("select", role), offer)
    found = best_named(selected, quantity) or selected
    if len({grid.name for grid in found}) != 1:
        names = ", ".join(list(dict.fromkeys(str(grid.name) for grid in grids))[:40]) or "none"
        problem = f"Cannot tell which variable of {label} is {file.variable or quantity or 'meant'}"
        remedy = "Name one with ", Option("variable", role), "."
        raise InputError(f"{problem}. Its grids are: {names}. ", *remedy)
    grid, level = found[0], level_of(found[0]).text
    if quantity == "height":
        check_is_ground(grid, f"{grid.name} in {label}")
    if file.variable is None and quantity and _is_something_else(grid, quantity, select):
        held = f"{grid.name} at {level}" if level else grid.name
        problem = f"{label} holds {held}, and no {quantity} near the ground."
        naming = Option("variable", role, str(grid.name))
        raise InputError(f"{problem} Give a file that does or, if you mean it, ", naming, ".")
    if len(found) > 1:
        problem = f"{label} holds {grid.name} {len(found)} times"
        if not (choices := _choices(found)):
            raise InputError(f"{problem}, on different grids or as different products. Split it.")
        name, values = next(iter(choices.items()))
        example = Option("select", role, f"{name}={values[0]}")
        raise InputError(f"{problem}: {_described(choices)}. Choose one, as with ", example, ".")
    return grid
