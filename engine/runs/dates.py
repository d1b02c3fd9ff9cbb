"""One date of a job as tasks, which run the same in this process and on a cluster."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from finefield.core.observations import Window
from finefield.data.readings import Readings
from finefield.errors import InputError
from finefield.progress import Progress, no_progress
from finefield.runs.job import Job
from finefield.runs.points import PointValues, point_values
from finefield.runs.result import FLAGS, Maps, Record, maps_of, numbers_of
from finefield.runs.tiling.layout import Tile
from finefield.runs.tiling.passes import Passes
from finefield.runs.tiling.scratch import Scratch

Work = Callable[..., Any]  # takes the job, a `Progress`, and its own arguments
# Runs a task on each tuple of arguments. Together they are this share of a date's work.
Workers = Callable[[Work, Sequence[tuple[Any, ...]], float], list[Any]]
Pass = Callable[..., Any]  # a method of `Passes`
Write = Callable[[Job, Window, Maps], None]  # stores the date's maps of a window of the output grid
SURVEY_SHARE, DRAW_SHARE = 0.25, 0.5


def _one_piece(job: Job, progress: Progress, step: int, rows: pd.DataFrame, write: Write) -> Record:
    problem, region = job.problem(job.case(step), rows), job.domain.region
    estimate = job.solve(problem, progress)
    write(job, region, maps_of(job, problem.case, estimate, region))
    return Record.of(problem, estimate, job.leave_one_out(problem.stations, step))


def _pass(job: Job, _: Progress, which: Pass, step: int, scratch: Scratch, *arguments: Any) -> Any:
    return which(Passes(job, step, scratch), *arguments)


def _chunk(
    job: Job, progress: Progress, step: int, scratch: Scratch, tiles: list[Tile], write: Write
) -> list[tuple[dict[str, float], list[PointValues]]]:
    """Tiles that share a chunk are written by one task, or each would undo the other's work."""
    passes = Passes(job, step, scratch)
    if (name := f"written-{tiles[0].number}") not in scratch:
        found = []
        for tile in tiles:
            if case := passes.case(tile):
                report = progress if len(tiles) == 1 else no_progress
                problem, estimate = passes.finish(tile, case, report)
                write(job, tile.core, maps_of(job, case, estimate, tile.core))
                found.append((numbers_of(estimate), point_values(problem, estimate)))
        scratch[name] = found
    for tile in tiles:
        passes.release(tile)
    return scratch[name]


def run_date(
    job: Job, step: int, rows: pd.DataFrame, write: Write, scratch: Scratch, workers: Workers
) -> Record:
    """`rows` are the date's own, from `Job.table`."""
    if len(job.tiles) == 1:
        return workers(_one_piece, [(step, rows, write)], 1.0)[0]

    def each(which: Pass, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        return workers(_pass, [(which, step, scratch, *own) for own in arguments], share)

    readings, left = Readings.of(rows, job.domain, step, job.settings.obs_error), 1.0
    fates, weights, scores = readings.fates, np.full(len(rows), np.nan, np.float32), {}
    if len(readings.values):
        places = readings.cells, readings.elevations
        each(Passes.survey, [(tile, *places) for tile in job.tiles], SURVEY_SHARE)
        ((fates, weights, scores),) = each(Passes.fit, [(readings,)], 0)
        left -= SURVEY_SHARE
        if Passes(job, step, scratch).updates_members:
            each(Passes.draw, [(tile,) for tile in job.tiles], DRAW_SHARE)
            left -= DRAW_SHARE
        each(Passes.weigh, [()], 0)
    chunks: dict[tuple[int, int], list[Tile]] = {}
    for tile in job.tiles:
        chunks.setdefault(tile.chunk, []).append(tile)
    written = workers(_chunk, [(step, scratch, tiles, write) for tiles in chunks.values()], left)
    if not (tiles := [one for chunk in written for one in chunk]):
        date = job.inputs.dates[step]
        needs = "both terrain and a coarse value" if job.inputs.has_coarse else "terrain"
        raise InputError(
            f"The region is empty: no cell has {needs}"
            f"{' on ' + date if date else ''}. Move the region, or leave that time out."
        )
    numbers = max((own for own, _ in tiles), key=itemgetter(*FLAGS))
    return Record(numbers, fates, weights, scores, [part for _, own in tiles for part in own])
