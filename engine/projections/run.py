"""Downscaling a projection's periods, one time after another."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import relative
from finefield.data import times
from finefield.data.domain import Domain, shape_of
from finefield.data.inputs import Inputs
from finefield.data.scene import EmptyError
from finefield.data.stored import FORMAT_VERSION
from finefield.progress import Progress, no_progress, part_of
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period, steps_of
from finefield.projections.tally import FIELDS, Step, Tally
from finefield.runs import identity
from finefield.runs.frame import framed
from finefield.runs.job import Job, LoadedModel
from finefield.runs.memory import fill_date
from finefield.runs.tiling.layout import TILE
from finefield.settings import Settings

# The paper's four members. A projection has no error that a station could show, so it is exact.
# Noise that lasted from one time to the next would stay in every mean map. The air's terms were
# learned from single days at thermometers, and would add a forecast's errors to a climate.
DEFAULTS = Settings(members=4, coarse_error=0.0, persistence=0.0, represents="analysis")
SAVE_EVERY = 10.0  # seconds
STEP_NAMES = {"hour": (1, 1), "day": (24, 24), "month": (28 * 24, 31 * 24), "year": (8640, 8784)}


def _step_name(coarse: xr.DataArray) -> str:
    seconds = coarse["period"].values.min() if "period" in coarse.coords else times.step_of(coarse)
    hours = (seconds or 0) / times.HOUR
    return next((name for name, (low, high) in STEP_NAMES.items() if low <= hours <= high), "step")


def _downscaled(job: Job, step: int, no_stations: pd.DataFrame, progress: Progress) -> Step:
    region = job.domain.region
    members = np.full((job.shapes["ensemble"][0], *shape_of(region)), np.nan, np.float32)
    fill_date(job, step, no_stations, {"ensemble": members}, progress)
    native, interpolated = np.full((2, *shape_of(region)), np.nan, np.float32)
    for tile in job.tiles:
        with contextlib.suppress(EmptyError):
            scene, part = job.scene_of(tile), relative(tile.core, region)
            grid = scene.grid.cut(relative(tile.core, scene.surroundings))
            coarse = scene.coarse_at(step)
            native[part] = grid.repeat(coarse).numpy()
            interpolated[part] = grid.interpolate(coarse, "bilinear").numpy()
    return Step(job.inputs.dates[step], native, interpolated, members)


def _notes(job: Job) -> tuple[str, ...]:
    notes = job.notes
    if job.settings.coarse_error != 0:
        notes.append("The coarse error is not 0, so nothing here is preserved by construction.")
    if job.inputs.coarse_land is not None or job.inputs.coarse_terrain is not None:
        notes.append("Means move on purpose where the coarse model's own coast or heights differ.")
    return tuple(notes)


def project(
    downscaler: LoadedModel,
    inputs: Inputs,
    periods: Sequence[Period],
    settings: Settings = DEFAULTS,
    *,
    every: int = 1,
    tile: int = TILE,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> Assessment:
    """Downscale every `every`th time of each period, the first of which is the reference.

    Sums are saved in the folder `work`, from which the same call resumes. Other inputs need
    another folder, as their values are not compared.
    """
    job, chosen = Job(downscaler, inputs, settings, tile), steps_of(periods, inputs.coarse, every)
    area, no_stations = inputs.grid.areas(job.domain.region), job.table(None)
    tallies = {period: Tally(area, inputs.variable.plausible) for period in periods}
    share, saved_at = 1 / sum(map(len, chosen)), time.monotonic()
    for tally, steps in zip(tallies.values(), chosen, strict=True):
        name = identity.digest(job.identity, [inputs.dates[step] for step in steps])
        file = work and work / f"{name}.npz"
        if file and file.exists():
            tally.load(file)
        for step in steps[tally.steps :].tolist():
            done = share * sum(each.steps for each in tallies.values())
            tally.add(_downscaled(job, step, no_stations, part_of(progress, done, share)))
            if file and (tally.steps == len(steps) or time.monotonic() - saved_at > SAVE_EVERY):
                tally.save(file)
                saved_at = time.monotonic()
    progress(1.0)
    return Assessment(
        inputs.variable,
        settings,
        downscaler.fingerprint,
        _step_name(inputs.coarse),
        *inputs.grid.lonlat(job.domain.region),
        area,
        tallies,
        _notes(job),
    )


def mean_maps(assessment: Assessment, inputs: Inputs) -> xr.Dataset:
    """Each period's mean of each field, as a CF dataset on the terrain's own coordinates."""
    variable, periods = assessment.variable, assessment.periods
    domain = Domain.of(inputs, region=assessment.settings.region, stride=1)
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
                "read_as": json.dumps(inputs.read_as),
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
    return framed(xr.Dataset(maps, coords, attributes), domain)
