"""Scores at real stations: some are given to each method, and the others withheld from it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
import xarray as xr
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from finefield.core.case import Case
from finefield.core.noise import seed_from
from finefield.data import fields, record_file
from finefield.data.inputs import Inputs
from finefield.data.readings import places_of
from finefield.data.station_report import Fate, describe_fates
from finefield.diagnostics.comparison import method_labels, ratio_interval
from finefield.diagnostics.skill import expected_squared_error, fair_crps_by_cell
from finefield.errors import InputError
from finefield.methods import method_named, solve
from finefield.methods.validation import INTERVAL
from finefield.progress import Progress, no_progress
from finefield.runs.job import Job, LoadedModel
from finefield.runs.learning import with_record
from finefield.runs.memory import fill_date
from finefield.runs.points import PointValues, point_values
from finefield.settings import Settings, check_number

METHODS_SCORED = ("auto", "height-kriging", "drift-kriging", "first-guess")
TILE = 1024  # larger than a run's, as only a domain in one piece keeps its case between splits
PLACE = ["lon", "lat", "elevation"]
Split = tuple[np.ndarray, np.ndarray]  # booleans for a table's rows: the given, and the withheld


def _station_numbers(rows: pd.DataFrame) -> np.ndarray:
    """Rows that share a place or a name are one station. The numbers ignore the rows' order."""
    places = rows.groupby(["lon", "lat"]).ngroup()
    if "name" not in rows:
        return places.to_numpy()
    first_of_name = places.groupby(rows["name"], observed=True).transform("min").fillna(places)
    count, pairs = places.max() + 1, (places, first_of_name.astype(int))
    links = sparse.coo_array((np.ones(len(rows)), pairs), shape=(count, count))
    return connected_components(links, directed=False)[1][places]


@dataclass(frozen=True)
class Withholding:
    """How the stations that report at each time are split at random.

    Each of `folds` parts is withheld in turn. With `given`, that many stations are drawn `folds`
    times, and all the others are withheld.
    """

    folds: int = 5
    given: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("folds", self.folds, 2 if self.given is None else 1, 1000, whole=True)
        if self.given is not None:
            check_number("given, in stations,", self.given, 0, 10**6, whole=True)

    def splits(self, rows: pd.DataFrame, date: str) -> dict[Hashable, Split]:
        stations, rng = _station_numbers(rows), np.random.default_rng(seed_from(self.seed, date))
        count = stations.max() + 1
        if self.given is None:
            parts = rng.permutation(count) % self.folds
            withheld = [parts == fold for fold in range(self.folds)]
        else:
            withheld = [rng.permutation(count) >= self.given for _ in range(self.folds)]
        return {n: (~each[stations], each[stations]) for n, each in enumerate(withheld)}


def _fates(table: pd.DataFrame, job: Job) -> np.ndarray:
    """With the stations at sea marked before any split, so that they do not count as given."""
    cells, fates = places_of(table, job.domain)[0], table["fate"].to_numpy(copy=True)
    for tile in job.tiles:
        rows = np.flatnonzero(tile.owns(cells).numpy() & (fates == Fate.USED))
        if len(rows):
            heights = fields.raw_values(job.domain.terrain[tile.owned], "The terrain")
            local = cells.numpy()[rows] - [axis.start for axis in tile.owned]
            fates[rows[np.isnan(heights[*local.T])]] = Fate.ON_A_MISSING_CELL
    return fates


def _predictions(
    job: Job,
    case: Case | None,
    step: int,
    given: pd.DataFrame,
    wanted: np.ndarray,
    methods: list[str],
) -> Iterator[tuple[Job, list[PointValues]]]:
    """Each method's values at the `wanted` rows of the job's points, and perhaps at others."""
    jobs = [replace(job, settings=replace(job.settings, method=method)) for method in methods]
    if case is None:
        for own in jobs:
            yield own, fill_date(own, step, given, {}, no_progress).points
        return
    problem = job.problem(job.correction.applied(case) if job.correction else case, given)
    if (points := problem.points) is not None:
        kept = torch.isin(points.number, points.number.new_tensor(wanted))
        if kept.any():
            problem = replace(problem, points=points.take(kept))
            for own in jobs:
                yield own, point_values(problem, solve(problem, own.settings))


def _informed(job: Job, record: xr.Dataset, withheld: pd.DataFrame) -> Job:
    """With the record of all but the withheld stations, and with the job's work so far."""
    others = record_file.without(record, withheld)
    informed = replace(job, record=others if others.sizes["station"] else None)
    vars(informed).update(domain=job.domain, tiles=job.tiles, checked_points=job.checked_points)
    return informed


def _scored(job: Job, readings: pd.DataFrame, parts: list[PointValues]) -> pd.DataFrame:
    """Those of the readings whose `point` has a value, each with its prediction and scores."""
    joined = (torch.cat(part, -1).numpy() for part in zip(*parts, strict=True))
    numbers, height, mean, spread, members = joined
    found = pd.Index(numbers).get_indexer(readings["point"])
    readings, found = readings[found >= 0].drop(columns="point"), found[found >= 0]
    mean, spread, members = mean[found], spread[found], members[:, found]
    if job.method.mean_only and job.model.config.space.is_linear:  # the spread is a closed form
        low, high = mean - INTERVAL * spread, mean + INTERVAL * spread
    elif len(members) > 1:
        spread = np.sqrt(expected_squared_error(members))
        low, high = np.quantile(members, [0.05, 0.95], axis=0, method="weibull")
    else:
        low = high = spread
    crps = fair_crps_by_cell(members, readings["value"].to_numpy())
    predicted = {"mean": mean, "spread": spread, "low": low, "high": high, "crps": crps}
    return readings.assign(elevation=(1000 * height[found]).round(1), **predicted)


