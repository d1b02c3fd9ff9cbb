"""Stationary correlations between the cells of a grid."""

import math
from dataclasses import dataclass

import torch
from scipy.fft import next_fast_len
from torch import Tensor

MATERN_REACH, EXPONENTIAL_REACH = 7, 12  # lengths; the correlations there are under 1e-4


def ground_scale(aspect: float) -> Tensor:
    """(2,): what turns (row, column) into even units, for cells `aspect` times as wide as high."""
    return torch.tensor([aspect**-0.5, aspect**0.5])


def distances(places: Tensor, aspect: float, others: Tensor | None = None) -> Tensor:
    """(..., n, 2) rows and columns -> (..., n, n) in cell sides, or (..., n, m) to `others`."""
    others = places if others is None else others
    down, across = (
        ours[..., None] - theirs[..., None, :]
        for ours, theirs in zip(places.float().unbind(-1), others.float().unbind(-1), strict=True)
    )
    return down.square_().div_(aspect).addcmul_(across, across, value=aspect).sqrt_()


def matern(apart: Tensor, length: Tensor | float) -> Tensor:
    """The Matérn correlation of order 3/2."""
    # In powers of two, which are quicker. The limit avoids their slow underflow.
    exponent = (apart * (-math.sqrt(3) / math.log(2) / length)).clamp_(min=-44)
    decay = exponent.exp2()
    return decay.addcmul(decay, exponent, value=-math.log(2))


def fast_size(cells: float) -> int:
    """A size of at least `cells` whose FFT is quick."""
    return 8 * next_fast_len(math.ceil(cells / 8), real=True)


@dataclass(frozen=True)
class Kernel:
    """A correlation as a function of distance: Matérn 3/2, or exponential if it is not `smooth`."""

    length: float  # in mean cell sides. Zero leaves each cell alone, and infinity joins them all.
    aspect: float
    smooth: bool = True

    def correlation(self, apart: Tensor) -> Tensor:
        if self.length == 0:
            return (apart == 0).to(apart.dtype)
        if self.is_uniform:
            return torch.ones_like(apart)
        return matern(apart, self.length) if self.smooth else torch.exp(apart / -self.length)

    @property
    def is_uniform(self) -> bool:
        return math.isinf(self.length)

    @property
    def reach(self) -> float:
        """The distance beyond which cells count as independent."""
        return self.length * (MATERN_REACH if self.smooth else EXPONENTIAL_REACH)

    def stride(self, nodes_per_length: float) -> int:
        """Cells between the nodes of a lattice that is at least this fine; a power of two."""
        if self.is_uniform or not self.smooth or self.length < nodes_per_length:
            return 1
        return 2 ** math.floor(math.log2(self.length / nodes_per_length))

    def spectrum(self, torus: tuple[int, ...], stride: int, device: torch.device) -> Tensor:
        """The rfft2 of the correlation on a torus of nodes that lie `stride` cells apart."""
        y, x = (torch.fft.fftfreq(n, 1 / n, device=device) for n in torus)
        apart = (y[:, None] ** 2 / self.aspect + x**2 * self.aspect).sqrt_()
        return torch.fft.rfft2(self.correlation(stride * apart))
