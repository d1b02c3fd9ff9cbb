"""C(a, b) = Σ_k φ_k(a)·φ_k(b) K_k(a - b), on a window of a grid or at scattered cells.

Each term k has one kernel and one or more maps φ, which scale independent random fields. The last
term is the nugget, whose kernel leaves each cell alone.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from finefield.core.keeping import kept
from finefield.core.kernels import Kernel, distances, ground_scale
from finefield.core.lattice import PRODUCT_NODES, Lattice, Operator, product_stride
from finefield.core.observations import Window, inside

PAIRS_PER_NODE = 2  # beyond this, a term's FFT is cheaper than its sparse matrix
MOST_PAIRS = 20_000_000
NODES_AT_ONCE = {"cpu": 1 << 16, "cuda": 1 << 24}  # of all the fields in one FFT
# Where a term comes from, which decides how far a day's stations may rescale it.
Source = Literal["background", "coarse error", "stated coarse error", "air", "added"]


class Term(NamedTuple):
    name: str
    kernel: Kernel
    source: Source = "added"
    rank: int = 1  # how many maps it has

    @property
    def purposes(self) -> list[str]:
        """Of each map's noise."""
        return [self.name, *(f"{self.name}, map {number}" for number in range(1, self.rank))]


@dataclass(frozen=True, eq=False)
class Covariance:
    terms: tuple[Term, ...]
    amplitudes: Tensor  # (map, ...): φ, term after term

    @property
    def aspect(self) -> float:
        return self.terms[0].kernel.aspect

    def by_term(self) -> Iterator[tuple[Term, Tensor]]:
        """Each term with its own maps, (rank, ...)."""
        return zip(self.terms, self.amplitudes.split([t.rank for t in self.terms]), strict=True)

    def only(self, is_kept: Callable[[Term], bool]) -> Self:
        terms, maps = zip(*(pair for pair in self.by_term() if is_kept(pair[0])), strict=True)
        return replace(self, terms=terms, amplitudes=torch.cat(maps))

    def scaled(self, scales: Tensor) -> Self:
        """With each term's standard deviation multiplied by `scales`, (term,)."""
        each = scales.repeat_interleave(scales.new_tensor([t.rank for t in self.terms]).long())
        return replace(self, amplitudes=torch.einsum("m,m...->m...", each, self.amplitudes))


