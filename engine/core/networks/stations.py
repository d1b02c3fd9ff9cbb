"""The network that has learned, from real thermometers, how the air follows the lie of the land.

It sees one place at a time, so a station at its own height and a grid's cell are alike to it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from finefield.core.config import StationArchitecture
from finefield.core.geometry import PlaceAndTime

STANDARD_LAPSE = -6.5  # K/km; the network's mean is added to it
HEIGHT_FEATURES, FEATURES = 12, 19  # the first ones are heights
CELL_KM = (0.75, 4.0)  # the range in training
SMALLEST_NOISE = 0.25  # K
DAYTIME = {"maximum": 1.0, "minimum": -1.0}
WARMEST_HOUR, COLDEST_DAY = 13.5, 15  # in solar time, and of the northern year
TILT = math.radians(23.4)


class Response(NamedTuple):
    """In kelvins."""

    mean: Tensor  # (...)
    noise: Tensor  # (...): the standard deviation of a thermometer's own error
    amplitudes: Tensor  # (map, ...)


def moment_of(place: PlaceAndTime, statistic: str) -> Tensor:
    """(4, ...): the time of day from -1 to 1, the season, and whether it is a moment or a mean."""
    lat, lon = (degrees.deg2rad() for degrees in torch.broadcast_tensors(place.lat, place.lon))
    daytime, season = torch.full_like(lat, DAYTIME.get(statistic, 0.0)), torch.zeros_like(lat)
    if place.time is not None:
        northern = (lat / math.radians(35)).clamp(-1, 1)  # seasons fade toward the equator
        season = northern * math.cos(place.year_angle - math.tau * COLDEST_DAY / 365)
    if place.time is not None and statistic == "point":
        # The sun's height some time before, as a share of its height at noon.
        declination = -TILT * math.cos(place.year_angle + math.tau * 10 / 365)
        hour_angle = lon + place.day_angle - math.tau * WARMEST_HOUR / 24
        sun = lat.sin() * math.sin(declination)
        sun += lat.cos() * math.cos(declination) * hour_angle.cos()
        daytime = 2 * sun.relu() / (lat - declination).cos().clamp(min=0.1) - 1
    kinds = (torch.full_like(lat, statistic == kind) for kind in ("point", "mean"))
    return torch.stack([daytime, season, *kinds])


def features(
    height: Tensor, climb: Tensor, landform: Tensor, moment: Tensor, cell_km: float
) -> Tensor:
    """(FEATURES, ...), each of order one. `asinh` keeps a plain's metres beside a mountain's.

    Args:
        height: (...), a place's own, in km.
        climb: (...), its height above its cell's.
        landform: (10, ...), from `Landform.at`.
        moment: (4, ...), from `moment_of`.
        cell_km: the geometric mean of a cell's sides.
    """
    mean_3, mean_9, mean_27, mean_60, low_7, high_7, low_25, high_25, sea_4, sea_30 = landform
    size = min(max(cell_km, CELL_KM[0]), CELL_KM[1])
    lowland = height.relu()  # missing cells beside high ground are a border, not the sea
    maps = [
        height / 1.5 - 0.5,
        torch.asinh(height / 0.3) - 1,
        torch.asinh(climb / 0.1),
        torch.asinh((height - mean_3) / 0.08),
        torch.asinh((height - mean_9) / 0.12),
        torch.asinh((height - mean_27) / 0.16),
        (height - mean_27) / 0.6,
        torch.asinh((height - mean_60) / 0.2),
        torch.asinh((height - low_7) / 0.1) - 1,
        torch.asinh((high_7 - height) / 0.1) - 1,
        torch.asinh((height - low_25) / 0.15) - 1,
        torch.asinh((high_25 - height) / 0.15) - 1,
        2 * sea_4 * torch.exp(-lowland / 0.4),
        2 * sea_30 * torch.exp(-lowland / 0.8),
        torch.full_like(height, math.log(size / 2)),
        *moment,
    ]
    return torch.stack(maps).clamp_(-4, 4)


def _along_first(layer: nn.Module, inputs: Tensor) -> Tensor:
    """A linear layer on the first axis, so that each map stays contiguous."""
    assert isinstance(layer, nn.Linear)
    flat = torch.addmm(layer.bias[:, None], layer.weight, inputs.flatten(1))
    return flat.unflatten(1, inputs.shape[1:])


class StationNetwork(nn.Module):
    """Each term has `rank` maps. With a wave it has each twice: times cos and sin of height / wave.

    Such a pair makes the correlation fall with the difference in height, at the cost of two FFTs.
    """

    def __init__(self, shape: StationArchitecture) -> None:
        super().__init__()
        self.shape = shape
        outputs = 2 + sum(term.rank for term in shape.terms)
        last = nn.Linear(shape.width, outputs)
        self.hidden = nn.Sequential(nn.Linear(FEATURES, shape.width), nn.SiLU(), last)
        self.linear = nn.Linear(FEATURES, outputs)
        nn.init.normal_(last.weight, std=0.03)
        nn.init.normal_(self.linear.weight, std=0.07)
        nn.init.constant_(self.linear.bias, 0.4)
        self.log_km = nn.Parameter(torch.tensor([term.km for term in shape.terms]).log())
        self.log_waves = nn.Parameter(torch.tensor([t.wave_km or 1 for t in shape.terms]).log())
        # How wrong a coarse model is: the share of each term's block means that it misses, then the
        # doubt about its own fine structure, and last its bias in K.
        self.coarse_errors = nn.Buffer(torch.tensor([*[0.5] * len(shape.terms), 0.5, 1.0]))

    @property
    def ranks(self) -> list[int]:
        return [term.rank * (2 if term.wave_km else 1) for term in self.shape.terms]

    def forward(self, inputs: Tensor, height: Tensor) -> Response:
        """(FEATURES, ...) and (...), in km."""
        first, activation, last = self.hidden
        outputs = _along_first(last, activation(_along_first(first, inputs)))
        outputs = outputs + _along_first(self.linear, inputs)
        maps = []
        own = outputs[2:].split([term.rank for term in self.shape.terms])
        for term, phi, wave in zip(self.shape.terms, own, self.log_waves.exp(), strict=True):
            phase = height / wave
            maps += [phi * phase.cos(), phi * phase.sin()] if term.wave_km else [phi]
        noise = 0.5 * functional.softplus(outputs[1]) + SMALLEST_NOISE
        return Response(outputs[0], noise, torch.cat(maps))
