"""Vecchia's (1988) approximation: each station, given only its nearest earlier ones.

It gives a likelihood and a sparse inverse of the stations' covariance in linear time.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.keeping import kept
from finefield.core.kernels import ground_scale

NEIGHBOURS = 20


class Groups(NamedTuple):
    """Each station's neighbours, then the station itself; the groups are in random order."""

    stations: Tensor  # (group, NEIGHBOURS + 1)
    present: Tensor  # the same shape; False for the neighbours that an early station lacks

    def first(self, count: int) -> Groups:
        return Groups(self.stations[:count], self.present[:count])

    def masked(self, blocks: Tensor) -> Tensor:
        """(..., group, n, n) covariances with the absent neighbours' entries zeroed."""
        return blocks * (self.present[:, :, None] & self.present[:, None])

    def factor(self, blocks: Tensor) -> Tensor:
        """The Cholesky factors of masked blocks, in double precision."""
        blocks = blocks.double()
        diagonal = blocks.diagonal(dim1=-2, dim2=-1)
        diagonal.mul_(1 + 1e-6).add_(~self.present)  # the blocks were rounded to single precision
        return torch.linalg.cholesky(blocks)


@kept
def find_groups(cells: Tensor, aspect: float) -> Groups:
    """`cells` is (station, 2). A random order puts far neighbours in the early groups."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(cells))
    points = (cells.cpu() * ground_scale(aspect)).numpy()[order]
    own = np.arange(len(cells))[:, None]
    nearest = np.tile(own, NEIGHBOURS + 1)
    stop = len(cells)
    while stop > 1:
        # Half of the tree at least is earlier, so thrice the neighbours hold enough earlier ones.
        start, count = stop // 2, min(3 * NEIGHBOURS, stop)
        found = KDTree(points[:stop]).query(points[start:stop], count)[1]
        earlier_first = np.argsort(found >= own[start:stop], axis=1, kind="stable")[:, :NEIGHBOURS]
        nearest[start:stop, : earlier_first.shape[1]] = np.take_along_axis(found, earlier_first, 1)
        stop = start
    present = nearest < own
    present[:, -1] = True
    shuffle = rng.permutation(len(cells))
    arrays = order[nearest][shuffle], present[shuffle]
    return Groups(*(torch.from_numpy(array).to(cells.device) for array in arrays))


def whitening(factor: Tensor) -> Tensor:
    """(group, n): weights that turn a group's values into its last one's standardised surprise."""
    last = torch.zeros_like(factor[..., :1])
    last[:, -1] = 1
    return torch.linalg.solve_triangular(factor.mT, last, upper=True)[..., 0]
