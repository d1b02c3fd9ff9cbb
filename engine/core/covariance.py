"""C(a, b) = Σ_k φ_k(a) φ_k(b) K_k(a - b) + ν(a)² [a = b], on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from finefield.core.kernels import Kernel, distances


@dataclass(frozen=True, eq=False)
class Covariance:
    amplitudes: Tensor  # (term, y, x): φ
    kernels: tuple[Kernel, ...]
    nugget: Tensor  # (y, x): ν
    aspect: float

    def scaled(self, scales: Tensor) -> "Covariance":
        """With each term's standard deviation, and last the nugget's, multiplied by `scales`."""
        amplitudes = self.amplitudes * scales[:-1, None, None]
        return replace(self, amplitudes=amplitudes, nugget=self.nugget * scales[-1])

    def multiply(self, fields: Tensor) -> Tensor:
        """C times each of (batch, y, x)."""
        product = fields * self.nugget**2
        for phi, kernel in zip(self.amplitudes, self.kernels, strict=True):
            product.addcmul_(phi, kernel.convolve(phi * fields))
        return product

    def places(self, cells: Tensor) -> Tensor:
        """Rows and columns to measure distances by."""
        return cells

    def terms_among(self, cells: Tensor) -> Iterator[Tensor]:
        """(..., n, 2) rows and columns -> each term's (..., n, n) matrix; not the nugget's."""
        apart = distances(self.places(cells), self.aspect)
        rows, columns = cells.unbind(-1)
        for phi, kernel in zip(self.amplitudes[:, rows, columns], self.kernels, strict=True):
            yield kernel.correlation(apart).mul_(phi[..., None]).mul_(phi[..., None, :])

    def among(self, cells: Tensor) -> Tensor:
        """(..., n, 2) distinct cells -> (..., n, n)."""
        matrix = torch.diag_embed(self.nugget[cells.unbind(-1)] ** 2)
        for term in self.terms_among(cells):
            matrix += term
        return matrix
