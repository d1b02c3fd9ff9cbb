"""The flags with which `finefield serve` explores files, and the source that they make."""

import argparse
import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from finefield.app.commands import extreme_flags, flags, inputs, station_flags
from finefield.app.dashboard import limits
from finefield.app.dashboard.sources import ServedData, sample_source
from finefield.app.plots.geography import Chart
from finefield.data.description import describe
from finefield.data.extreme_inputs import readings_for
from finefield.data.input_files import HAZARD_ROLES, ROLES, open_files
from finefield.data.inputs import Inputs
from finefield.data.reading import expand
from finefield.data.station_report import Fate
from finefield.data.tables import Upload
from finefield.data.tables.headings import stated_statistic
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.experiments.outcome import ReferenceMaps
from finefield.experiments.trial import Network, Table, Trial
from finefield.runs import identity
from finefield.runs.job import Job
from finefield.settings import Cells, Region, Settings
from finefield.variables import TEMPERATURE

OPENING_SIDE = 256  # cells
CODE = """from finefield.app.commands.own_files import open_source

source = open_source({})  # in the folder that holds these files
model, data = source.downscaler, source.data"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    inputs.add_flags(parser, roles=list(ROLES))
    flags.add_statistic(parser)
    station_flags.add_flags(parser)


@functools.cache
def defaults() -> dict[str, Any]:
    parser = argparse.ArgumentParser()
    add_flags(parser)
    return vars(parser.parse_args([]))


def _regions(data: Inputs, centre: tuple[int, int]) -> dict[str, Region | Cells]:
    chart, cells, regions = Chart.of(data.grid), math.prod(data.grid.shape), {}
    if cells > 2 * OPENING_SIDE**2:
        regions["Middle"] = chart.region(chart.around(centre, OPENING_SIDE, chart.whole))
    if cells <= limits.MOST_CELLS:
        regions["Whole grid"] = chart.region(chart.whole)
    return regions


def _opening(job: Job, stations: pd.DataFrame | None) -> tuple[int, tuple[int, int]]:
    """A date that has readings, and a central cell. Without a coarse field, where most are."""
    middle = job.inputs.grid.shape[0] // 2, job.inputs.grid.shape[1] // 2
    if stations is None:
        return 0, middle
    rows = job.table(stations).query(f"fate == {Fate.USED:d}")
    if job.inputs.has_coarse:
        return int(rows["step"].min()) if len(rows) else 0, middle
    day = int(rows["step"].mode()[0])
    cells = rows.loc[rows["step"] == day, ["row", "column"]].to_numpy()
    row, column = cells[np.abs(cells - np.median(cells, axis=0)).sum(axis=1).argmin()].tolist()
    return day, (row, column)


def _spelled(value: Any) -> str:
    """A flag's value as Python code. Visitors see the server's file names, but not its folders."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return f"Path({value.name!r})" if isinstance(value, Path | Upload) else repr(value)


def _open_extreme(
    arguments: argparse.Namespace, statistic: str, day_start: float
) -> tuple[Inputs, pd.DataFrame | None]:
    """The same files for one extreme, whichever statistic the flags chose."""
    chosen = ("coarse_variable", "station_value")
    undone = {name: None for name in chosen if stated_statistic(getattr(arguments, name) or "")}
    unfit = "daily", "statistic", "truth", "climatology", "archive"
    undone |= {name: None for name in vars(arguments) if name.startswith(unfit)}
    shared = argparse.Namespace(**vars(arguments) | undone)
    own = extreme_flags.arguments_for(shared, statistic, {"day_start": day_start})
    table = readings_for(station_flags.table_of(own, TEMPERATURE), statistic)
    data = inputs.open_inputs(own, TEMPERATURE, table, Settings(statistic=statistic))
    assert data is not None
    return replace(data, sources={role: Path(s).name for role, s in data.sources.items()}), table


def open_source(**options: Any) -> ServedData:
    """What a dashboard explores, from the flags' values. Without files it is the sample."""
    chosen = {k: v for k, v in options.items() if k in defaults() and v != defaults()[k]}
    arguments = argparse.Namespace(**defaults() | chosen)
    downscaler = load_model(arguments.model)
    settings = Settings(statistic=arguments.statistic)
    table = station_flags.table_of(arguments, downscaler.model.variable)
    data = inputs.open_inputs(arguments, downscaler.model.variable, table, settings)
    if data is None:
        if table is not None or arguments.statistic:
            raise InputError("Those flags need a grid to go with: give --terrain.")
        return sample_source(arguments.model)
    if arguments.statistic:
        coarse = data.coarse.assign_attrs(cell_methods=f"time: {arguments.statistic}")
        data = replace(data, coarse=coarse)
    files = {role: file for role, file in inputs.files(arguments).items() if role in HAZARD_ROLES}
    rasters = open_files(files, data.variable)
    read_as = data.read_as | {role: describe(raster) for role, raster in rasters.items()}

    day, centre = _opening(Job(downscaler, data, settings), table)
    regions, downscaler.name = _regions(data, centre), Path(downscaler.name).name
    stations = None if table is None else Table.of(table, "source.stations")
    first = Trial(downscaler, data, day, next(iter(regions.values())))
    network = Network(0) if data.has_coarse or stations is None else stations
    low, high = ReferenceMaps.of(first.task(network, None)).usual_range
    paths = [path.resolve() for path in expand(inputs.paths(arguments))]
    if Path(arguments.model).is_file():
        chosen["model"] = Path(arguments.model)
    names = {role: Path(source).name for role, source in data.sources.items()}
    placed = {n: data.on_grid(f, f"The {n}", amount=n == "population") for n, f in rasters.items()}
    return ServedData(
        downscaler,
        replace(data, sources=names, read_as=read_as),
        identity=identity.of_files(paths, (downscaler.identity, chosen, paths)),
        code=CODE.format(", ".join(f"{name}={_spelled(value)}" for name, value in chosen.items())),
        about=" ".join(first.job.notes),
        dates=data.dates,
        regions=regions,
        threshold=float(round(low + 0.75 * (high - low))),
        threshold_range=(max(low - 20, data.variable.plausible[0]), high + max(20, high - low)),
        archive=data.truth if len(data.dates) > 1 else None,
        folders=tuple(path.parent for path in (*paths, *expand(inputs.paths(arguments)))),
        opening_day=day,
        stations=stations,
        population=placed.get("population"),
        open_extreme=None
        if data.variable.accumulates
        else functools.partial(_open_extreme, arguments),
        humidity=placed.get("humidity"),
    )