@dataclass(frozen=True, eq=False)
class SiteCovariance(Covariance):
    """Among scattered sites, whose amplitudes are (map, site). Several may share a cell."""

    cells: Tensor  # (site, 2): rows and columns of the whole grid

    def take(self, sites: Tensor) -> SiteCovariance:
        return SiteCovariance(self.terms, self.amplitudes[:, sites], self.cells[sites])

    def joined(self, others: SiteCovariance) -> SiteCovariance:
        amplitudes = torch.cat([self.amplitudes, others.amplitudes], 1)
        return SiteCovariance(self.terms, amplitudes, torch.cat([self.cells, others.cells]))

    @cached_property
    def _stencils(self) -> dict[Lattice, tuple[Tensor, Tensor]]:
        return {}

    def sample(self, lattice: Lattice, nodes: Tensor) -> Tensor:
        """(..., y, x) on a lattice's nodes -> (..., site)."""
        if lattice not in self._stencils:
            self._stencils[lattice] = lattice.stencils(self.cells)
        return lattice.to_cells(nodes, self._stencils[lattice])

    def terms_among(self, sites: Tensor) -> Iterator[Tensor]:
        """(..., n) indices -> each term's (..., n, n) matrix."""
        apart = distances(self.cells[sites], self.aspect)
        for term, maps in self.by_term():
            phi = maps.T[sites]
            products = phi * phi.mT if term.rank == 1 else phi @ phi.mT
            yield products.mul_(term.kernel.correlation(apart))

    def among(self, sites: Tensor) -> Tensor:
        """(..., n) indices -> (..., n, n)."""
        terms = self.terms_among(sites)
        matrix = next(terms)
        for term in terms:
            matrix += term
        return matrix

    def between(self, others: SiteCovariance) -> Tensor:
        """(site, other site)."""
        apart = distances(self.cells, self.aspect, others.cells)
        matrix = torch.zeros_like(apart)
        for (term, ours), (_, theirs) in zip(self.by_term(), others.by_term(), strict=True):
            matrix.addcmul_(ours.T @ theirs, term.kernel.correlation(apart))
        return matrix

    def multiply(self, values: Tensor) -> Tensor:
        """C times each of (batch, site)."""
        return torch.stack([part(values) for part in self._parts]).sum(0)

    @cached_property
    def _parts(self) -> list[Operator]:
        """Each term in the cheaper way: by the pairs of sites in its reach, or on a lattice."""
        tree = KDTree((self.cells.cpu() * ground_scale(self.aspect)).numpy())
        sample = KDTree(tree.data[:: max(1, tree.n // 1000)])
        window = _window_around(self.cells)
        area = math.prod(axis.stop - axis.start for axis in window)
        parts, paired = [], []
        for term, maps in self.by_term():
            pairs = sample.count_neighbors(tree, term.kernel.reach) * tree.n / sample.n / 2
            nodes = area / term.kernel.stride(PRODUCT_NODES) ** 2
            if not term.kernel.is_uniform and pairs <= min(MOST_PAIRS, PAIRS_PER_NODE * nodes):
                paired.append((term.kernel, maps.cpu()))
            else:
                lattice = Lattice.covering(term.kernel, window, maps.device)
                parts.append(_on_lattice(lattice, maps, self.cells))
        return [*parts, _by_pairs(paired, tree, self.cells.device)] if paired else parts


@dataclass(frozen=True, eq=False)
class GridCovariance(Covariance):
    """On a window of the whole grid. Its amplitudes are (map, y, x)."""

    window: Window

    def at(self, cells: Tensor) -> SiteCovariance:
        """Among cells of the whole grid that lie in the window."""
        rows, columns = (cells - cells.new_tensor([axis.start for axis in self.window])).T
        return SiteCovariance(self.terms, self.amplitudes[:, rows, columns], cells)

    @cached_property
    def _lattices(self) -> list[Lattice]:
        device = self.amplitudes.device
        return [Lattice.covering(term.kernel, self.window, device) for term in self.terms]

    def multiply(self, fields: Tensor, sites: SiteCovariance) -> tuple[Tensor, Tensor]:
        """C times each of (batch, y, x): on the window, and at sites that lie in it."""
        on_window, at_sites = (
            torch.zeros_like(fields),
            fields.new_zeros(len(fields), len(sites.cells)),
        )
        for lattice, (_, maps), (_, theirs) in zip(
            self._lattices, self.by_term(), sites.by_term(), strict=True
        ):
            nodes = lattice.convolve(lattice.from_window(maps * fields[:, None], self.window))
            add_scaled(on_window, maps, lattice.to_window(nodes, self.window))
            add_scaled(at_sites, theirs, sites.sample(lattice, nodes))
        return on_window, at_sites

    def from_sites(self, sites: SiteCovariance, noise: float = 0.0) -> Operator:
        """C Hᵀ, from (batch, site) to (batch, y, x). The sites may lie outside the window.

        `noise` is the least variance of the sites' errors. The more it is, the quicker this is.
        """
        variances = torch.stack([maps.square().sum(0) for _, maps in sites.by_term()])
        signals = functional.pad(variances, (0, 1)).amax(1).tolist()
        parts = []
        for (term, maps), (_, theirs), signal in zip(
            self.by_term(), sites.by_term(), signals, strict=True
        ):
            stride = product_stride(term.kernel, signal, noise)
            if found := _reaching(term.kernel, stride, sites.cells, self.window):
                lattice, near, stencils = found
                # A copy, or the cache would hold on to its spectrum.
                parts.append((replace(lattice), maps, near, theirs[:, near], stencils))

        def multiply(values: Tensor) -> Tensor:
            total = values.new_zeros(len(values), *self.amplitudes.shape[1:])
            for lattice, maps, near, theirs, stencils in parts:
                loads = lattice.from_cells(theirs * values[:, None, near], stencils)
                add_scaled(total, maps, lattice.to_window(lattice.convolve(loads), self.window))
            return total

        return multiply


def add_scaled(total: Tensor, maps: Tensor, fields: Tensor) -> None:
    """Adds Σ φ g to `total`, (batch, ...), from (rank, ...) maps and (batch, rank, ...) fields."""
    for phi, field in zip(maps, fields.unbind(1), strict=True):
        total.addcmul_(phi, field)


def _window_around(cells: Tensor, window: Window | None = None) -> Window:
    """The smallest that holds the cells, and `window` too."""
    if window is not None:
        corners = [[axis.start for axis in window], [axis.stop - 1 for axis in window]]
        cells = torch.cat([cells, cells.new_tensor(corners)])
    (top, left), (bottom, right) = cells.amin(0).tolist(), cells.amax(0).tolist()
    return slice(top, bottom + 1), slice(left, right + 1)


def _within_reach(window: Window, kernel: Kernel) -> Window:
    margins = (kernel.reach / ground_scale(kernel.aspect)).clamp(max=1e9).long().tolist()
    rows, columns = (slice(a.start - n, a.stop + n) for a, n in zip(window, margins, strict=True))
    return rows, columns


@kept
def _reaching(
    kernel: Kernel, stride: int, cells: Tensor, window: Window
) -> tuple[Lattice, Tensor, tuple[Tensor, Tensor]] | None:
    """If the kernel reaches the window from some cells: a lattice, those cells' indices, and their
    stencils."""
    near = inside(cells, _within_reach(window, kernel)).nonzero()[:, 0]
    if not len(near):
        return None
    lattice = Lattice.covering(kernel, _window_around(cells[near], window), cells.device, stride)
    return lattice, near, lattice.stencils(cells[near])


def _on_device(matrix: sparse.csr_array, device: torch.device) -> Tensor:
    arrays = matrix.indptr, matrix.indices, matrix.data
    starts, columns, values = (torch.from_numpy(array).to(device) for array in arrays)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    return torch.sparse_csr_tensor(starts, columns, values, matrix.shape, check_invariants=False)


def _interpolation(lattice: Lattice, cells: Tensor) -> tuple[Operator, Operator]:
    """From (rank, site) to the nodes, and back. Sparse matrices pay where sites share nodes."""
    flat, weights = stencils = lattice.stencils(cells)
    if (count := math.prod(lattice.shape)) > flat.numel():
        return partial(lattice.from_cells, stencils=stencils), partial(
            lattice.to_cells, stencils=stencils
        )
    starts = np.arange(0, flat.numel() + 1, flat.shape[1], dtype=np.int32)
    entries = weights.flatten().cpu().numpy(), flat.flatten().int().cpu().numpy(), starts
    matrix = sparse.csr_array(entries, (len(cells), count))
    spread, sample = (_on_device(m, cells.device) for m in (matrix.T.tocsr(), matrix))
    return (
        lambda values: (spread @ values.T.contiguous()).T.reshape(-1, *lattice.shape),
        lambda nodes: (sample @ nodes.flatten(1).T.contiguous()).T,
    )


def _on_lattice(lattice: Lattice, maps: Tensor, cells: Tensor) -> Operator:
    to_nodes, to_sites = _interpolation(lattice, cells)
    rows = max(1, NODES_AT_ONCE[maps.device.type] // (len(maps) * math.prod(lattice.shape)))

    def product(values: Tensor) -> Tensor:
        loads = maps * values[:, None]
        felt = to_sites(lattice.convolve(to_nodes(loads.flatten(0, 1))))
        return (maps * felt.reshape(loads.shape)).sum(1)

    def multiply(values: Tensor) -> Tensor:
        """A few rows at a time, as a continent's lattice is large."""
        return torch.cat([product(part) for part in values.split(rows)])

    return multiply


def _by_pairs(terms: list[tuple[Kernel, Tensor]], tree: KDTree, device: torch.device) -> Operator:
    pairs = tree.query_pairs(max(kernel.reach for kernel, _ in terms), output_type="ndarray")
    a, b = torch.from_numpy(pairs).T
    points = torch.tensor(tree.data, dtype=torch.float32)
    apart, entries = (points[a] - points[b]).norm(dim=1), torch.zeros(len(a))
    for kernel, maps in terms:
        entries += (maps[:, a] * maps[:, b]).sum(0) * kernel.correlation(apart)
    upper = sparse.csr_array((entries.numpy(), tuple(pairs.T.astype(np.int32))), (tree.n, tree.n))
    diagonal = torch.cat([maps for _, maps in terms]).square().sum(0).numpy()
    matrix = _on_device(upper + upper.T + sparse.diags_array(diagonal), device)
    return lambda values: (matrix @ values.T.contiguous()).T
