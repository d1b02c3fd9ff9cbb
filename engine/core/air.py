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
from finefield.core.regrid import CoarseMap, Lines, blur, masked_like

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
    """Its tensors cover a case's maps and their surroundings."""

    network: StationNetwork
    landform: Landform
    lines: Lines  # the surroundings' rows and columns, on the whole grid
    sample: Lines  # of the surroundings: where the maps' block means are taken
    maps: Window  # of the surroundings
    grid: CoarseMap
    grid_of_maps: CoarseMap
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
            self.landform.at(self.lines[0][rows, 0], self.lines[1][0, columns]),
            self.moment[:, rows, columns],
            math.sqrt(math.prod(self.cell_km)),
        )
        return self.network(inputs, height)

    @cached_property
    def _response(self) -> Response:
        rows, columns = (
            torch.arange(axis.start, axis.stop, device=self.heights.device) for axis in self.maps
        )
        return self._respond(rows[:, None], columns[None])

    def at(self, cells: Tensor, climb: Tensor) -> Response:
        """At `climb` km above (n, 2) cells of the whole grid, with the mean and the amplitudes as
        differences from those of the cells themselves."""
        rows, columns = (
            torch.searchsorted(line.flatten(), wanted.contiguous())[None]
            for line, wanted in zip(self.lines, cells.T, strict=True)
        )
        own, cell = (self._respond(rows, columns, above) for above in (climb, 0.0))
        shift = STANDARD_LAPSE * climb + own.mean[0] - cell.mean[0]
        return Response(shift, own.noise[0], (own.amplitudes - cell.amplitudes)[:, 0])

    @cached_property
    def _block_means(self) -> Tensor:
        """(1 + map, coarse y, coarse x): of the network's mean, then of its maps."""
        response = self._respond(*self.sample)
        maps = torch.cat([response.mean[None], response.amplitudes])
        means = self.grid.cut(self.sample).block_mean(masked_like(maps, self.heights[self.sample]))
        return means.where(means.isfinite().any(), 0)

    @cached_property
    def resolved(self) -> Tensor:
        """(map, y, x): the part of each map that a coarse field could hold.

        That is its block means if the field is exact, and for a real model only their broad part.
        """
        blocks = self._block_means[1:]
        broad = masked_like(blur(blocks, STRUCTURE_CELLS), blocks)
        return self.grid_of_maps.interpolate(torch.lerp(blocks, broad, self._doubt))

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
        broad = blur(torch.stack([level, masked_like(heights, level)]), STRUCTURE_CELLS)
        grid = self.grid_of_maps
        level, height = grid.interpolate(broad)
        bias = blur(grid.block_mean(masked_like(correction, guess)), STRUCTURE_CELLS)
        background = guess + correction - grid.interpolate(bias)
        slope = (lapse - STANDARD_LAPSE) * (self.heights[self.maps] - height)
        return (background - level - slope - self.mean).nan_to_num()

    @cached_property
    def distrust(self) -> Tensor:
        """(y, x): the share of that structure that is taken out before any station is seen."""
        span = self.landform.span(self.lines[0][self.maps[0]], self.lines[1][:, self.maps[1]])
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
