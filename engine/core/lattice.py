"""Correlations applied and drawn by FFT, on a lattice as coarse as each one allows.

Nodes lie on multiples of the stride, counted on the whole grid, so every tile uses the same ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.kernels import Kernel, fast_size, ground_scale
from finefield.core.noise import Noise
from finefield.core.observations import Window

Operator = Callable[[Tensor], Tensor]
# Nodes per correlation length. Interpolating a draw loses a thousandth of its variance. A product
# needs the most under nearly exact stations, whose weights are large and of alternating sign.
DRAW_NODES = 6
FEWEST_NODES, PRODUCT_NODES = 3, 12
PRODUCT_ERROR = 0.005
DRAW_MARGIN = 4  # lengths of noise drawn around a window
STENCIL = (-1, 0, 1, 2)
RUN = 32  # cells that one matrix product interpolates to
KEPT_SPECTRA, LARGEST_KEPT = 48, 1 << 20  # how many, and the nodes of each


def product_stride(kernel: Kernel, signal: float, noise: float) -> int:
    """For a term of variance `signal`, under stations whose errors have at least variance `noise`.

    Cubic interpolation misses about 0.35 / nodes³ of a Matérn kernel, and the stations' weights
    magnify that by signal / noise. This keeps the result within `PRODUCT_ERROR` of their error.
    """
    needed = math.cbrt(0.35 * signal / noise / PRODUCT_ERROR) if noise else math.inf
    return kernel.stride(min(max(needed, FEWEST_NODES), PRODUCT_NODES))


def cubic(offsets: Tensor) -> Tensor:
    """Keys' kernel with a = -1/2. Torch's bicubic has -3/4, which ripples on a smooth field."""
    offsets = offsets.abs()
    near = (1.5 * offsets - 2.5) * offsets**2 + 1
    far = -0.5 * (offsets - 1) * functional.relu(2 - offsets) ** 2
    return torch.where(offsets < 1, near, far)


@lru_cache(maxsize=128)
def _upsampling(start: int, stop: int, stride: int, device: torch.device) -> tuple[Tensor, slice]:
    """Cubic interpolation along one axis: a (cell, node) matrix, and the nodes that it needs."""
    nodes = slice(start // stride - 1, (stop - 1) // stride + 3)
    offsets = torch.arange(start, stop)[:, None] / stride - torch.arange(nodes.start, nodes.stop)
    return cubic(offsets).to(device), nodes


def _upsample_rows(nodes: Tensor, cells: slice, stride: int) -> Tensor:
    """(..., node, x) -> (..., cell, x), as by `_upsampling`, but without most of its zeros."""
    if stride > RUN // 4:
        return _upsampling(cells.start, cells.stop, stride, nodes.device)[0] @ nodes
    band, step = _upsampling(0, RUN, stride, nodes.device)[0], RUN // stride
    padded = functional.pad(nodes, (0, 0, 0, (3 - nodes.shape[-2]) % step))
    runs = band @ padded.unfold(-2, step + 3, step).mT
    return runs.flatten(-3, -2).narrow(-2, cells.start % stride, cells.stop - cells.start)


def _spectrum(kernel: Kernel, torus: tuple[int, ...], stride: int, device: torch.device) -> Tensor:
    """Transposed, as `convolve` takes it."""
    return kernel.spectrum(torus, stride, device).T.contiguous()


def _root(kernel: Kernel, torus: tuple[int, ...], stride: int, device: torch.device) -> Tensor:
    return kernel.spectrum(torus, stride, device).real.clamp(min=0).sqrt().to(torch.cfloat)


# Every date of a series, and most tiles, need the same ones.
_kept_spectrum, _kept_root = lru_cache(KEPT_SPECTRA)(_spectrum), lru_cache(KEPT_SPECTRA)(_root)


@dataclass(frozen=True)
class Lattice:
    kernel: Kernel
    stride: int
    first: tuple[int, ...]  # the row and column of its first node, in nodes
    shape: tuple[int, ...]
    device: torch.device

    @classmethod
    def covering(
        cls, kernel: Kernel, window: Window, device: torch.device, stride: int | None = None
    ) -> Lattice:
        """For products with the kernel, between any cells of a window of the whole grid."""
        if kernel.is_uniform:
            return cls(kernel, 1, (0, 0), (1, 1), device)
        stride = stride or kernel.stride(PRODUCT_NODES)
        before, after = (0, 1) if stride == 1 else (1, 3)
        first = tuple(axis.start // stride - before for axis in window)
        ends = ((axis.stop - 1) // stride + after for axis in window)
        shape = tuple(end - start for start, end in zip(first, ends, strict=True))
        return cls(kernel, stride, first, shape, device)

    @classmethod
    def for_draws(cls, kernel: Kernel, window: Window, device: torch.device) -> Lattice:
        """With a margin, so that the nodes can be taken as a torus."""
        if kernel.is_uniform or not kernel.length:
            return cls.covering(kernel, window, device)
        stride = kernel.stride(DRAW_NODES)
        margin = math.ceil(DRAW_MARGIN * kernel.length / stride / min(ground_scale(kernel.aspect)))
        first = tuple(axis.start // stride - margin for axis in window)
        shape = tuple(fast_size((a.stop - a.start) / stride + 2 * margin + 2) for a in window)
        return cls(kernel, stride, first, shape, device)

    @cached_property
    def _padded_spectrum(self) -> Tensor:
        """Transposed, on a torus so padded that the kernel cannot wrap around the lattice."""
        reaches = (self.kernel.reach / self.stride / ground_scale(self.kernel.aspect)).tolist()
        torus = tuple(fast_size(n + min(n, r)) for n, r in zip(self.shape, reaches, strict=True))
        make = _kept_spectrum if math.prod(torus) <= LARGEST_KEPT else _spectrum
        return make(self.kernel, torus, self.stride, self.device)

    def convolve(self, nodes: Tensor) -> Tensor:
        """(..., y, x) -> the same shape."""
        if self.kernel.is_uniform or not self.kernel.length:
            return nodes
        # Axis by axis, so that the rows of padding are never transformed.
        (height, width), (across, down) = self.shape, self._padded_spectrum.shape
        columns = torch.fft.fft(torch.fft.rfft(nodes, 2 * across - 2).mT, down)
        columns = torch.fft.ifft(columns.mul_(self._padded_spectrum))[..., :height]
        return torch.fft.irfft(columns.mT)[..., :width]

    @cached_property
    def _root_spectrum(self) -> Tensor:
        make = _kept_root if math.prod(self.shape) <= LARGEST_KEPT else _root
        return make(self.kernel, self.shape, self.stride, self.device)

    def draw(self, noise: Noise, purposes: list[str]) -> Tensor:
        """(member, purpose, y, x): independent Gaussian fields of unit variance on the nodes."""
        white = noise.fields(purposes, self.first, self.shape)
        if self.kernel.is_uniform or not self.kernel.length:
            return white
        return torch.fft.irfft2(torch.fft.rfft2(white).mul_(self._root_spectrum), self.shape)

    def _matrices(self, window: Window) -> tuple[list[Tensor], Window]:
        """For each axis, the interpolation to a window's cells and the nodes that it needs."""
        found = [_upsampling(axis.start, axis.stop, self.stride, self.device) for axis in window]
        return [matrix for matrix, _ in found], self._own([nodes for _, nodes in found])

    def _own(self, nodes: Window | list[slice]) -> Window:
        rows, columns = (
            slice(a.start - n, a.stop - n) for a, n in zip(nodes, self.first, strict=True)
        )
        return rows, columns

    def to_window(self, nodes: Tensor, window: Window) -> Tensor:
        """(..., y, x) on the nodes -> on the window's cells, or (..., 1, 1) if uniform."""
        if self.kernel.is_uniform:
            return nodes
        if self.stride == 1:
            return nodes[..., *self._own(window)]
        needed = nodes[..., *self._matrices(window)[1]]
        wide = _upsample_rows(needed.mT, window[1], self.stride).mT
        return _upsample_rows(wide, window[0], self.stride)

    def from_window(self, fields: Tensor, window: Window) -> Tensor:
        """The transpose of `to_window`."""
        if self.kernel.is_uniform:
            return fields.sum((-2, -1), keepdim=True)
        nodes = fields.new_zeros(*fields.shape[:-2], *self.shape)
        if self.stride == 1:
            nodes[..., *self._own(window)] = fields
        else:
            (down, across), needed = self._matrices(window)
            nodes[..., *needed] = down.T @ fields @ across
        return nodes

    def stencils(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """(n, 2) cells -> the flat nodes around each and their weights, both (n, 16 or 1)."""
        if self.kernel.is_uniform:
            cells = torch.zeros_like(cells)
        steps = cells.new_tensor(STENCIL if self.stride > 1 else (0,))
        nodes = cells[..., None] // self.stride + steps
        down, across = cubic(cells[..., None] / self.stride - nodes).unbind(1)
        rows, columns = (nodes - cells.new_tensor(self.first)[:, None]).unbind(1)
        flat = rows[:, :, None] * self.shape[1] + columns[:, None]
        return flat.flatten(1), (down[:, :, None] * across[:, None]).flatten(1)

    def to_cells(self, nodes: Tensor, stencils: tuple[Tensor, Tensor]) -> Tensor:
        """(..., y, x) on the nodes -> (..., n)."""
        flat, weights = stencils
        table = nodes.reshape(-1, math.prod(self.shape)).T.contiguous()
        values = functional.embedding_bag(flat, table, mode="sum", per_sample_weights=weights)
        return values.T.reshape(*nodes.shape[:-2], len(flat))

    def from_cells(self, values: Tensor, stencils: tuple[Tensor, Tensor]) -> Tensor:
        """The transpose of `to_cells`."""
        flat, weights = stencils
        nodes = values.new_zeros(*values.shape[:-1], math.prod(self.shape))
        nodes.index_add_(-1, flat.flatten(), (values[..., None] * weights).flatten(-2))
        return nodes.unflatten(-1, self.shape)
