"""Stationary correlations on a grid, applied by FFT."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from finefield.noise import Noise

Shape = tuple[int, ...]
MATERN_REACH = 7  # lengths; the correlation there is 7e-5
DRAW_MARGIN = 4  # lengths of noise drawn around a window
DRAW_NODES = 6  # per length; interpolating between them loses a thousandth of the variance


def ground_scale(aspect: float) -> Tensor:
    """(2,): what turns (row, column) into even units, for cells `aspect` times as wide as high."""
    return torch.tensor([aspect**-0.5, aspect**0.5])


def distance(offsets: Tensor, aspect: float) -> Tensor:
    """(..., 2) offsets in rows and columns -> (...) distances in mean cell sides."""
    return (offsets * ground_scale(aspect).to(offsets.device)).square().sum(-1).sqrt()


def matern(distances: Tensor, length: Tensor | float) -> Tensor:
    """The Matérn correlation of order 3/2."""
    scaled = distances * (math.sqrt(3) / length)
    return (1 + scaled) * torch.exp(-scaled)


def _fast_size(cells: float) -> int:
    return 8 * next_fast_len(math.ceil(cells / 8), real=True)


def _torus_distances(torus: Shape, aspect: float) -> Tensor:
    scales = ground_scale(aspect)
    y, x = (torch.fft.fftfreq(n) * n * s for n, s in zip(torus, scales, strict=True))
    return torch.hypot(y[:, None], x)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A correlation as a function of the offset between two cells of a grid."""

    table: Tensor  # (y, x): at each absolute offset
    spectrum: Tensor | None  # rfft2 on the padded torus; None for a correlation of one throughout
    correlation: Callable[[Tensor], Tensor] = torch.ones_like  # of distance
    reach: float = math.inf
    stride: int = 1  # it is smooth enough to be interpolated between nodes this far apart

    @classmethod
    def of_distance(
        cls, correlation: Callable[[Tensor], Tensor], reach: float, shape: Shape, aspect: float
    ) -> "Kernel":
        """The torus is padded so that a correlation of this reach cannot wrap around the grid."""
        reaches = (reach / ground_scale(aspect)).tolist()
        torus = tuple(_fast_size(n + min(n, r)) for n, r in zip(shape, reaches, strict=True))
        periodic = correlation(_torus_distances(torus, aspect))
        table = periodic[: shape[0], : shape[1]].contiguous()
        return cls(table, torch.fft.rfft2(periodic).real.contiguous(), correlation, reach)

    def to(self, device: torch.device) -> "Kernel":
        spectrum = None if self.spectrum is None else self.spectrum.to(device)
        return replace(self, table=self.table.to(device), spectrum=spectrum)

    def convolve(self, fields: Tensor) -> Tensor:
        """(batch, y, x) -> (batch, y, x)."""
        if self.spectrum is None:
            return fields.sum((1, 2), keepdim=True).expand_as(fields)
        torus = self.spectrum.shape[0], 2 * self.spectrum.shape[1] - 2
        transformed = torch.fft.rfft2(fields, torus).mul_(self.spectrum)
        return torch.fft.irfft2(transformed, torus)[:, : fields.shape[1], : fields.shape[2]]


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
            return Kernel(torch.ones(self.shape, device=self.device), None)
        correlation, reach = partial(matern, length=self.length), MATERN_REACH * self.length
        kernel = Kernel.of_distance(correlation, reach, self.shape, self.aspect)
        return replace(kernel, stride=self._stride).to(self.device)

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
        periodic = matern(stride * _torus_distances(torus, self.aspect), self.length)
        root = torch.fft.rfft2(periodic).real.clamp(min=0).sqrt()
        return stride, first, torus, root.to(self.device)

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
        down, across = (_upsampling(n, stride, self.device) for n in torus)
        return down[rows] @ nodes @ across[columns].T


@lru_cache(maxsize=16)
def _upsampling(nodes: int, stride: int, device: torch.device) -> Tensor:
    """(nodes * stride, nodes): cubic interpolation along one axis."""
    return cubic(torch.arange(nodes * stride)[:, None] / stride - torch.arange(nodes)).to(device)


def cubic(offsets: Tensor) -> Tensor:
    """Keys' kernel with a = -1/2. Torch's bicubic has -3/4, which ripples on a smooth field."""
    offsets = offsets.abs()
    near = (1.5 * offsets - 2.5) * offsets**2 + 1
    far = -0.5 * (offsets - 1) * functional.relu(2 - offsets) ** 2
    return torch.where(offsets < 1, near, far)
