"""One date of a job as tasks, which run the same in this process and on a cluster."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch

from finefield.core.observations import Window
from finefield.core.problem import Problem
from finefield.data.results import Facts
from finefield.data.station_report import Fate
from finefield.data.stations import observe
from finefield.errors import InputError
from finefield.methods import Estimate, solve
from finefield.progress import Progress, no_progress
from finefield.runs.job import Job
from finefield.runs.tiling.layout import Tile
from finefield.runs.tiling.passes import Passes, scores_of
from finefield.runs.tiling.scratch import Scratch

Work = Callable[..., Any]  # takes the job, a `Progress`, and its own arguments
# Runs a task on each tuple of arguments. Together they are this share of a date's work.
Workers = Callable[[Work, Sequence[tuple[Any, ...]], float], list[Any]]
Pass = Callable[..., Any]  # a method of `Passes`
SURVEY_SHARE, DRAW_SHARE = 0.25, 0.5


class Sink(Protocol):
    def put(self, job: Job, step: int, window: Window, maps: Sequence[np.ndarray]) -> None:
        """The members, the mean and the spread, on a window of the output grid."""


class Record(NamedTuple):
    """All that a date leaves besides its maps."""

    facts: Facts
    fates: np.ndarray  # of its rows of the table
    scores: dict[str, dict[str, float]]


def _put(job: Job, sink: Sink, step: int, window: Window, estimate: Estimate) -> Facts:
    inside = job.domain.within(window)
    maps = estimate.members, estimate.mean, estimate.spread
    sink.put(job, step, window, [np.where(inside, values.numpy(), np.nan) for values in maps])
    numbers = estimate.guidance, estimate.coarse_error
    guidance, error = (None if number is None else float(number) for number in numbers)
    return Facts(guidance, error, estimate.diverged)


def _one_piece(job: Job, progress: Progress, step: int, rows: pd.DataFrame, sink: Sink) -> Record:
    scene, settings = job.scene, job.settings
    case = scene.case(job.model, settings, step)
    seen, fates = observe(rows, scene, case, settings.obs_error, check=settings.check_stations)
    problem = Problem(case, seen)
    facts = _put(job, sink, step, scene.region, solve(problem, settings, progress))
    return Record(facts, fates, scores_of(problem) if job.scores else {})


def _pass(job: Job, _: Progress, which: Pass, step: int, scratch: Scratch, *arguments: Any) -> Any:
    return which(Passes(job, step, scratch), *arguments)


def _chunk(
    job: Job, progress: Progress, step: int, scratch: Scratch, tiles: list[Tile], sink: Sink
) -> list[Facts]:
    """Tiles that share a chunk are written by one task, or each would undo the other's work."""
    passes = Passes(job, step, scratch)
    if (name := f"written-{tiles[0].number}") not in scratch:
        scratch[name] = [
            tuple(_put(job, sink, step, tile.core, estimate))
            for tile in tiles
            if (estimate := passes.finish(tile, progress if len(tiles) == 1 else no_progress))
        ]
    for tile in tiles:
        passes.release(tile)
    return [Facts(*facts) for facts in scratch[name]]


def _on_places(job: Job, rows: pd.DataFrame) -> tuple[pd.DataFrame, torch.Tensor]:
    """The distinct cells that have readings, and the rows with their index among them."""
    sound = rows["fate"].to_numpy() == Fate.USED
    cells = rows[["row", "column"]].to_numpy()[sound] + [axis.start for axis in job.domain.maps]
    places, index = np.unique(cells, axis=0, return_inverse=True)
    column = np.zeros(len(rows), int)
    column[sound] = index.ravel()
    return rows.assign(row=0, column=column), torch.from_numpy(places)


def run_date(
    job: Job, step: int, rows: pd.DataFrame, sink: Sink, scratch: Scratch, workers: Workers
) -> Record:
    """`rows` are the date's own, of a checked table."""
    if len(job.tiles) == 1:
        return workers(_one_piece, [(step, rows, sink)], 1.0)[0]

    def each(which: Pass, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        return workers(_pass, [(which, step, scratch, *own) for own in arguments], share)

    fates, scores, left = rows["fate"].to_numpy(), {}, 1.0
    rows, places = _on_places(job, rows)
    if len(places):
        owned = [(tile, places[tile.owns(places)]) for tile in job.tiles]
        each(Passes.survey, owned, SURVEY_SHARE)
        ((fates, scores),) = each(Passes.fit, [(rows, places)], 0)
        left -= SURVEY_SHARE
        if Passes(job, step, scratch).updates_members:
            each(Passes.draw, [(tile,) for tile in job.tiles], DRAW_SHARE)
            left -= DRAW_SHARE
        each(Passes.weigh, [()], 0)
    chunks: dict[tuple[int, int], list[Tile]] = {}
    for tile in job.tiles:
        chunks.setdefault(tile.chunk, []).append(tile)
    written = workers(_chunk, [(step, scratch, tiles, sink) for tiles in chunks.values()], left)
    if not (facts := [one for chunk in written for one in chunk]):
        date = job.inputs.dates[step]
        raise InputError(
            f"The region is empty: no cell has both terrain and a coarse value"
            f"{' on ' + date if date else ''}. Move the region, or leave that time out."
        )
    return Record(facts[0]._replace(diverged=any(one.diverged for one in facts)), fates, scores)
