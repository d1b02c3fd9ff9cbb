"""What real air has and a smooth analysis lacks, as terms of a case's covariance.

They are the station network's. A coarse field already holds most of each map's broad part, so only
the share that real models were found to miss is kept of that.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.covariance import Term
from finefield.core.kernels import Kernel
from finefield.core.landform import Landform
from finefield.core.networks.stations import STANDARD_LAPSE, Response, StationNetwork, features
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap, blur, masked_like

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
    """Its tensors are on the CPU, and cover a case's maps and their surroundings."""

    network: StationNetwork
    landform: Landform
    origin: tuple[int, int]  # of the surroundings, on the whole grid
    maps: Window  # of the surroundings
    grid: CoarseMap
    heights: Tensor  # (y, x), km
    moment: Tensor  # (4, y, x)
    cell_km: tuple[float, float]
    coarse: Tensor | None  # at the terrain's block-mean height
    coarse_error: float | None  # as stated

    def _respond(self, rows: Tensor, columns: Tensor, climb: Tensor | float = 0.0) -> Response:
        """Above cells of the surroundings. The arguments broadcast to two dimensions."""
        height = self.heights[rows, columns].nan_to_num() + climb
        inputs = features(
            height,
            torch.zeros_like(height) + climb,
            self.landform.at(rows + self.origin[0], columns + self.origin[1]),
            self.moment[:, rows, columns],
            math.sqrt(math.prod(self.cell_km)),
        )
        device = self.network.log_km.device
        return Response(
            *(part.cpu() for part in self.network(inputs.to(device), height.to(device)))
        )

    def _respond_on(self, window: Window) -> Response:
        rows, columns = (
            torch.arange(n)[axis] for n, axis in zip(self.heights.shape, window, strict=True)
        )
        return self._respond(rows[:, None], columns[None])

    @cached_property
    def _response(self) -> Response:
        return self._respond_on(self.maps)

    def at(self, cells: Tensor, climb: Tensor) -> Response:
        """At `climb` km above (n, 2) cells of the whole grid, with the mean and the amplitudes as
        differences from those of the cells themselves."""
        rows, columns = (cells.cpu() - torch.tensor(self.origin)).T[:, None]
        own, cell = (self._respond(rows, columns, above) for above in (climb.cpu(), 0.0))
        shift = STANDARD_LAPSE * climb.cpu() + own.mean[0] - cell.mean[0]
        return Response(shift, own.noise[0], (own.amplitudes - cell.amplitudes)[:, 0])

    @cached_property
    def _block_means(self) -> Tensor:
        """(1 + map, coarse y, coarse x): of the network's mean, then of its maps."""
        step = max(1, int(min(self.grid.factor) / SAMPLES_PER_BLOCK))
        rows, columns = (slice((step // 2 - start) % step, None, step) for start in self.origin)
        sample = self._respond_on((rows, columns))
        maps = torch.cat([sample.mean[None], sample.amplitudes])
        maps = maps.where(self.heights[rows, columns].isfinite(), math.nan)
        grid = self.grid.cut((rows, columns))
        means = torch.stack([grid.block_mean(values) for values in maps])
        return means if means.isfinite().any() else torch.zeros_like(means)

    @cached_property
    def resolved(self) -> Tensor:
        """(map, y, x): the part of each map that a coarse field could hold.

        That is its block means if the field is exact, and for a real model only their broad part.
        """
        blocks = self._block_means[1:]
        broad = masked_like(torch.stack([blur(means, STRUCTURE_CELLS) for means in blocks]), blocks)
        return self.grid.cut(self.maps).interpolate(torch.lerp(blocks, broad, self._doubt))

    @property
    def mean(self) -> Tensor:
        """(y, x): the network's own field, for 0 degC at sea level."""
        return STANDARD_LAPSE * self.heights[self.maps] + self._response.mean

    @property
    def _doubt(self) -> float:
        """A coarse field whose error is stated to be small is believed in all its parts."""
        return 1.0 if self.coarse_error is None else min(self.coarse_error / REAL_ERROR, 1.0)

    def structure(self, guess: Tensor, correction: Tensor, lapse: Tensor) -> Tensor:
        """(y, x): what a prior mean has beyond its broad level, its lapse rate and the network's.

        That mean is a first guess plus a correction, whose broad part may be a learned bias.
        """
        assert self.coarse is not None
        heights, own = self.grid.block_mean(self.heights), self._block_means[0]
        level = self.coarse - STANDARD_LAPSE * heights - own
        broad = [blur(values, STRUCTURE_CELLS) for values in (level, masked_like(heights, level))]
        grid = self.grid.cut(self.maps)
        level, height = grid.interpolate(torch.stack(broad))
        bias = blur(grid.block_mean(masked_like(correction, guess)), STRUCTURE_CELLS)
        background = guess + correction - grid.interpolate(bias)
        slope = (lapse - STANDARD_LAPSE) * (self.heights[self.maps] - height)
        return (background - level - slope - self.mean).nan_to_num()

    @cached_property
    def distrust(self) -> Tensor:
        """(y, x): the share of that structure that is taken out before any station is seen."""
        axes = zip(self.maps, self.origin, strict=True)
        rows, columns = (torch.arange(axis.start, axis.stop) + start for axis, start in axes)
        span = self.landform.span(rows[:, None], columns[None])
        return self._doubt * DISTRUST * span / (span + RUGGED_KM)

    def terms(self, structure: Tensor | None) -> list[tuple[Term, Tensor]]:
        """With their maps, (rank, y, x). Without a coarse field there is no `structure`."""
        network, (height, width) = self.network, self.cell_km
        maps = list(self._response.amplitudes.split(network.ranks))
        lengths = network.log_km.exp().tolist()
        if structure is None:
            maps.append(torch.full_like(self.mean, UNKNOWN_LEVEL)[None])
        else:
            *shares, wrong, bias = (self._doubt * network.coarse_errors).tolist()
            parts = zip(maps, self.resolved.split(network.ranks), shares, strict=True)
            maps = [phi - (1 - missed) * resolved for phi, resolved, missed in parts]
            maps += [wrong * structure[None], torch.full_like(structure, bias)[None]]
            lengths.append(STRUCTURE_KM)
        kernels = [Kernel(km / math.sqrt(height * width), width / height) for km in lengths]
        kernels.append(Kernel(math.inf, width / height))
        return [
            (Term(f"air {number}", kernel, "air", len(phi)), phi)
            for number, (kernel, phi) in enumerate(zip(kernels, maps, strict=True))
        ]
