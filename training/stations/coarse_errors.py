"""How much of each of the station network's terms a real coarse model misses.

The engine poses the source's own dates, and these few numbers are then fitted to the innovations.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from finefield.core.checkpoint import Model
from finefield.core.covariance import SiteCovariance
from finefield.core.kriging import nearest
from finefield.core.stations import Stations
from finefield.data.places import Grid
from finefield.errors import InputError
from finefield.runs.job import Job, LoadedModel
from finefield.settings import Region
from finefield.training.stations.groups import student_loss
from finefield.training.stations.sources import FEWEST_READINGS, StationSource

MOST_TIMES, SIDE = 40, 400  # of each source, and cells along its region
GROUPS, SIZE, AMONG = 24, 12, 140  # per time. Small, wide groups weigh the error without stations.
STEPS, LEARNING_RATE = 150, 0.03
STRAY = 0.5  # of the fitted numbers' logarithms from those that they start at


def _region(source: StationSource, grid: Grid) -> Region:
    """Around the median station."""
    centre = grid.locate(*source.places[["lon", "lat"]].median().to_numpy()[:, None])
    rows, columns = (slice(max(0, int(n[0]) - SIDE // 2), int(n[0]) + SIDE // 2) for n in centre)
    lon, lat = grid.lonlat((rows, columns))
    return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())


def _posed(model: Model, source: StationSource, refit: bool) -> Iterator[tuple[Stations, Tensor]]:
    """Each date's sound readings, with the part of the air's maps that a coarse field can hold."""
    inputs = source.with_coarse()
    job = Job(
        LoadedModel(model), inputs, replace(source.settings, region=_region(source, inputs.grid))
    )
    days = source.days[np.union1d(source.training, source.validation) if refit else source.training]
    steps = np.flatnonzero(np.isin([date[:10] for date in inputs.dates], days))
    table = job.table(source.observations)
    for step in np.random.default_rng(0).permutation(steps)[:MOST_TIMES].tolist():
        case = job.case(step)
        stations = job.problem(case, table[table["step"] == step]).stations.sound
        if case.air and len(stations) >= FEWEST_READINGS:
            local = stations.sites.cells.cpu() - torch.tensor(case.origin)[:, None]
            yield stations, case.grid.interpolate(case.air.resolved)[:, *local].to(case.device)


def _parts(stations: Stations, resolved: Tensor, rng: np.random.Generator) -> list[Tensor]:
    """For random groups: the innovations, and the pieces that their covariance is linear in.

    With m missed, a term's maps are φ - (1 - m) r, so it is quadratic in m: three pieces give it.
    """
    whole, cells = stations.covariance, stations.covariance.cells
    around = nearest(cells, whole.aspect, cells[rng.integers(len(cells), size=GROUPS)], AMONG)
    groups = around[:, rng.permutation(around.shape[1])[:SIZE]]
    pieces = []
    for missed in (-1, 0, 1):
        amplitudes = whole.amplitudes.clone()
        amplitudes[: len(resolved)] -= (1 - missed) * resolved
        pieces.append(
            torch.stack([*SiteCovariance(whole.terms, amplitudes, cells).terms_among(groups)])
        )
    noise = torch.diag_embed(stations.modelled.variance[groups])
    return [stations.innovations[groups], noise, *(piece.movedim(0, 1) for piece in pieces)]


def fit_coarse_errors(model: Model, sources: Sequence[StationSource], refit: bool) -> None:
    """Sets `coarse_errors` of the model's station network, from the sources with a coarse field."""
    unit, rng = copy.deepcopy(model), np.random.default_rng(0)
    assert model.stations and unit.stations
    unit.stations.coarse_errors.fill_(1)
    found = [_parts(*posed, rng) for source in sources for posed in _posed(unit, source, refit)]
    if not (
        found := [parts for parts in found if parts[0].shape[1] == min(SIZE, found[0][0].shape[1])]
    ):
        raise InputError(
            "The coarse field and the stations share no training day. Check their dates."
        )
    innovations, noise, below, middle, above = map(torch.cat, zip(*found, strict=True))
    linear, square = (above - below) / 2, (above + below) / 2 - middle
    start, terms = model.stations.coarse_errors.log(), len(model.stations.ranks)
    logs = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([logs], LEARNING_RATE)
    for _ in range(STEPS):
        missed, sizes = logs.exp()[:terms, None, None], logs.exp()[terms:, None, None]
        air = middle[:, :terms] + missed * linear[:, :terms] + missed**2 * square[:, :terms]
        scaled = sizes**2 * middle[:, terms : len(logs)]
        covariance = air.sum(1) + scaled.sum(1) + middle[:, len(logs) :].sum(1) + noise
        # The times are few and far from independent, so each counts as one group's worth.
        loss = len(found) * SIZE * student_loss(innovations, covariance, innovations.shape[1])
        optimiser.zero_grad()
        (loss + ((logs - start) / STRAY).square().sum() / 2).backward()
        optimiser.step()
    model.stations.coarse_errors.copy_(logs.detach().exp())
