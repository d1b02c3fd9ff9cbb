"""One date and region as tensors: all that is known before the stations are."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.checkpoint import Model
from finefield.core.conditioning import Conditioning
from finefield.core.covariance import Covariance
from finefield.core.kernels import Kernel, MaternField
from finefield.core.networks.background import ERROR_TERMS, Prediction, predict
from finefield.core.noise import Noise
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap, masked_like

# The network's correction is too strong on some days and too weak on others, and most so on data
# unlike its own. A first covariance term lets the stations rescale it, region by region.
CORRECTION_SHARE, CORRECTION_LENGTH = 0.3, 25.0
# A coarse model's rain may be in the wrong place. A term whose map is the first guess lets gauges
# flatten or sharpen its pattern. This is its size per unit of coarse error.
PATTERN_SHARE = 0.25
COAST_LENGTH = 2.0  # coarse cells
# A user's raster has one effect over the whole domain and one that drifts, as from town to town.
COVARIATE_TERMS = ((0.8, math.inf), (0.4, 40.0))  # the size before any fit, and the length


def widen(window: Window, halo: int, stride: int, shape: tuple[int, ...]) -> Window:
    """The window with a halo, inside a grid of `shape`, starting on a multiple of `stride`."""
    rows, columns = (
        slice(max(0, (axis.start - halo) // stride * stride), min(size, axis.stop + halo))
        for axis, size in zip(window, shape, strict=True)
    )
    return rows, columns


def relative(window: Window, to: Window) -> Window:
    rows, columns = (
        slice(axis.start - outer.start, axis.stop - outer.start)
        for axis, outer in zip(window, to, strict=True)
    )
    return rows, columns


@dataclass(frozen=True, eq=False)
class Case:
    """Its maps cover the region and a halo, so that the region's edge is like any other place."""

    model: Model
    conditioning: Conditioning
    grid: CoarseMap
    bilinear: Tensor  # (y, x): the coarse field, interpolated
    origin: tuple[int, int]  # of the maps, on the terrain's grid
    region: Window  # on the maps
    aspect: float
    time: str
    coarse_error: float | None  # None if the stations should estimate it
    minute: int = 0  # the time again, for the noise: minutes since 1970 in its own calendar
    persistence: float = 0.0  # the members' correlation from one day to the next
    roughness: float = 1.0  # scales the spread to cells unlike those of training
    step: int = 0  # among the scene's times
    covariates: Tensor | None = None  # (raster, y, x): the user's own, of order one
    coast: Tensor | None = None  # (y, x): how unsure the correction for a share of sea is

    @property
    def device(self) -> torch.device:
        return self.bilinear.device

    @cached_property
    def prediction(self) -> Prediction:
        known = self.conditioning
        found = predict(self.model.background, known.channels, known.scalars)
        found.amplitudes[:, :-ERROR_TERMS] *= self.roughness
        found.nugget.mul_(self.roughness)
        return found

    @cached_property
    def mean(self) -> Tensor:
        """(y, x): the prior mean in the model's space, NaN where there is no output."""
        return self.mean_given([phi for phi, _ in self.added_terms])

    def mean_given(self, added: list[Tensor]) -> Tensor:
        """The prior mean for members that vary by the network's terms and by these `added` maps."""
        mean = self.conditioning.base + self.prediction.correction[0]
        if not self.has_uncertain_amount:
            return mean
        variance = self.prediction.deviation[0] ** 2 + sum(phi**2 for phi in added)
        maps = mean.cpu(), variance.sqrt().cpu(), self.conditioning.guess.cpu()
        return self.model.config.space.unbiased(self.grid, *maps).to(self.device)

    @property
    def has_uncertain_amount(self) -> bool:
        """Whether members keep the coarse field's amount on average, and not each one exactly."""
        return self.model.config.space.has_depth and self.coarse_error != 0

    @cached_property
    def added_terms(self) -> list[tuple[Tensor, float]]:
        """Maps and lengths of the terms that come before the network's own."""
        rasters = [] if self.covariates is None else list(self.covariates)
        terms = [(size * raster, length) for raster in rasters for size, length in COVARIATE_TERMS]
        if self.coast is not None:
            terms.append((self.coast, COAST_LENGTH * max(self.grid.factor)))
        if self.has_uncertain_amount:
            size = PATTERN_SHARE * (self.coarse_error or self.model.config.coarse_error)
            terms.append((size * self.conditioning.base.nan_to_num(), CORRECTION_LENGTH))
        return [*terms, (CORRECTION_SHARE * self.prediction.correction[0], CORRECTION_LENGTH)]

    @cached_property
    def _fields(self) -> list[MaternField]:
        shape = tuple(self.bilinear.shape)
        lengths = [*(n for _, n in self.added_terms), *self.model.background.lengths.tolist()]
        return [MaternField(n, self.origin, shape, self.aspect, self.device) for n in lengths]

    @cached_property
    def covariance(self) -> Covariance:
        kernels = tuple(field.kernel for field in self._fields)
        _, amplitudes, nugget = self.prediction
        amplitudes = torch.cat([*(phi[None] for phi, _ in self.added_terms), amplitudes[0]])
        return self.covariance_of(amplitudes, kernels, nugget[0])

    def covariance_of(
        self, amplitudes: Tensor, kernels: tuple[Kernel, ...], nugget: Tensor
    ) -> Covariance:
        return Covariance(amplitudes, kernels, nugget, self.aspect)

    def places(self, cells: Tensor) -> Tensor:
        """Rows and columns to measure distances by. A tiled domain's stations have their own."""
        return cells

    def draw(self, covariance: Covariance, noise: Noise) -> Tensor:
        """(member, y, x) from N(0, covariance), which is this case's own or a scaling of it."""
        total = covariance.nugget * noise.field("nugget", self.origin, covariance.nugget.shape)
        terms = zip(covariance.amplitudes, self._fields, strict=True)
        # Counted from the correction's, so that a user's raster changes no other term's noise.
        for term, (phi, field) in enumerate(terms, 1 - len(self.added_terms)):
            total.addcmul_(phi, field.draw(noise, f"term {term}"))
        return total

    def finish(self, field: Tensor) -> Tensor:
        """A map cut to the region, on the CPU, and missing where there is no output."""
        field = masked_like(field, self.conditioning.guess)
        return field[self.region].to("cpu", copy=True)
