"""What real air has and a smooth analysis lacks, as terms of a case's covariance.

They are the station network's. A coarse field already holds most of each map's broad part, so only
the share that real models were found to miss is kept of that.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.covariance import Term
from finefield.core.geometry import PlaceAndTime
from finefield.core.ground import Ground, Land
from finefield.core.kernels import Kernel
from finefield.core.networks.stations import STANDARD_LAPSE, Response, StationNetwork, moment_of
from finefield.core.regrid import blur, masked_like

SAMPLES_PER_BLOCK = 8  # along a coarse cell's side, from which the maps' block means are taken
STRUCTURE_CELLS = 1.5  # coarse cells: what a blur this wide removes is the field's fine structure
# In mountains much of that structure is wrong, as the model's own terrain is not the real one. This
# share goes, and half as much where the ground within 25 km spans only this height.
DISTRUST, RUGGED_KM = 0.8, 0.3
STRUCTURE_KM = 300.0  # over which that structure is equally wrong
UNKNOWN_LEVEL = 5.0  # K: the doubt about the stations' median, where there is no coarse field
REAL_ERROR = 2.0  # K: a stated coarse error below this scales down what the coarse field misses


@dataclass(frozen=True, eq=False)
class Air:
    """At one date."""

    network: StationNetwork
    land: Land
    place: PlaceAndTime
    statistic: str  # as `moment_of` takes it
    coarse: Tensor | None  # at the terrain's block-mean height
    coarse_error: float | None  # as stated

    def respond(self, ground: Ground) -> Response:
        moment = moment_of(replace(self.place, lat=ground.lat, lon=ground.lon), self.statistic)
        return self.network(torch.cat([ground.features, moment]), ground.height.nan_to_num())

    @cached_property
    def _block_means(self) -> Tensor:
        """(1 + map, coarse y, coarse x): of the network's mean, then of its maps."""
        sample = self.land.on_sample
        response = self.respond(sample)
        maps = torch.cat([response.mean[None], response.amplitudes])
        means = sample.grid.block_mean(masked_like(maps, sample.height))
        return means.where(means.isfinite().any(), 0)

    @cached_property
    def resolved(self) -> Tensor:
        """(map, coarse y, coarse x): the part of each map that a coarse field could hold.

        That is its block means if the field is exact, and for a real model only their broad part.
        """
        blocks = self._block_means[1:]
        return torch.lerp(blocks, masked_like(blur(blocks, STRUCTURE_CELLS), blocks), self._doubt)

    @property
    def _doubt(self) -> float:
        """A coarse field whose error is stated to be small is believed in all its parts."""
        return 1.0 if self.coarse_error is None else min(self.coarse_error / REAL_ERROR, 1.0)

    @cached_property
    def _broad(self) -> Tensor:
        """(2, coarse y, coarse x): the coarse field's level beyond the network's; the height."""
        assert self.coarse is not None
        heights = self.land.block_heights
        level = self.coarse - STANDARD_LAPSE * heights - self._block_means[0]
        return blur(torch.stack([level, masked_like(heights, level)]), STRUCTURE_CELLS)

    def structure(self, ground: Ground, own: Tensor, background: Tensor, lapse: Tensor) -> Tensor:
        """What a background has beyond its broad level, its lapse rate and the network's `own`."""
        level, height = ground.grid.interpolate(self._broad)
        slope = (lapse - STANDARD_LAPSE) * (ground.height - height)
        return (background - level - slope - own).nan_to_num()

    def distrust(self, ground: Ground) -> Tensor:
        """The share of that structure that is taken out before any station is seen."""
        return self._doubt * DISTRUST * ground.span / (ground.span + RUGGED_KM)

    @cached_property
    def terms(self) -> list[Term]:
        """The network's; with a coarse field, one for its structure; and last an offset."""
        (height, width), lengths = self.land.cell_km, self.network.log_km.exp().tolist()
        lengths += [math.inf] if self.coarse is None else [STRUCTURE_KM, math.inf]
        kernels = [Kernel(km / math.sqrt(height * width), width / height) for km in lengths]
        pairs = enumerate(zip(kernels, [*self.network.ranks, 1, 1], strict=False))
        return [Term(f"air {number}", kernel, "air", rank) for number, (kernel, rank) in pairs]

    def amplitudes(
        self, ground: Ground, response: Response, structure: Tensor | None
    ) -> list[Tensor]:
        """The terms' maps, in some parts. Without a coarse field there is no `structure`."""
        if structure is None:
            return [response.amplitudes, torch.full_like(response.mean, UNKNOWN_LEVEL)[None]]
        *shares, wrong, bias = self._doubt * self.network.coarse_errors
        ranks = zip(shares, self.network.ranks, strict=True)
        held = 1 - torch.cat([share.expand(rank) for share, rank in ranks])
        maps = response.amplitudes - ground.grid.interpolate(held[:, None, None] * self.resolved)
        return [maps, wrong * structure[None], bias.expand_as(structure)[None]]
