"""Downscaling a projection's periods, one time after another."""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr

from finefield.core.case import relative
from finefield.core.observations import Observations
from finefield.core.problem import Problem
from finefield.data import times
from finefield.data.frame import framed
from finefield.data.inputs import Inputs
from finefield.data.results import FORMAT_VERSION, untrained
from finefield.data.scene import Scene
from finefield.downscaler import Downscaler
from finefield.errors import InputError
from finefield.methods import solve
from finefield.progress import Progress, no_progress
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period, steps_of
from finefield.projections.tally import FIELDS, Step, Tally
from finefield.settings import Settings

# The paper's four members. A projection has no error that a station could show, so it is exact.
# Noise that lasted from one time to the next would stay in every mean map.
DEFAULTS = Settings(members=4, coarse_error=0.0, persistence=0.0)
STEP_NAMES = {"hour": (1, 1), "day": (24, 24), "month": (28 * 24, 31 * 24), "year": (8640, 8784)}


def _step_name(coarse: xr.DataArray) -> str:
    seconds = coarse["period"].values.min() if "period" in coarse.coords else times.step_of(coarse)
    hours = (seconds or 0) / times.HOUR
    return next((name for name, (low, high) in STEP_NAMES.items() if low <= hours <= high), "step")


def _downscaled(downscaler: Downscaler, scene: Scene, settings: Settings, step: int) -> Step:
    case, coarse = scene.case(downscaler.model, settings, step), scene.coarse_at(step)
    none = torch.zeros(0, device=case.device)
    estimate = solve(Problem(case, Observations(none.long().view(0, 2), none, none)), settings)
    grid = scene.grid.cut(relative(scene.region, scene.surroundings))
    members = np.where(scene.inside, estimate.members.numpy(), np.nan)
    native, interpolated = grid.repeat(coarse), grid.interpolate(coarse, "bilinear")
    return Step(scene.inputs.dates[step], native.numpy(), interpolated.numpy(), members)


def _notes(downscaler: Downscaler, scene: Scene, settings: Settings) -> tuple[str, ...]:
    notes = untrained(scene, downscaler.model.config, settings)
    if settings.coarse_error != 0:
        notes.append("The coarse error is not 0, so nothing here is preserved by construction.")
    if scene.inputs.coarse_land is not None or scene.inputs.coarse_terrain is not None:
        notes.append("Means move on purpose where the coarse model's own coast or heights differ.")
    return tuple(notes)


def project(
    downscaler: Downscaler,
    inputs: Inputs,
    periods: Sequence[Period],
    settings: Settings = DEFAULTS,
    *,
    every: int = 1,
    progress: Progress = no_progress,
) -> Assessment:
    """Downscale every `every`th time of each period, the first of which is the reference."""
    if inputs.variable != downscaler.model.variable:
        raise InputError(f"The model is not one of {inputs.variable.name}. Choose another.")
    chosen = steps_of(periods, inputs.coarse, every)
    scene = Scene.of(inputs, region=settings.region, stride=downscaler.stride)
    area = scene.fine.areas(scene.region)
    tallies = {period: Tally(area, inputs.variable.plausible) for period in periods}
    jobs = [
        (tallies[p], int(step)) for p, steps in zip(periods, chosen, strict=True) for step in steps
    ]
    for done, (tally, step) in enumerate(jobs, start=1):
        tally.add(_downscaled(downscaler, scene, settings, step))
        progress(done / len(jobs))
    return Assessment(
        inputs.variable,
        settings,
        downscaler.fingerprint,
        _step_name(inputs.coarse),
        *scene.fine.lonlat(scene.region),
        area,
        tallies,
        _notes(downscaler, scene, settings),
    )


def mean_maps(assessment: Assessment, inputs: Inputs) -> xr.Dataset:
    """Each period's mean of each field, as a CF dataset on the terrain's own coordinates."""
    variable, periods = assessment.variable, assessment.periods
    scene = Scene.of(inputs, region=assessment.settings.region, stride=1)
    means = np.stack([tally.means for tally in assessment.tallies.values()], 1).astype(np.float32)
    maps = {
        f"{variable.name}_{field}": (
            ("period", *inputs.terrain.dims),
            values,
            {
                "standard_name": variable.standard_names[0],
                "long_name": f"{field} {variable.name} of an average {assessment.time_step}",
                "units": variable.units,
                "model": assessment.model,
                "settings": json.dumps(dataclasses.asdict(assessment.settings)),
            },
        )
        for field, values in zip(FIELDS, means, strict=True)
    }
    labels = {
        "period_name": np.array([period.name for period in periods], object),
        "first_year": np.array([period.first for period in periods], np.int32),
        "last_year": np.array([period.last for period in periods], np.int32),
    }
    coords = {k: ("period", v, {"long_name": k.replace("_", " ")}) for k, v in labels.items()}
    attributes = {"Conventions": "CF-1.10", "finefield_format": np.int32(FORMAT_VERSION)}
    return framed(xr.Dataset(maps, coords, attributes), scene)