def _split_tables(
    table: pd.DataFrame, job: Job, withheld: Withholding | Mapping[Hashable, Split]
) -> Iterator[tuple[int, Hashable, pd.DataFrame, pd.DataFrame]]:
    """Each time's step, and for each split its label, its given rows and its withheld readings."""
    for step, rows in table.groupby("step"):
        if isinstance(withheld, Withholding):
            splits = withheld.splits(rows, job.inputs.dates[step])
        else:
            splits = {name: (a[rows.index], b[rows.index]) for name, (a, b) in withheld.items()}
        for label, (given, hidden) in splits.items():
            readings = rows[hidden]
            readings = readings[~(readings["part"] & readings.duplicated("station"))]
            if len(readings) and (job.inputs.has_coarse or given.any()):
                yield step, label, rows[given], readings


def score_at_stations(
    models: Mapping[str, LoadedModel],
    inputs: Inputs,
    observations: pd.DataFrame,
    settings: Settings = Settings(),  # noqa: B008
    methods: Sequence[str] = METHODS_SCORED,
    withheld: Withholding | Mapping[Hashable, Split] = Withholding(),
    *,
    record: xr.Dataset | None = None,
    tile: int = TILE,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """A row for each withheld reading, split, method and model, at the station's own height.

    Args:
        models: by name. Each runs the ensemble methods; the baselines run once.
        withheld: random splits, or named pairs of boolean arrays over the rows of `observations`:
            those that are given, and those that are withheld.
        record: of past errors. Each split's withheld stations are taken out of it, as they are out
            of the one that `settings.learn` asks for. The baselines use neither.

    Returns:
        The columns date, split, method, model, observation (its row's position), name, lon, lat,
        elevation (as used), value, and the mean, spread, 90% interval (low, high) and crps.
    """
    # Each time's members are then new draws, so that their sampling noise averages out.
    settings = replace(settings, persistence=0.0)
    jobs = {name: Job(model, inputs, settings, tile) for name, model in models.items()}
    first = next(iter(jobs))
    table = jobs[first].table(observations)
    fates = _fates(table, jobs[first])
    table = table[fates == Fate.USED]
    nothing = f"No withheld station in the region could be scored. {describe_fates(fates)}"
    if table.empty:
        raise InputError(nothing)
    table = table.assign(point=table.groupby(PLACE, sort=False, dropna=False).ngroup())
    points = table.drop_duplicates("point")[PLACE]
    columns, scores = ["name", *PLACE, "value", "point"], []
    for number, (name, job) in enumerate(jobs.items()):
        past = with_record(replace(job, record=record), table, no_progress)[0].record
        job, case = replace(job, points=points), None
        named = dict.fromkeys(
            job.model.config.default_method if m == "auto" else m for m in methods
        )
        own = [m for m in named if method_named(m).is_ensemble or name == first]
        for step, label, given, readings in _split_tables(table, job, withheld):
            progress((number + step / job.domain.steps) / len(jobs))
            if len(job.tiles) == 1 and (case is None or case.step != step):
                case = job.case(step)
            wanted = readings["point"].to_numpy()
            readings = readings.reindex(columns=columns).reset_index(names="observation")
            informed = job if past is None else _informed(job, past, readings)
            for run, parts in _predictions(informed, case, step, given, wanted, own):
                if parts:
                    model = name if run.method.is_ensemble else ""
                    key = inputs.dates[step], label, run.settings.method, model
                    scores.append((key, _scored(run, readings, parts)))
    progress(1.0)
    if not any(len(rows) for _, rows in scores):
        raise InputError(nothing)
    keys = ["date", "split", "method", "model"]
    return pd.concat(dict(scores), names=keys).reset_index(keys).reset_index(drop=True)


def pooled_scores(scores: pd.DataFrame, reference: str | None = None) -> pd.DataFrame:
    """A row for each method, or for each "method, model" where several models ran it.

    `ratio` is its RMSE over that of the `reference` row, by default the first. `ratio_low` and
    `ratio_high` bound its paired 95% bootstrap interval over times, and need at least two.
    """
    label, error = method_labels(scores), scores["mean"] - scores["value"]
    covered = scores["value"].between(scores["low"], scores["high"]).where(scores["low"].notna())
    terms = {
        "rmse": error**2,
        "mae": error.abs(),
        "bias": error,
        "crps": scores["crps"],
        "spread_skill": scores["spread"] ** 2,
        "coverage": covered,
    }
    groups = pd.DataFrame(terms, dtype=float).groupby(label, sort=False)
    pooled = groups.mean()
    pooled["rmse"] = np.sqrt(pooled["rmse"])
    pooled["spread_skill"] = np.sqrt(pooled["spread_skill"]) / pooled["rmse"]
    squares = terms["rmse"].groupby([scores["date"], label]).sum().unstack()
    reference = reference or pooled.index[0]
    intervals = [ratio_interval(squares[name], squares[reference]) for name in pooled.index]
    pooled["ratio"] = pooled["rmse"] / pooled["rmse"][reference]
    pooled[["ratio_low", "ratio_high"]] = np.sqrt(intervals)
    return pooled.assign(readings=groups.size(), times=squares.count())
