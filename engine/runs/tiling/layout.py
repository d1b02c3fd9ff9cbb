"""Cutting a domain into tiles, each of which lies in one chunk of the result."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from finefield.core.case import widen
from finefield.core.observations import Window, inside
from finefield.data.domain import Domain, shape_of
from finefield.data.scene import Scene
from finefield.runs.frame import positions

TILE = 512
SMALLEST_TILE, LARGEST_TILE = 32, 2048
ONE_PIECE = 1.4  # tiles' worth of cells, below which halos would cost more than tiles save
# Cells around a tile that the denoiser, and that the background network, must see for their
# outputs inside it to be those of the whole domain; then coarse cells for the first guess.
DENOISER_MARGIN, BACKGROUND_MARGIN, COARSE_MARGIN = 28, 48, 4
CONSERVING_MARGIN = 2  # coarse cells, over which exact block means are restored


@dataclass(frozen=True)
class Tile:
    number: int
    core: Window  # of the output grid
    owned: Window  # the cells whose stations are its own: the core, and the domain's halo
    chunk: tuple[int, int]  # its row and column among the result's chunks
    chunk_shape: tuple[int, int]

    def owns(self, places: Tensor) -> Tensor:
        return inside(places, self.owned)

    def scene(self, domain: Domain, stride: int, device: torch.device, *, exact: bool) -> Scene:
        """With margins that stop at the domain's own edges, so that those are as in one piece."""

        def around(window: Window, margin: float, limit: Window, step: int = 1) -> Window:
            wide = widen(window, round(margin), step, domain.fine.shape)
            rows, columns = (
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(wide, limit, strict=True)
            )
            return rows, columns

        extra = CONSERVING_MARGIN * domain.reach if exact else 0
        region = around(self.core, max(DENOISER_MARGIN, extra), domain.region)
        maps = around(self.owned, BACKGROUND_MARGIN + extra, domain.maps, stride)
        surroundings = around(maps, COARSE_MARGIN * max(domain.factor), domain.surroundings)
        return Scene.cut(domain, region, maps, surroundings, device)


def _runs(places: np.ndarray, side: int) -> list[slice]:
    """Cells that stay neighbours in one chunk. A result may run backward, or wrap at a meridian."""
    breaks = (np.diff(places // side) != 0) | (np.abs(np.diff(places)) != 1)
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(places)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def lay_out(domain: Domain, size: int) -> list[Tile]:
    if domain.cells <= ONE_PIECE * size**2:
        return [Tile(0, domain.region, domain.maps, (0, 0), shape_of(domain.region))]
    axes, sides = [], []
    for places, region, maps in zip(positions(domain), domain.region, domain.maps, strict=True):
        count = len(places)
        even = count / math.ceil(count / size)  # the side of tiles that are all equal
        sides.append(side := min(size, count, 16 * math.ceil(even / 16)))
        pieces = []
        for run in _runs(places, side):
            start, stop = region.start + run.start, region.start + run.stop
            owned = slice(
                start if run.start else maps.start, stop if run.stop < count else maps.stop
            )
            pieces.append((slice(start, stop), owned, int(places[run.start]) // side))
        axes.append(pieces)
    pairs, shape = enumerate(itertools.product(*axes)), (sides[0], sides[1])
    return [Tile(n, (y[0], x[0]), (y[1], x[1]), (y[2], x[2]), shape) for n, (y, x) in pairs]
