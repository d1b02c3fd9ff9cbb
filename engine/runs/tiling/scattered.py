"""A domain's stations as a case of their own, whose maps are one row with a cell for each.

The check for gross errors, the fits, the scores and the solver then serve any domain unchanged.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.conditioning import Conditioning
from finefield.core.covariance import Covariance
from finefield.core.kernels import Kernel, ground_scale
from finefield.core.kriging import Operator
from finefield.core.networks.background import Prediction
from finefield.core.regrid import CoarseMap
from finefield.runs.job import Job
from finefield.runs.tiling.lattice import Lattice
from finefield.runs.tiling.tiled import TileCase

PAIRS_PER_NODE = 2  # beyond this, a term's FFT is cheaper than its sparse matrix
MOST_PAIRS = 20_000_000
CONDITIONING_MAPS = ("guess", "base", "lapse", "relief")
CASE_MAPS = ("bilinear", "covariates", "coast", "terrain")


@dataclass(frozen=True, eq=False)
class ScatteredCovariance(Covariance):
    sites: Tensor  # (station, 2)

    def places(self, cells: Tensor) -> Tensor:
        return self.sites[cells[..., 1]]

    def multiply(self, fields: Tensor) -> Tensor:
        values = fields[:, 0].cpu()
        product = torch.stack([part(values) for part in self._parts]).sum(0)
        return product[:, None].to(fields) + fields * self.nugget**2

    @cached_property
    def _parts(self) -> list[Operator]:
        """Each term in the cheaper way: by pairs of stations in its reach, or on a lattice."""
        places = self.sites.cpu()
        tree = KDTree((places * ground_scale(self.aspect)).numpy())
        some = KDTree(tree.data[:: max(1, tree.n // 1000)])
        cells = int((places.amax(0) - places.amin(0) + 1).prod())
        parts, paired = [], []
        for phi, kernel in zip(self.amplitudes[:, 0].cpu(), self.kernels, strict=True):
            if math.isinf(kernel.reach):
                parts.append(_uniform(phi))
                continue
            pairs = some.count_neighbors(tree, kernel.reach) * tree.n / some.n / 2
            if pairs <= min(MOST_PAIRS, PAIRS_PER_NODE * cells / kernel.stride**2):
                paired.append((phi, kernel))
            else:
                parts.append(_on_lattice(phi, kernel, places, self.aspect))
        return [*parts, _by_pairs(paired, tree)] if paired else parts


def _uniform(phi: Tensor) -> Operator:
    return lambda values: (values @ phi)[:, None] * phi


def _on_lattice(phi: Tensor, kernel: Kernel, places: Tensor, aspect: float) -> Operator:
    lattice = Lattice(kernel, places.amin(0), places.amax(0), aspect)
    nodes, weights = stencils = lattice.stencils(places)

    def multiply(values: Tensor) -> Tensor:
        found = [(lattice.convolve(stencils, v).take(nodes) * weights).sum(1) for v in phi * values]
        return phi * torch.stack(found)

    return multiply


def _by_pairs(terms: list[tuple[Tensor, Kernel]], tree: KDTree) -> Operator:
    pairs = tree.query_pairs(max(kernel.reach for _, kernel in terms), output_type="ndarray")
    a, b = torch.from_numpy(pairs).T
    points = torch.tensor(tree.data, dtype=torch.float32)
    apart, entries = (points[a] - points[b]).norm(dim=1), torch.zeros(len(a))
    for phi, kernel in terms:
        entries += phi[a] * phi[b] * kernel.correlation(apart)
    upper = sparse.csr_array((entries.numpy(), tuple(pairs.T)), (tree.n, tree.n))
    diagonal = torch.stack([phi**2 for phi, _ in terms]).sum(0)

    def multiply(values: Tensor) -> Tensor:
        columns = np.ascontiguousarray(values.numpy().T)
        return torch.from_numpy(upper @ columns + upper.T @ columns).T + diagonal * values

    return multiply


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatteredCase(TileCase):
    sites: Tensor  # (station, 2): rows and columns of the output grid
    surveyed_mean: Tensor

    @cached_property
    def mean(self) -> Tensor:
        return self.surveyed_mean

    def places(self, cells: Tensor) -> Tensor:
        return self.sites[cells[..., 1]]

    def covariance_of(
        self, amplitudes: Tensor, kernels: tuple[Kernel, ...], nugget: Tensor
    ) -> Covariance:
        return ScatteredCovariance(amplitudes, kernels, nugget, self.aspect, self.sites)


def survey(case: TileCase, cells: Tensor) -> dict[str, Tensor]:
    """A tile's maps at some of its cells, each (..., station)."""
    maps = {name: getattr(case.conditioning, name) for name in CONDITIONING_MAPS}
    maps |= {name: getattr(case, name) for name in (*CASE_MAPS, "mean")} | case.prediction._asdict()
    return {name: field.cpu()[..., *cells.T] for name, field in maps.items() if field is not None}


def scattered_case(job: Job, step: int, maps: dict[str, Tensor], places: Tensor) -> ScatteredCase:
    """From the tiles' surveys, joined."""
    device, nothing = job.model.device, torch.zeros(0)
    row = {name: values[..., None, :].to(device) for name, values in maps.items()}
    known = {name: row[name] for name in CONDITIONING_MAPS}
    height, width = job.domain.cell_km
    return ScatteredCase(
        model=job.model,
        conditioning=Conditioning(**known, coarse=nothing, channels=nothing, scalars=nothing),
        grid=CoarseMap(nothing, nothing, (0, 0), job.domain.factor),
        origin=(0, 0),
        region=(slice(0, 1), slice(0, len(places))),
        aspect=width / height,
        time=job.inputs.dates[step],
        coarse_error=job.settings.coarse_error,
        step=step,
        predicted=Prediction(*(row[name] for name in Prediction._fields)),
        surveyed_mean=row["mean"],
        sites=places.to(device),
        **{name: row[name] for name in CASE_MAPS if name in row},  # type: ignore[arg-type]
    )
