"""Moving fields between a coarse grid and a fine one, on any device. Missing cells are NaN."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

Lines = tuple[Tensor, Tensor]  # rows, (y, 1), and columns, (1, x): the cells where they cross
MOST_SUMMED_ROWS = 64  # of the coarse grid, up to which a matrix product sums blocks quickest
BLUR_RUN = 32  # cells that one matrix product gives


def masked_like(field: Tensor, other: Tensor) -> Tensor:
    """`field`, but missing wherever `other` is."""
    return field.where(other.isfinite(), math.nan)


@lru_cache(maxsize=32)
def _gaussian_band(sigma: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(cell, run): weights from a run of cells and three deviations around it, to that run."""
    reach = int(3 * sigma + 0.5)
    apart = torch.arange(-reach, BLUR_RUN + reach)[:, None] - torch.arange(BLUR_RUN)
    weights = (-0.5 * (apart.double() / sigma) ** 2).exp() * (apart.abs() <= reach)
    return (weights / weights.sum(0)).to(device, dtype)


def _blur_rows(fields: Tensor, sigma: float) -> Tensor:
    """By matrix products: a convolution is slow on a CPU, and a GPU rounds it to ten bits."""
    band, width = _gaussian_band(sigma, fields.dtype, fields.device), fields.shape[-1]
    reach = (len(band) - BLUR_RUN) // 2
    padded = functional.pad(fields, (reach, reach + -width % BLUR_RUN))
    return (padded.unfold(-1, len(band), BLUR_RUN).contiguous() @ band).flatten(-2)[..., :width]


def blur(field: Tensor, sigma: float) -> Tensor:
    """The Gaussian-weighted mean of the cells that are present: (..., y, x) -> the same."""
    both = torch.stack([field.nan_to_num(0, 0, 0), field.isfinite().to(field.dtype)])
    total, weight = _blur_rows(_blur_rows(both.mT, sigma).mT, sigma)
    return total / weight


def fill_from_nearest(fields: Tensor) -> Tensor:
    """(..., y, x). The maps of a stack must lack the same cells."""
    missing = fields.reshape(-1, *fields.shape[-2:])[0].isnan().cpu().numpy()
    if not missing.any():
        return fields
    source = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return fields[..., *torch.from_numpy(source).to(fields.device, torch.long)]


