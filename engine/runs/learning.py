"""A pass over a job's dates that records the prior's errors at the stations. It draws no member."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from finefield.core.record import YEAR, ErrorRecord
from finefield.data import record_file
from finefield.data.readings import Readings
from finefield.data.scene import EmptyError
from finefield.data.station_report import Fate, describe_fates
from finefield.errors import InputError, Option
from finefield.progress import Progress, no_progress, part_of
from finefield.runs.job import Job
from finefield.runs.tiling.scratch import Scratch

MONTHS, PARTS_OF_DAY = 12, 8  # the prior's maps are averaged within these
MOST_ERRORS = 100_000_000  # times x stations, 400 MB
LEARNING_SHARE = 0.25  # of a run's work


def _survey(job: Job, step: int, rows: pd.DataFrame) -> Tensor:
    """(4 + map, reading): its station, height in km and error, the maps, and its own error."""
    readings, parts = Readings.of(rows, job.domain, step, job.settings.obs_error), []
    stations = torch.zeros(len(readings.values))
    stations[readings.of_row.copy()] = torch.tensor(rows["station"].to_numpy(np.float32))
    for tile in job.tiles:
        if not tile.owns(readings.cells).any():
            continue
        try:
            case = job.case(step, tile)
        except EmptyError:
            continue
        sites = case.sites(readings.cells, readings.elevations, tile.owned)
        number = sites.number.cpu()
        stated = readings.errors[number]
        errors = readings.values[number] - sites.mean.cpu()
        own = stated.where(stated.isfinite(), sites.noise.cpu())
        maps = sites.amplitudes.cpu()
        parts.append(torch.vstack([stations[number], sites.height.cpu(), errors, maps, own]))
    return torch.cat(parts, 1) if parts else torch.zeros(0, 0)


def learn(
    job: Job, table: pd.DataFrame, progress: Progress = no_progress, kept: Scratch | None = None
) -> xr.Dataset:
    """`table` is the job's. With `kept`, each date waits there for a rerun."""
    job = replace(job, record=None, settings=replace(job.settings, learn=False))
    context = record_file.context_of(job.domain, job.settings, job.loaded.fingerprint)
    days, used = record_file.days_of(job.domain, job.settings), table[table["fate"] == Fate.USED]
    used = used.assign(station=used["station"].factorize()[0])
    places = used.drop_duplicates("station").reindex(columns=record_file.PLACE)
    steps = used.groupby("step").indices
    if (size := len(steps) * len(places)) > MOST_ERRORS:
        raise InputError(
            f"Times by stations make {size:,} values, and a record's limit is {MOST_ERRORS:,}. "
            "Choose a shorter period with ",
            Option("dates"),
            ".",
        )
    days = days[list(steps)]
    parts = (days / YEAR % 1 * MONTHS).astype(int) * PARTS_OF_DAY + (days % 1 * PARTS_OF_DAY) // 1
    period = np.unique(parts, return_inverse=True)[1]
    errors = np.full((len(steps), len(places)), np.nan, np.float32)
    heights, sums = np.zeros(len(places)), np.zeros(0, np.float32)
    for time, (step, rows) in enumerate(steps.items()):
        progress(time / len(steps))
        if kept and str(step) in kept:
            found = kept[str(step)]
        else:
            found = _survey(job, int(step), used.iloc[rows])
            if kept:
                kept[str(step)] = found
        if found.numel():
            values = found.numpy()
            stations, maps = values[0].astype(int), values[3:]
            heights[stations], errors[time, stations] = values[1:3]
            if not sums.size:
                sums = np.zeros((period.max() + 1, len(maps), len(places)), np.float32)
            sums[period[time]][:, stations] += maps
    if not sums.size:
        fates = describe_fates(
            table["fate"].replace(Fate.USED, Fate.ON_A_MISSING_CELL).to_numpy(int)
        )
        raise InputError(f"There is nothing to learn from. {fates} Check ", Option("stations"), ".")
    counts = pd.DataFrame(np.isfinite(errors)).groupby(period).sum().to_numpy(np.float32)
    places = places.assign(elevation=(1000 * heights).round(1))
    amplitudes = sums / counts.clip(1)[:, None]
    record = ErrorRecord(places, days, errors, period, amplitudes, job.inputs.has_coarse)
    return record_file.as_dataset(record.of_stations(counts.any(0)), job.domain, context)


def with_record(
    job: Job, table: pd.DataFrame, progress: Progress, kept: Scratch | None = None
) -> tuple[Job, Progress]:
    """With the record of its own stations, if its settings ask for that, and the progress left."""
    if not job.settings.learn:
        return job, progress
    if job.record is not None:
        raise InputError("Give ", Option("learn"), " or ", Option("record"), ", not both.")
    record = learn(job, table, part_of(progress, 0, LEARNING_SHARE), kept)
    return replace(job, record=record), part_of(progress, LEARNING_SHARE, 1 - LEARNING_SHARE)
