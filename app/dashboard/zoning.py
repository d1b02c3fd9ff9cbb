"""`finefield.zone_table` over a period, for a visitor's zones or the server's."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from finefield.app.dashboard.exposure import as_result
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.core.observations import Window
from finefield.data.places import Grid
from finefield.data.tables import Upload
from finefield.errors import InputError
from finefield.experiments.outcome import Outcome
from finefield.extras import impact_library
from finefield.progress import Progress
from finefield.zones.reading import Zones, read_zones
from finefield.zones.tables import zone_table
from finefield.zones.weights import Weights

MOST_ZONES = 2000
COMPASS = [
    ["South-west", "South", "South-east"],
    ["West", "Middle", "East"],
    ["North-west", "North", "North-east"],
]


@dataclass(frozen=True)
class ZoneFile:
    """A visitor's upload. The results that carry its random key are dropped with it."""

    key: str
    name: str | None = None
    layer: str | None = None
    crs: str | None = None


@dataclass(frozen=True)
class ZoneRequest:
    requests: tuple[Request, ...]  # one for each date
    file: ZoneFile | None
    index: str  # as `zone_table` takes it; empty for each date's mean
    upload: Upload | None = field(compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Zoning:
    requests: tuple[Request, ...]
    outcome: Outcome  # of the first date
    weights: Weights
    table: pd.DataFrame
    warning: str

    @property
    def nbytes(self) -> int:
        points = impact_library("shapely").get_num_coordinates(self.weights.zones.shapes).sum()
        own = self.table.memory_usage(deep=True).sum() + 2 * self.weights.areas.data.nbytes
        return self.outcome.nbytes + int(own + 24 * points)


def _ninths(grid: Grid, window: Window) -> Zones:
    shapely = impact_library("shapely")
    down, across = (np.linspace(axis.start, axis.stop, 4) - 0.5 for axis in window)
    rows, columns = np.divmod(np.arange(9), 3)
    boxes = shapely.box(across[columns], down[rows], across[columns + 1], down[rows + 1])
    shapes = shapely.transform(
        shapely.segmentize(boxes, 8), lambda cells: np.stack(grid.lonlat_at(*cells.T[::-1]), 1)
    )
    names = [COMPASS[row][column] for row, column in zip(rows, columns, strict=True)]
    return Zones(names, shapes, "The region, cut in nine. Drop your own zones above.")


def zoning(service: Service, asked: ZoneRequest, ticket: Ticket) -> Iterator[Zoning]:
    source, requests, file = service.source, asked.requests, asked.file
    service.check(requests[0], runs=len(requests))
    outcomes = [service.outcome(request, ticket) for request in requests]
    window = outcomes[0].reference.window

    def work(progress: Progress) -> Zoning:
        if file and asked.upload:
            zones = read_zones(asked.upload, name=file.name, layer=file.layer, crs=file.crs)
        else:
            zones = source.zones or _ninths(source.grid, window)
        if len(zones.names) > MOST_ZONES:
            raise InputError(
                f"There are {len(zones.names):,} zones, and this page takes {MOST_ZONES:,}. "
                "`finefield zones` takes more."
            )
        weights = Weights.of(zones, source.grid, window)
        result = as_result(source, [request.day for request in requests], outcomes)
        table = zone_table(result, zones, [asked.index] if asked.index else [], progress=progress)
        warning = next(filter(None, (outcome.estimate.warning for outcome in outcomes)), "")
        return Zoning(requests, outcomes[0], weights, table, warning)

    yield service.get(("zones", requests, file, asked.index), work, "ensemble", ticket)