def _sample(maps: Tensor, positions: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(maps[None], positions, mode, "border", align_corners=False)[0]


@dataclass(frozen=True)
class CoarseMap:
    """Where each fine cell lies on the coarse grid. The two grids need not align."""

    rows: Tensor  # (y, x): the fractional coarse row of each fine cell's centre
    columns: Tensor  # (y, x)
    shape: tuple[int, int]  # of the coarse grid
    factor: tuple[float, float]  # fine cells per coarse cell, along y and x
    sample: Lines | None = None  # the cells that block means are taken from; None for all

    @classmethod
    def of_blocks(cls, shape: tuple[int, ...], factor: tuple[float, float]) -> CoarseMap:
        """Blocks of `factor` cells, counted from the fine grid's first cell."""
        axes = [(torch.arange(n) + 0.5) / f - 0.5 for n, f in zip(shape, factor, strict=True)]
        height, width = (math.floor(axis[-1] + 0.5) + 1 for axis in axes)
        rows, columns = torch.meshgrid(axes, indexing="ij")
        return cls(rows, columns, (height, width), factor)

    def to(self, device: torch.device) -> CoarseMap:
        rows, columns = self.rows.to(device), self.columns.to(device)
        return replace(self, rows=rows, columns=columns)

    def cut(self, window: tuple[slice, slice] | Lines) -> CoarseMap:
        """Its block means are those of all its cells."""
        return CoarseMap(self.rows[window], self.columns[window], self.shape, self.factor)

    @cached_property
    def _of_sample(self) -> CoarseMap:
        assert self.sample
        return self.cut(self.sample)

    @cached_property
    def _owner(self) -> Tensor:
        """(y, x): the flat index of the enclosing coarse cell; one past the last if none does."""
        height, width = self.shape
        row, column = (self.rows + 0.5).floor().long(), (self.columns + 0.5).floor().long()
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        return torch.where(inside, row * width + column, height * width)

    @cached_property
    def _positions(self) -> Tensor:
        """(1, y, x, 2), as `grid_sample` takes them."""
        height, width = self.shape
        unit = [(2 * self.columns + 1) / width - 1, (2 * self.rows + 1) / height - 1]
        return torch.stack(unit, dim=-1)[None].float()

    @cached_property
    def _is_aligned(self) -> bool:
        return bool(((self.rows == self.rows[:, :1]) & (self.columns == self.columns[:1])).all())

    @cached_property
    def _summing_matrices(self) -> tuple[Tensor, Tensor]:
        """(coarse y, y) and (x, coarse x), where the axes align: 1 if the cell is in the block."""
        down, across = (
            ((line[:, None] + 0.5).floor() == torch.arange(n, device=line.device)).float()
            for line, n in zip((self.rows[:, 0], self.columns[0]), self.shape, strict=True)
        )
        return down.T, across

    def _block_sums(self, fine: Tensor) -> Tensor:
        if self._is_aligned and self.shape[0] <= MOST_SUMMED_ROWS:
            down, across = self._summing_matrices
            return (down @ fine.float()).double() @ across.double()
        flat = fine.flatten(-2).double()
        sums = flat.new_zeros(*flat.shape[:-1], math.prod(self.shape) + 1)
        sums.scatter_add_(-1, self._owner.flatten().expand_as(flat), flat)
        return sums[..., :-1].unflatten(-1, self.shape)

    @cached_property
    def _bicubic_matrices(self) -> tuple[Tensor, Tensor] | None:
        """(y, coarse y) and (coarse x, x); None unless the axes align. Quicker than sampling."""
        if not self._is_aligned:
            return None
        down, across = (torch.eye(n, device=self.rows.device) for n in self.shape)
        return (
            _sample(down[:, :, None], self._positions[:, :, :1], "bicubic")[:, :, 0].T,
            _sample(across[:, None], self._positions[:, :1], "bicubic")[:, 0],
        )

    def block_mean(self, fine: Tensor) -> Tensor:
        """(..., y, x) -> (..., coarse y, coarse x)."""
        values = fine.nan_to_num(0, 0, 0)
        means = (self._block_sums(values) / self._block_sums(values == fine)).float()
        if self.sample is None:
            return means
        sampled = self._of_sample.block_mean(fine[..., *self.sample])
        return sampled.where(sampled.isfinite(), means)  # the sample may miss a small island

    def repeat(self, coarse: Tensor) -> Tensor:
        """Each coarse value on all of its fine cells."""
        return functional.pad(coarse.flatten(-2), (0, 1), value=math.nan)[..., self._owner]

    def covered(self, coarse: Tensor) -> Tensor:
        """(y, x): the fine cells on the coarse grid, in or next to a cell that has a value."""
        near = functional.max_pool2d(coarse.isfinite().float()[None], 3, stride=1, padding=1)
        return self.repeat(near[0]) > 0

    def interpolate(self, coarse: Tensor, mode: str = "bicubic") -> Tensor:
        """(..., coarse y, coarse x) -> (..., y, x). A missing cell takes the nearest value."""
        filled = fill_from_nearest(coarse)
        if mode == "bicubic" and (matrices := self._bicubic_matrices):
            return matrices[0] @ filled @ matrices[1]
        maps = _sample(filled.reshape(-1, *self.shape), self._positions, mode)
        return maps.view(*coarse.shape[:-2], *self.rows.shape)

    def nudge(self, fine: Tensor, coarse: Tensor, rounds: int = 2) -> Tensor:
        """Add smooth corrections that bring the block means of `fine` close to `coarse`."""
        for _ in range(rounds):
            fine = fine + self.interpolate(coarse - self.block_mean(fine))
        return fine

    def conserve(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """Make the block means exact. Nudging first keeps the steps at block edges small."""
        fine = self.nudge(fine, coarse, rounds=4)
        return fine + self.repeat(coarse - self.block_mean(fine)).nan_to_num()

    def scale_to(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """`conserve` for amounts, by factors: smooth ones first, and then exact ones."""
        fine = fine * (self.repeat(coarse) != 0)
        for _ in range(3):
            ratio = (coarse / self.block_mean(fine)).log().nan_to_num(0, 0, 0)
            fine = fine * self.interpolate(ratio.clamp(-1, 1)).exp()
        return fine * self.repeat(coarse / self.block_mean(fine)).nan_to_num(1, 1)
