"""Downscaling a projection's periods, one time after another."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import relative
from finefield.data import times
from finefield.data.domain import Domain, shape_of
from finefield.data.inputs import ADJUSTED, Inputs
from finefield.data.scene import EmptyError
from finefield.data.stored import FORMAT_VERSION
from finefield.errors import InputError
from finefield.progress import Progress, no_progress, part_of
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period, steps_of
from finefield.projections.tally import FIELDS, Step, Tally
from finefield.runs import identity
from finefield.runs.frame import framed
from finefield.runs.job import Job, LoadedModel
from finefield.runs.memory import fill_date
from finefield.runs.pooling import of_member
from finefield.runs.tiling.layout import TILE
from finefield.settings import Settings

# The paper's four members. A projection has no error that a station could show, so it is exact.
# Noise that lasted from one time to the next would stay in every mean map. The air's terms were
# learned from single days at thermometers, and would add a forecast's errors to a climate.
DEFAULTS = Settings(members=4, coarse_error=0.0, persistence=0.0, represents="analysis")
SAVE_EVERY = 10.0  # seconds
STEP_NAMES = {"hour": (1, 1), "day": (24, 24), "month": (28 * 24, 31 * 24), "year": (8640, 8784)}


def step_name(coarse: xr.DataArray) -> str:
    seconds = coarse["period"].values.min() if "period" in coarse.coords else times.step_of(coarse)
    hours = (seconds or 0) / times.HOUR
    return next((name for name, (low, high) in STEP_NAMES.items() if low <= hours <= high), "step")


def _downscaled(job: Job, step: int, no_stations: pd.DataFrame, progress: Progress) -> Step:
    region = job.domain.region
    members = np.full((job.shapes["ensemble"][0], *shape_of(region)), np.nan, np.float32)
    native, interpolated, mean = np.full((3, *shape_of(region)), np.nan, np.float32)
    fill_date(job, step, no_stations, {"ensemble": members, "posterior_mean": mean}, progress)
    for tile in job.tiles:
        with contextlib.suppress(EmptyError):
            scene, part = job.scene_of(tile), relative(tile.core, region)
            grid = scene.grid.cut(scene.held.part(tile.core))
            coarse = scene.coarse_at(step)
            native[part] = grid.repeat(coarse).cpu().numpy()
            interpolated[part] = grid.interpolate(coarse, "bilinear").cpu().numpy()
    return Step(job.inputs.dates[step], native, interpolated, members, mean)


def _notes(job: Job) -> tuple[str, ...]:
    notes = [job.inputs.coarse.attrs["note"]] if "note" in job.inputs.coarse.attrs else []
    if ADJUSTED not in job.inputs.coarse.attrs:
        notes.append("The model's bias has not been adjusted, and passes straight through.")
    notes += job.notes
    if job.settings.coarse_error != 0:
        notes.append("The coarse error is not 0, so nothing here is preserved by construction.")
    if job.inputs.coarse_land is not None or job.inputs.coarse_terrain is not None:
        notes.append("Means move on purpose where the coarse model's own coast or heights differ.")
    return tuple(notes)


def _tallies(
    job: Job, periods: Sequence[Period], every: int, work: Path | None, progress: Progress
) -> dict[Period, Tally]:
    inputs, chosen = job.inputs, steps_of(periods, job.inputs.coarse, every)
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
    return tallies


def check_members(members: Sequence[Inputs], periods: Sequence[Period], every: int) -> None:
    """Refuse what cannot be compared, before any of it has taken its hours."""
    for inputs in members:
        steps_of(periods, inputs.coarse, every)
    kinds = {(step_name(one.coarse), times.statistic_of(one.coarse)) for one in members}
    if len(kinds) > 1:
        found = " and ".join(f"each {step}'s {statistic}" for step, statistic in sorted(kinds))
        raise InputError(f"The coarse members hold {found}. Give them all the same.")


def project(
    downscaler: LoadedModel,
    inputs: Inputs | Mapping[str, Inputs],
    periods: Sequence[Period],
    settings: Settings = DEFAULTS,
    *,
    every: int = 1,
    tile: int = TILE,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> Assessment:
    """Downscale every `every`th time of each period, the first of which is the reference.

    `inputs` may be those of each member of a coarse ensemble, by name and on one terrain. Their
    times are pooled. Sums are saved in the folder `work`, from which the same call resumes. Other
    inputs need another folder, as their values are not compared.
    """
    members = {"": inputs} if isinstance(inputs, Inputs) else inputs
    check_members(list(members.values()), periods, every)
    pooled: dict[Period, Tally] = {}
    means, notes = {}, list[str]()
    for number, (label, own) in enumerate(members.items()):
        job = Job(downscaler, own, of_member(settings, number), tile)
        report = part_of(progress, number / len(members), 1 / len(members))
        tallies = _tallies(job, periods, every, work, report)
        if len(members) > 1:
            means[label] = np.stack([tally.means[-1] for tally in tallies.values()])
        for period, tally in pooled.items():
            tally.absorb(tallies[period])
        pooled = pooled or tallies
        notes += _notes(job)
    progress(1.0)
    is_linear, method = job.model.config.space.is_linear, job.method
    return Assessment(
        own.variable,
        settings,
        downscaler.fingerprint,
        step_name(own.coarse),
        *own.grid.lonlat(job.domain.region),
        pooled[periods[0]].area,
        pooled,
        tuple(dict.fromkeys(notes)),
        is_exact=not method.is_ensemble or (is_linear and method.mean_only is not None),
        member_means=means,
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
    if assessment.member_means:
        _, _, attrs = maps[f"{variable.name}_downscaled"]
        each = np.array(list(assessment.member_means.values()), np.float32)
        dims = "coarse_member", "period", *inputs.terrain.dims
        maps[f"{variable.name}_downscaled_members"] = dims, each, attrs
    labels = {
        "period_name": np.array([period.name for period in periods], object),
        "first_year": np.array([period.first for period in periods], np.int32),
        "last_year": np.array([period.last for period in periods], np.int32),
    }
    coords = {k: ("period", v, {"long_name": k.replace("_", " ")}) for k, v in labels.items()}
    if assessment.member_means:
        names = np.array(list(assessment.member_means), object)
        coords["coarse_member_name"] = "coarse_member", names, {"long_name": "coarse member"}
    attributes = {"Conventions": "CF-1.10", "finefield_format": np.int32(FORMAT_VERSION)}
    return framed(xr.Dataset(maps, coords, attributes), domain)
