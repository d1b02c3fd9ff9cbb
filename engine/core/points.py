"""What a thermometer would read at a place, at its own height and with its own error."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from finefield.core.covariance import SiteCovariance
from finefield.core.kriging import GROUPS_AT_ONCE, blocks_of, nearest, predict_first
from finefield.core.noise import Noise
from finefield.core.problem import Posterior, Problem
from finefield.core.stations import Sites

# A point's spread is taken from all stations up to this many, or else from its nearest.
MOST_STATIONS, NEIGHBOURS = 500, 64


class PointEstimate(NamedTuple):
    """On the CPU, in the variable's units."""

    mean: Tensor  # (point,)
    spread: Tensor  # (point,)
    members: Tensor  # (member, point)


def _at_cells(problem: Problem, points: Sites, maps: Tensor) -> Tensor:
    """(..., y, x) of the region -> (..., point)."""
    case = problem.case
    corner = [start + axis.start for start, axis in zip(case.origin, case.region, strict=True)]
    return maps[..., *(points.cells.cpu() - torch.tensor(corner)[:, None])]


def from_cells(problem: Problem, mean: Tensor, members: Tensor) -> PointEstimate | None:
    """Each point's cell, moved along the first guess's lapse rate. The maps are the region's."""
    if (points := problem.points) is None:
        return None
    shift = (points.lapse * points.climb).cpu()
    mean, members = (_at_cells(problem, points, maps) + shift for maps in (mean, members))
    squares = (members - members.mean(0)).square().sum(0)
    return PointEstimate(mean, (squares / (len(members) - 1)).sqrt(), members)


def _own_error(posterior: Posterior, points: Sites) -> Tensor:
    return points.noise * (posterior.problem.stations.fit.noise_scale if posterior.strength else 1)


def _with_stations(posterior: Posterior, points: SiteCovariance) -> Iterator[Tensor]:
    """(point, station) covariances, for some points at a time."""
    stations = posterior.covariance_at(posterior.problem.stations.sites)
    for part in torch.arange(len(points.cells), device=points.cells.device).split(GROUPS_AT_ONCE):
        yield points.take(part).between(stations)


def _update(posterior: Posterior, points: SiteCovariance, weights: Tensor) -> Tensor:
    """C Hᵀ at the points: (batch, station) -> (batch, point)."""
    return torch.cat([weights @ shared.T for shared in _with_stations(posterior, points)], 1)


def _variance(posterior: Posterior, points: Sites) -> Tensor:
    """(point,): of the posterior, in closed form."""
    if not posterior.strength:
        return points.amplitudes.square().sum(0)
    stations = posterior.problem.stations
    if len(stations) <= MOST_STATIONS:
        own = posterior.covariance_at(points)
        explained = (
            (shared * posterior.solve(shared)).sum(1) for shared in _with_stations(posterior, own)
        )
        return (own.amplitudes.square().sum(0) - torch.cat([*explained])).clamp(min=0)
    both = posterior.covariance_at(stations.sites).joined(posterior.covariance_at(points))
    others = nearest(stations.covariance.cells, both.aspect, points.cells.T, NEIGHBOURS)
    numbers = len(stations) + torch.arange(len(points), device=others.device)
    noise, parts = stations.noise(posterior.strength), []
    for groups in torch.cat([numbers[:, None], others], dim=1).split(GROUPS_AT_ONCE):
        rest = noise[groups[:, 1:]]
        parts.append(predict_first(blocks_of(both, groups), torch.zeros_like(rest), rest)[1])
    return torch.cat(parts)


def _spread(posterior: Posterior, points: Sites) -> Tensor:
    return (_variance(posterior, points) + _own_error(posterior, points) ** 2).sqrt().cpu()


def without_maps(posterior: Posterior) -> PointEstimate | None:
    """The closed forms from the sites alone. Its one member is the mean."""
    if (points := posterior.problem.points) is None:
        return None
    update = _update(posterior, posterior.covariance_at(points), posterior.mean_weights)
    mean = (points.mean + update).cpu()
    return PointEstimate(mean[0], _spread(posterior, points), mean)


def draw_departures(posterior: Posterior, noise: Noise) -> Tensor:
    """(member, point): by how much a thermometer exceeds its cell, in members of the prior."""
    if (points := posterior.problem.points) is None:
        return torch.zeros(len(noise.members), 0)
    error = _own_error(posterior, points) * noise.at("points", points.cells.T)
    return posterior.draw_shift(points, noise) + error


def from_posterior(
    posterior: Posterior, mean: Tensor, members: Tensor, weights: Tensor, departures: Tensor
) -> PointEstimate | None:
    """From the region's maps, the members' weights, and their `draw_departures`."""
    problem = posterior.problem
    if (points := problem.points) is None or not problem.case.model.config.space.is_linear:
        return from_cells(problem, mean, members)
    weights = torch.cat([posterior.mean_weights, weights])
    updates = _update(posterior, posterior.departure_at(points), weights)
    return PointEstimate(
        _at_cells(problem, points, mean) + (points.shift + updates[0]).cpu(),
        _spread(posterior, points),
        _at_cells(problem, points, members) + (departures + updates[1:]).cpu(),
    )
