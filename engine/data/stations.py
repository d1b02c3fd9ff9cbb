"""From a table of stations to observations on cells, with the fate of every row."""

import enum

import numpy as np
import pandas as pd
import torch

from finefield.case import Case
from finefield.data import fields
from finefield.data.scene import PLAUSIBLE, Scene
from finefield.errors import InputError
from finefield.observations import Observations

MOST_ROWS = 20_000_000
SAME_TIME = pd.Timedelta(minutes=30)


class Fate(enum.IntEnum):
    """What became of a row."""

    USED = 0
    INCOMPLETE = 1
    IMPLAUSIBLE_VALUE = 2
    OUTSIDE_THE_REGION = 3
    ON_A_MISSING_CELL = 4
    AT_ANOTHER_TIME = 5


def describe_fates(fates: np.ndarray) -> str:
    counts = np.bincount(fates, minlength=len(Fate))
    reasons = [f"{counts[f]} {f.name.lower().replace('_', ' ')}" for f in Fate if f and counts[f]]
    used = f"Used {counts[Fate.USED]} of {len(fates)} observations"
    return f"{used}; set aside: {', '.join(reasons)}." if reasons else f"{used}."


def checked_table(table: pd.DataFrame | None, scene: Scene) -> pd.DataFrame:
    """Columns lon, lat, value and elevation as floats, and time as stamps if it is given."""
    required = ["lon", "lat", "value"]
    if table is None:
        table = pd.DataFrame(columns=required)
    if not isinstance(table, pd.DataFrame) or not set(required) <= set(table.columns):
        raise InputError("observations must be a DataFrame with the columns lon, lat and value.")
    if len(table) > MOST_ROWS:
        raise InputError(f"There are {len(table):,} observations; the limit is {MOST_ROWS:,}.")
    try:
        checked = table.reindex(columns=[*required, "elevation"]).astype(float)
        if "time" in table:
            stamps = pd.to_datetime(table["time"], format="ISO8601", utc=True)
            checked["time"] = stamps.dt.tz_localize(None)
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].partition(" You might")[0]
        raise InputError(f"The observations must be numbers and ISO dates: {cause}") from None
    if len(table) and "time" not in table and scene.steps > 1:
        raise InputError(f"The coarse field has {scene.steps} times: give the observations a time.")
    if "time" in table and "time" not in scene.coarse.coords and checked["time"].nunique() > 1:
        raise InputError("The observations have several times, and the coarse field has no date.")
    return checked


def _are_current(table: pd.DataFrame, scene: Scene, case: Case) -> np.ndarray:
    """Rows that give only a date match a field of that day, unless the day has several fields."""
    if "time" not in table or not case.time:
        return np.ones(len(table), bool)
    times = table["time"]
    now = pd.to_datetime(case.time, errors="coerce")  # a model's 30 February matches no station
    days = np.atleast_1d(scene.coarse["time"].dt.floor("D").values)
    if now is not pd.NaT and len(set(days)) == len(days):
        given = times.dropna()
        if given.equals(given.dt.normalize()):
            now = now.normalize()
    return ((times - now >= -SAME_TIME) & (times - now < SAME_TIME)).to_numpy()


def _cells(table: pd.DataFrame, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest cell on the maps, (row, 2), and whether it is on them at all."""
    cells, inside = [], np.ones(len(table), bool)
    for name, window in zip(("lat", "lon"), scene.maps, strict=True):
        axis, places = scene.terrain[name].values, table[name].to_numpy()
        step, axis = fields.spacing(axis), axis[window]
        if name == "lon":
            places = places - 360 * np.round((places - axis.mean()) / 360)
        position = np.nan_to_num((places - axis[0]) / step)
        cells.append(position.round().clip(0, len(axis) - 1).astype(int))
        inside &= np.abs(position - cells[-1]) <= 0.5 + fields.SAME_CELL
    return np.stack(cells, axis=1), inside


def observe(
    table: pd.DataFrame, scene: Scene, case: Case, obs_error: float
) -> tuple[Observations, np.ndarray]:
    """The observations of a checked table for one case, and each row's `Fate`.

    A value is moved from its station's height to its cell's, and those in one cell are averaged.
    """
    fates = np.full(len(table), Fate.AT_ANOTHER_TIME, np.int8)
    current = _are_current(table, scene, case)
    table = table[current]
    cells, inside = _cells(table, scene)
    values, at = table["value"].to_numpy(), tuple(cells.T)
    faults = {
        Fate.INCOMPLETE: ~np.isfinite(table[["lon", "lat", "value"]].to_numpy()).all(axis=1),
        Fate.IMPLAUSIBLE_VALUE: (values < PLAUSIBLE[0]) | (values > PLAUSIBLE[1]),
        Fate.OUTSIDE_THE_REGION: ~inside,
        Fate.ON_A_MISSING_CELL: case.conditioning.guess.isnan().cpu().numpy()[at],
    }
    fates[current] = np.select(list(faults.values()), list(faults), Fate.USED)
    used = fates[current] == Fate.USED

    elevation = table["elevation"].where(table["elevation"].between(-450, 9000)).to_numpy()
    climb = scene.heights_in(scene.maps)[at] - elevation
    values = values + np.nan_to_num(case.conditioning.lapse.cpu().numpy()[at] * climb / 1000)
    distinct, owner, count = np.unique(cells[used], axis=0, return_inverse=True, return_counts=True)
    means = np.bincount(owner.ravel(), values[used], len(count)) / count
    observations = Observations(
        torch.as_tensor(distinct, device=case.device),
        torch.as_tensor(means, dtype=torch.float32, device=case.device),
        torch.as_tensor(obs_error**2 / count, dtype=torch.float32, device=case.device),
    )
    return observations, fates
