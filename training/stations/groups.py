"""Groups of neighbouring stations at one time, and how likely their readings are."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from finefield.core.air import UNKNOWN_LEVEL
from finefield.core.geometry import PlaceAndTime
from finefield.core.kernels import matern
from finefield.core.networks.stations import (
    HEIGHT_FEATURES,
    STANDARD_LAPSE,
    StationNetwork,
    features,
    moment_of,
)
from finefield.data.places import EARTH_RADIUS, vectors
from finefield.errors import InputError
from finefield.training.stations.sources import FEWEST_READINGS, StationSource

SIZE = 56  # stations in a group
AMONG = (56, 80, 140)  # they are drawn from this many nearest ones, which varies their density
OWN_TERRAIN = 0.6  # the share of groups that are on their source's terrain, and not a coarser one
LOWLAND_KM = 0.1  # a group's centre is drawn in proportion to its height plus this
BUDDIES, GROSS = 9, 14.0  # a reading this many K from the median of so many is left out
DEGREES = 12  # of freedom: each time has a scale of its own, which is integrated out
HEIGHT_JITTER = 0.15  # added to the features of height, so that no station is learned by heart
BACKGROUND = (0.35, 10.0)  # K and km: a stand-in for the background network's terms
ATTEMPTS = 200
Split = Literal["training", "validation", "all"]


class Group(NamedTuple):
    """In a batch, each has a first axis more. A small group repeats stations that are absent."""

    inputs: Tensor  # (station, FEATURES)
    heights: Tensor  # (station,), km
    apart: Tensor  # (station, station), km
    values: Tensor  # (station,): brought to sea level, minus their median
    present: Tensor  # (station,)
    scored: Tensor  # (station,): held out of training


def _group(
    source: StationSource, step: int, split: Split, rng: np.random.Generator
) -> Group | None:
    sites, values = source.readings[step]
    held = source.held_out[sites]
    if split == "training" or (split == "validation" and source.source.validation_box):
        kept = held if split == "validation" else ~held
        sites, values = sites[kept], values[kept]
    if len(sites) < FEWEST_READINGS:
        return None
    lon, lat = source.places[["lon", "lat"]].to_numpy()[sites].T
    points, weights = EARTH_RADIUS * vectors(lon, lat).T, source.heights[sites].relu() + LOWLAND_KM
    centre = rng.choice(len(sites), p=(weights.double() / weights.double().sum()).numpy())
    near = np.square(points - points[centre]).sum(1).argsort()[: rng.choice(AMONG)]
    chosen = np.resize(rng.permutation(near)[:SIZE], SIZE)
    sites, heights = sites[chosen], source.heights[sites[chosen]]
    places = torch.from_numpy(points[chosen])
    apart = torch.cdist(places, places).float()

    reduced, present = (
        torch.from_numpy(values[chosen]) - STANDARD_LAPSE * heights,
        torch.arange(SIZE) < len(near),
    )
    buddies = apart.where(present, torch.inf).argsort(1)[:, : min(BUDDIES, len(near))]
    present &= (reduced - reduced[buddies].median(1).values).abs() < GROSS
    ground = source.grounds[0 if rng.random() < OWN_TERRAIN else -rng.integers(len(source.grounds))]
    north, east = (torch.from_numpy(axis[chosen]).float() for axis in (lat, lon))
    place = PlaceAndTime(north, east, (1, 1), source.inputs.coarse["time"].values[step])
    climb, moment = heights - ground.heights[sites], moment_of(place, source.moment)
    inputs = features(heights, climb, ground.landform[:, sites], moment, ground.cell_km).T
    scored = present & torch.from_numpy(source.held_out[sites])
    return Group(inputs, heights, apart, reduced - reduced.median(), present, scored)


def draw_groups(
    sources: Sequence[StationSource], split: Split, count: int, seed: Sequence[int]
) -> tuple[Group, set[str]]:
    """A batch, and the days that it is from."""
    rng, groups, days = np.random.default_rng(seed), list[Group](), set()
    sources = [source for source in sources if split != "validation" or len(source.validation)]
    weights = np.array([source.source.weight for source in sources])
    for _ in range(ATTEMPTS * count):
        source = sources[rng.choice(len(sources), p=weights / weights.sum())]
        steps = {"training": source.training, "validation": source.validation}
        step = rng.choice(steps.get(split, np.union1d(*steps.values())))
        group = _group(source, step, split, rng)
        if group and (split != "validation" or group.scored.any()):
            groups.append(group)
            days.add(source.days[step])
        if len(groups) == count:
            return Group(*map(torch.stack, zip(*groups, strict=True))), days
    raise InputError(f"Too few times have {FEWEST_READINGS} stations for {split}. Add stations.")


def _prior(network: StationNetwork, group: Group) -> tuple[Tensor, Tensor]:
    """The readings minus their prior mean, and their covariance."""
    mean, noise, amplitudes = network(group.inputs.movedim(-1, 0), group.heights)
    size, length = BACKGROUND
    covariance = (
        UNKNOWN_LEVEL**2 + size**2 * matern(group.apart, length) + torch.diag_embed(noise**2)
    )
    for maps, km in zip(amplitudes.split(network.ranks), network.log_km.exp(), strict=True):
        covariance = covariance + maps.movedim(0, -1) @ maps.movedim(0, -2) * matern(
            group.apart, km
        )
    present = group.present.float()
    covariance = covariance * present[..., None] * present[..., None, :]
    return (group.values - mean) * present, covariance + torch.diag_embed(1 - present)


def student_loss(residuals: Tensor, covariance: Tensor, count: Tensor | int) -> Tensor:
    """The negative log likelihood per reading, of Student's t with this covariance."""
    factor = torch.linalg.cholesky(covariance)
    whitened = torch.linalg.solve_triangular(factor, residuals[..., None], upper=False)
    surprise = (DEGREES + count) / 2 * torch.log1p(whitened.square().sum((-2, -1)) / (DEGREES - 2))
    return ((factor.diagonal(dim1=-2, dim2=-1).log().sum(-1) + surprise) / count).mean()


def stations_loss(network: StationNetwork, group: Group, generator: torch.Generator) -> Tensor:
    jitter = HEIGHT_JITTER * torch.randn(group.inputs.shape, generator=generator)
    jitter[..., HEIGHT_FEATURES:] = 0
    group = Group(*(part.to(network.log_km.device) for part in (group.inputs + jitter, *group[1:])))
    return student_loss(*_prior(network, group), group.present.sum(-1))


@torch.no_grad()
def left_out_crps(network: StationNetwork, group: Group) -> float:
    """The mean CRPS, in K, of the scored stations, each predicted from the rest of its group."""
    group = Group(*(part.to(network.log_km.device) for part in group))
    residuals, covariance = (part.double() for part in _prior(network, group))
    precision = torch.linalg.inv(covariance)
    deviation = precision.diagonal(dim1=-2, dim2=-1) ** -0.5
    z = (precision @ residuals[..., None])[..., 0] * deviation
    normal = torch.distributions.Normal(0.0, 1.0)
    crps = deviation * (z * (2 * normal.cdf(z) - 1) + 2 * normal.log_prob(z).exp() - np.pi**-0.5)
    return float(crps[group.scored].mean())
