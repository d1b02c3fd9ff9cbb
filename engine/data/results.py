"""Estimates as a CF dataset on the user's own coordinates."""

import dataclasses
import json
import math
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import xarray as xr

from finefield.core.config import ModelConfig
from finefield.data import times
from finefield.data.domain import Domain
from finefield.data.frame import framed
from finefield.data.scene import Scene
from finefield.data.station_report import Fate, describe_fates, describe_unused, unused_stations
from finefield.data.stored import FORMAT_VERSION
from finefield.methods import Estimate
from finefield.settings import Settings

if TYPE_CHECKING:
    from finefield.downscaler import Downscaler

TOLERATED = 1.25  # how far outside a trained range, as a ratio, passes without a note
DIVERGED = (
    "sda diverged: the pull toward the stations overshot at each step and grew into spots and "
    "stripes. These are artefacts, not weather. Lower λ, or use kalman-sda, which cannot "
    "overshoot."
)


class Facts(NamedTuple):
    """What an estimate has besides its maps."""

    guidance: float | None
    coarse_error: float | None
    diverged: bool


def untrained(scene: Domain, config: ModelConfig, settings: Settings) -> list[str]:
    """A sentence for each way in which a job is unlike the model's training."""
    coarse, hours = scene.coarse, []
    if "period" in coarse.coords:
        hours = [float(np.median(coarse["period"].values)) / times.HOUR]
    side = math.sqrt(math.prod(scene.fine.cell_km(scene.region)))
    checks = [
        ("The coarse cells are {} fine cells", scene.factor, config.factors),
        ("The cells are {} km wide", [side], config.cell_km),
        ("The time step is {} h", hours, config.step_hours),
    ]
    notes = []
    for sentence, values, trained in checks:
        if trained and not all(
            trained[0] / TOLERATED <= v <= trained[1] * TOLERATED for v in values
        ):
            found = sentence.format(" x ".join(f"{v:.{4 if v > 999 else 3}g}" for v in values))
            span = " to ".join(f"{end:.3g}" for end in dict.fromkeys(trained))
            notes.append(f"{found}; the model was trained on {span}.")
    is_daily = config.step_hours is not None and config.step_hours[0] >= 24
    if is_daily and scene.statistic(settings) == "point":
        notes.append(
            "The coarse values are taken as those of a moment; the model was trained on whole "
            "days. See the settings daily and statistic."
        )
    return notes


def _station_variables(fates: np.ndarray, unused: pd.DataFrame | None) -> dict[str, Any]:
    flags = {
        "long_name": "what became of each row of the table of stations",
        "flag_values": np.array(list(Fate), np.int8),
        "flag_meanings": " ".join(fate.name.lower() for fate in Fate),
    }
    variables: dict[str, Any] = {"observation_fate": ("observation", fates, flags)}
    if unused is not None and len(unused):
        for name, column, kind, meaning in (
            ("unused_station", "name", object, "station with rows that were set aside"),
            ("unused_reason", "reason", object, "why they were set aside"),
            ("unused_rows", "rows", np.int32, "how many they are"),
        ):
            variables[name] = "unused", unused[column].to_numpy(kind), {"long_name": meaning}
    return variables


def _with_times(result: xr.Dataset, coarse: xr.DataArray, statistic: str) -> xr.Dataset:
    if "time" in coarse.coords:
        attrs = {"standard_name": "time", "axis": "T"} if times.is_dated(coarse) else {}
        result = result.assign_coords(time=("time", np.atleast_1d(coarse["time"].values), attrs))
    if times.is_dated(coarse):
        result["time"].encoding = {"units": times.EPOCH, "dtype": "float64", "_FillValue": None}
        if statistic != "point" and "period" in coarse.coords:
            bounds = times.to_stamps(np.stack(times.spans_of(coarse), axis=1), coarse)
            result["time_bounds"] = ("time", "bounds"), bounds
            result["time_bounds"].encoding = dict(result["time"].encoding)
            result["time"].attrs["bounds"] = "time_bounds"
    return result if "time" in coarse.dims else result.isel(time=0)


def to_dataset(
    estimates: Sequence[Estimate],
    fates: np.ndarray,
    scene: Scene,
    settings: Settings,
    downscaler: "Downscaler",
    table: pd.DataFrame | None = None,
) -> xr.Dataset:
    """One estimate for each of the scene's times. `table` is the checked one that has `fates`."""

    def stacked(name: str, dim: int = 0) -> np.ndarray:
        values = torch.stack([getattr(estimate, name) for estimate in estimates], dim).numpy()
        values[..., ~scene.inside] = np.nan
        return values

    maps = stacked("members", 1), stacked("mean"), stacked("spread")
    return describe(maps, estimates, fates, scene, settings, downscaler, table)


def describe(
    arrays: Sequence[Any],
    estimates: Sequence[Estimate | Facts],
    fates: np.ndarray,
    scene: Domain,
    settings: Settings,
    downscaler: "Downscaler",
    table: pd.DataFrame | None,
) -> xr.Dataset:
    """`arrays` are the members, the mean and the spread: ([member], time, y, x), maybe lazy."""
    inputs, variable, statistic = scene.inputs, scene.inputs.variable, scene.statistic(settings)
    value = {"standard_name": variable.standard_names[0], "units": variable.units}
    difference = {"units": variable.difference_units}
    error = {"comment": f"in {variable.coarse_error_units}"}  # UDUNITS has no square roots
    if statistic != "point" and "time" in scene.coarse.coords:
        value["cell_methods"] = f"time: {statistic}"
    maps = ("time", *scene.terrain.dims)

    def per_time(name: str, kind: type, **attrs: str) -> tuple[str, np.ndarray, dict[str, str]]:
        return "time", np.array([getattr(e, name) for e in estimates], kind), attrs

    ensemble, mean, spread = arrays
    variables = {
        "ensemble": (("member", *maps), ensemble, value | {"long_name": "members"}),
        "posterior_mean": (maps, mean, value | {"long_name": "posterior mean"}),
        "spread": (maps, spread, difference | {"long_name": "members' deviation"}),
        "diverged": per_time("diverged", np.int8, long_name="1 if the sampler diverged"),
        "guidance": per_time("guidance", float, long_name="guidance strength used", units="1"),
        "coarse_error": per_time("coarse_error", float, long_name="coarse error", **error),
    }
    notes = [scene.coarse.attrs["note"]] if "note" in scene.coarse.attrs else []
    if len(fates):
        unused = None if table is None else unused_stations(table, fates)
        variables |= _station_variables(fates, unused)
        notes += [describe_fates(fates), *([] if unused is None else describe_unused(unused))]
    if any(estimate.diverged for estimate in estimates):
        notes.append(DIVERGED)
    notes += untrained(scene, downscaler.model.config, settings)
    chosen = dataclasses.asdict(settings) | dataclasses.asdict(inputs.preparation)
    members = {"standard_name": "realization", "units": "1"}
    result = xr.Dataset(
        variables,
        {"member": ("member", np.arange(len(ensemble), dtype=np.int32), members)},
        {
            "Conventions": "CF-1.10",
            "title": f"Downscaled {variable.name}",
            "history": f"Made by Finefield {metadata.version('finefield')}",
            "finefield_format": np.int32(FORMAT_VERSION),
            "model": downscaler.fingerprint,
            "model_name": downscaler.name,
            "settings": json.dumps(chosen, default=lambda number: number.item()),
            "inputs": json.dumps(inputs.sources),
            "notes": "\n".join(notes),
        },
    )
    return framed(_with_times(result, scene.coarse, statistic), scene)
