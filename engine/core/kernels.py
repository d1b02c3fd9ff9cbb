"""Stationary correlations on a grid, applied by FFT."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from finefield.core.noise import Noise

Shape = tuple[int, ...]
CPU = torch.device("cpu")
MATERN_REACH = 7  # lengths; the correlation there is 7e-5
DRAW_MARGIN = 4  # lengths of noise drawn around a window
DRAW_NODES = 6  # per length; interpolating between them loses a thousandth of the variance


def ground_scale(aspect: float) -> Tensor:
    """(2,): what turns (row, column) into even units, for cells `aspect` times as wide as high."""
    return torch.tensor([aspect**-0.5, aspect**0.5])


def distances(places: Tensor, aspect: float) -> Tensor:
    """(..., n, 2) rows and columns -> (..., n, n) distances in mean cell sides."""
    down, across = (axis[..., None] - axis[..., None, :] for axis in places.float().unbind(-1))
    return down.square_().div_(aspect).addcmul_(across, across, value=aspect).sqrt_()


def matern(apart: Tensor, length: Tensor | float) -> Tensor:
    """The Matérn correlation of order 3/2."""
    exponent = (apart * (-math.sqrt(3) / length)).clamp_(min=-30)  # `exp` underflows slowly
    decay = exponent.exp()
    return decay.addcmul(decay, exponent, value=-1)


def _fast_size(cells: float) -> int:
    return 8 * next_fast_len(math.ceil(cells / 8), real=True)


def _torus_distances(torus: Shape, aspect: float, device: torch.device) -> Tensor:
    y, x = (torch.fft.fftfreq(n, 1 / n, device=device) for n in torus)
    return (y[:, None] ** 2 / aspect + x**2 * aspect).sqrt_()


@dataclass(frozen=True, eq=False)
class Kernel:
    """A correlation as a function of distance, on a grid. An infinite reach makes it one."""

    correlation: Callable[[Tensor], Tensor]
    reach: float
    shape: Shape
    aspect: float
    device: torch.device = CPU
    stride: int = 1  # it is smooth enough to be interpolated between nodes this far apart

    @cached_property
    def spectrum(self) -> Tensor:
        """Its rfft2, transposed, on a torus so padded that it cannot wrap around the grid."""
        reaches = (self.reach / ground_scale(self.aspect)).tolist()
        torus = tuple(_fast_size(n + min(n, r)) for n, r in zip(self.shape, reaches, strict=True))
        periodic = self.correlation(_torus_distances(torus, self.aspect, self.device))
        return torch.fft.rfft2(periodic).T.contiguous()

    def convolve(self, fields: Tensor) -> Tensor:
        """(batch, y, x) -> (batch, y, x)."""
        if math.isinf(self.reach):
            return fields.sum((1, 2), keepdim=True).expand_as(fields)
        # Axis by axis, so that the rows of padding are never transformed.
        (_, height, width), (across, down) = fields.shape, self.spectrum.shape
        columns = torch.fft.fft(torch.fft.rfft(fields, 2 * across - 2).mT, down)
        columns = torch.fft.ifft(columns.mul_(self.spectrum))[..., :height]
        return torch.fft.irfft(columns.mT)[..., :width]


UNIFORM = Kernel(torch.ones_like, math.inf, (), 1.0)


@dataclass(frozen=True)
class MaternField:
    """A Gaussian field of unit variance on a window. An infinite length makes it uniform."""

    length: float
    origin: Shape
    shape: Shape
    aspect: float
    device: torch.device

    @cached_property
    def kernel(self) -> Kernel:
        if math.isinf(self.length):
            return UNIFORM
        correlation, reach = partial(matern, length=self.length), MATERN_REACH * self.length
        return Kernel(correlation, reach, self.shape, self.aspect, self.device, self._stride)

    @property
    def _stride(self) -> int:
        return 2 ** max(0, math.floor(math.log2(self.length / DRAW_NODES)))

    @cached_property
    def _lattice(self) -> tuple[int, Shape, Shape, Tensor]:
        """The nodes that a draw is made on: stride, first node, count, and the noise's filter."""
        stride = self._stride
        margin = math.ceil(DRAW_MARGIN * self.length / stride / min(ground_scale(self.aspect)))
        first = tuple(start // stride - margin for start in self.origin)
        torus = tuple(_fast_size(n / stride + 2 * margin + 2) for n in self.shape)
        periodic = matern(_torus_distances(torus, self.aspect, self.device), self.length / stride)
        root = torch.fft.rfft2(periodic).real.clamp(min=0).sqrt()
        return stride, first, torus, root

    def draw(self, noise: Noise, purpose: str) -> Tensor:
        """(member, y, x), or (member, 1, 1) if uniform."""
        if math.isinf(self.length):
            return noise.field(purpose, (0, 0), (1, 1))
        stride, first, torus, root = self._lattice
        white = noise.field(purpose, first, torus)
        nodes = torch.fft.irfft2(torch.fft.rfft2(white).mul_(root), torus)
        rows, columns = (
            slice(start - stride * node, start - stride * node + n)
            for start, node, n in zip(self.origin, first, self.shape, strict=True)
        )
        if stride == 1:
            return nodes[:, rows, columns]
        (down, tall), (across, wide) = (
            _upsampling(axis.start, axis.stop, stride, self.device) for axis in (rows, columns)
        )
        return down @ nodes[:, tall, wide] @ across.T


@lru_cache(maxsize=32)
def _upsampling(start: int, stop: int, stride: int, device: torch.device) -> tuple[Tensor, slice]:
    """Cubic interpolation along one axis: a (cell, node) matrix, and the nodes that it needs."""
    nodes = slice(start // stride - 1, (stop - 1) // stride + 3)
    offsets = torch.arange(start, stop)[:, None] / stride - torch.arange(nodes.start, nodes.stop)
    return cubic(offsets).to(device), nodes


def cubic(offsets: Tensor) -> Tensor:
    """Keys' kernel with a = -1/2. Torch's bicubic has -3/4, which ripples on a smooth field."""
    offsets = offsets.abs()
    near = (1.5 * offsets - 2.5) * offsets**2 + 1
    far = -0.5 * (offsets - 1) * functional.relu(2 - offsets) ** 2
    return torch.where(offsets < 1, near, far)
