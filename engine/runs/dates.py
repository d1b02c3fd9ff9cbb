"""One date of a job as tasks, which run the same in this process and on a cluster."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from finefield.core.observations import Window
from finefield.data.station_report import Fate
from finefield.errors import InputError
from finefield.methods import solve, validation
from finefield.progress import Progress, no_progress
from finefield.runs.job import Job
from finefield.runs.result import Maps, Record, maps_of, numbers_of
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
    estimate = solve(problem, job.settings, progress)
    write(job, region, maps_of(job, problem.case, estimate, region))
    scores = validation.scores(problem).to_dict("index") if job.scores else {}
    return Record(numbers_of(estimate), problem.fates, scores)


def _pass(job: Job, _: Progress, which: Pass, step: int, scratch: Scratch, *arguments: Any) -> Any:
    return which(Passes(job, step, scratch), *arguments)


def _chunk(
    job: Job, progress: Progress, step: int, scratch: Scratch, tiles: list[Tile], write: Write
) -> list[dict[str, float]]:
    """Tiles that share a chunk are written by one task, or each would undo the other's work."""
    passes = Passes(job, step, scratch)
    if (name := f"written-{tiles[0].number}") not in scratch:
        numbers = []
        for tile in tiles:
            if case := passes.case(tile):
                estimate = passes.finish(tile, case, progress if len(tiles) == 1 else no_progress)
                write(job, tile.core, maps_of(job, case, estimate, tile.core))
                numbers.append(numbers_of(estimate))
        scratch[name] = numbers
    for tile in tiles:
        passes.release(tile)
    return scratch[name]


def _on_places(job: Job, rows: pd.DataFrame) -> tuple[pd.DataFrame, torch.Tensor]:
    """The rows, with `column` as an index into the distinct cells that have readings; and those."""
    usable = rows["fate"].to_numpy() == Fate.USED
    cells = rows[["row", "column"]].to_numpy()[usable] + [axis.start for axis in job.domain.maps]
    places, index = np.unique(cells, axis=0, return_inverse=True)
    column = np.zeros(len(rows), int)
    column[usable] = index.ravel()
    return rows.assign(row=0, column=column), torch.from_numpy(places)


def run_date(
    job: Job, step: int, rows: pd.DataFrame, write: Write, scratch: Scratch, workers: Workers
) -> Record:
    """`rows` are the date's own, from `Job.table`."""
    if len(job.tiles) == 1:
        return workers(_one_piece, [(step, rows, write)], 1.0)[0]

    def each(which: Pass, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        return workers(_pass, [(which, step, scratch, *own) for own in arguments], share)

    fates, scores, left = rows["fate"].to_numpy(), {}, 1.0
    rows, places = _on_places(job, rows)
    if len(places):
        each(Passes.survey, [(tile, places[tile.owns(places)]) for tile in job.tiles], SURVEY_SHARE)
        ((fates, scores),) = each(Passes.fit, [(rows, places)], 0)
        left -= SURVEY_SHARE
        if Passes(job, step, scratch).updates_members:
            each(Passes.draw, [(tile,) for tile in job.tiles], DRAW_SHARE)
            left -= DRAW_SHARE
        each(Passes.weigh, [()], 0)
    chunks: dict[tuple[int, int], list[Tile]] = {}
    for tile in job.tiles:
        chunks.setdefault(tile.chunk, []).append(tile)
    written = workers(_chunk, [(step, scratch, tiles, write) for tiles in chunks.values()], left)
    if not (numbers := [one for chunk in written for one in chunk]):
        date = job.inputs.dates[step]
        raise InputError(
            f"The region is empty: no cell has both terrain and a coarse value"
            f"{' on ' + date if date else ''}. Move the region, or leave that time out."
        )
    return Record(max(numbers, key=lambda tile: tile["diverged"]), fates, scores)
