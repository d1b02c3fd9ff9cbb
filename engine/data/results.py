"""Estimates as a CF dataset on the user's own coordinates."""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr

from finefield.data import fields
from finefield.data.scene import Scene
from finefield.data.stations import Fate, describe_fates
from finefield.methods import Estimate
from finefield.settings import Settings

FORMAT_VERSION = 1
TRAINED_FACTORS = (4, 32)
DIVERGED = (
    "sda diverged: the pull toward the stations overshot at each step and grew into spots and "
    "stripes. These are artefacts, not temperatures. Lower λ, or use kalman-sda, which cannot "
    "overshoot."
)


def _like_terrain(result: xr.Dataset, terrain: xr.DataArray) -> xr.Dataset:
    """Give the canonical axes back the terrain's names, order and values."""
    for axis in ("lat", "lon"):
        name = fields.find_axis(terrain, axis, "The terrain")
        theirs, ours = terrain[name].values.astype(float), result[axis].values
        if axis == "lon":
            theirs = theirs - 360 * np.floor((theirs - ours[0] + 1e-9) / 360)
        place = result.indexes[axis].get_indexer(theirs, method="nearest", tolerance=1e-8)
        coordinate = terrain[name].variable[place >= 0].copy()
        coordinate.attrs = {"units": f"degrees_{'north' if axis == 'lat' else 'east'}"} | {
            key: value for key, value in coordinate.attrs.items() if key != "bounds"
        }
        if not np.array_equal(place[place >= 0], np.arange(len(ours))):
            result = result.isel({axis: place[place >= 0]})
        result = result.rename({axis: name}).assign_coords({name: coordinate})
    return result


def _notes(estimates: Sequence[Estimate], scene: Scene, fates: np.ndarray) -> str:
    notes = [describe_fates(fates)] if len(fates) else []
    if any(estimate.diverged for estimate in estimates):
        notes.append(DIVERGED)
    low, high = TRAINED_FACTORS
    if not all(low <= round(factor) <= high for factor in scene.grid.factor):
        notes.append(
            "The coarse cells are {:.3g} x {:.3g} fine cells; ".format(*scene.grid.factor)
            + f"the model was trained on {low} to {high}."
        )
    return "\n".join(notes)


def to_dataset(
    estimates: Sequence[Estimate],
    fates: np.ndarray,
    scene: Scene,
    terrain: xr.DataArray,
    settings: Settings,
    model: str,
) -> xr.Dataset:
    """One estimate for each of the scene's times. `terrain` is as the user gave it."""
    celsius = {"standard_name": "air_temperature", "units": "degC"}
    if (statistic := settings.statistic or fields.statistic_of(scene.coarse)) != "point":
        celsius["cell_methods"] = f"time: {statistic}"
    maps = ("time", "lat", "lon")

    def stacked(name: str, dim: int = 0) -> np.ndarray:
        return torch.stack([getattr(estimate, name) for estimate in estimates], dim).numpy()

    def per_time(name: str, kind: type, **attrs: str) -> tuple[str, np.ndarray, dict[str, str]]:
        return "time", np.array([getattr(e, name) for e in estimates], kind), attrs

    grid = scene.terrain[scene.region]
    ensemble = stacked("members", 1)
    result = xr.Dataset(
        {
            "ensemble": (("member", *maps), ensemble, celsius),
            "posterior_mean": (maps, stacked("mean"), celsius | {"long_name": "posterior mean"}),
            "spread": (maps, stacked("spread"), {"long_name": "members' deviation", "units": "K"}),
            "diverged": per_time("diverged", np.int8, long_name="1 if the sampler diverged"),
            "guidance": per_time("guidance", float, long_name="guidance strength used", units="1"),
            "coarse_error": per_time("coarse_error", float, long_name="coarse error", units="K"),
        },
        {"member": np.arange(len(ensemble)), "lat": grid["lat"].values, "lon": grid["lon"].values},
        {
            "Conventions": "CF-1.10",
            "finefield_format": FORMAT_VERSION,
            "model": model,
            "settings": json.dumps(dataclasses.asdict(settings), default=lambda n: n.item()),
            "notes": _notes(estimates, scene, fates),
        },
    )
    if len(fates):
        meanings = " ".join(fate.name.lower() for fate in Fate)
        flags = {"flag_values": np.array(list(Fate), np.int8), "flag_meanings": meanings}
        result["observation_fate"] = "observation", fates, flags
    if "time" not in scene.coarse.dims:
        result = result.isel(time=0)
    if "time" in scene.coarse.coords:
        result = result.assign_coords(time=(scene.coarse["time"].dims, scene.coarse["time"].values))
    return _like_terrain(result, terrain)
