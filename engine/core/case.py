"""One date and region as tensors: all that is known before the stations are."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from finefield.core.air import STRUCTURE_CELLS, Air
from finefield.core.checkpoint import Model
from finefield.core.conditioning import Conditioning
from finefield.core.covariance import GridCovariance, SiteCovariance, Source, Term, add_scaled
from finefield.core.ground import Ground
from finefield.core.kernels import Kernel
from finefield.core.lattice import Lattice
from finefield.core.networks.background import ERROR_TERMS, Prediction, predict
from finefield.core.networks.stations import STANDARD_LAPSE, Response
from finefield.core.noise import Noise
from finefield.core.observations import Window, inside
from finefield.core.regrid import CoarseMap, Lines, blur, masked_like
from finefield.core.stations import USUAL_ERROR, Sites

# The network's correction is too strong on some days and too weak on others, and most so on data
# unlike its own. A first covariance term lets the stations rescale it, region by region.
CORRECTION_SHARE, CORRECTION_LENGTH = 0.3, 25.0
# A coarse model's rain may be in the wrong place. A term whose map is the first guess lets gauges
# flatten or sharpen its pattern. This is its size per unit of coarse error.
PATTERN_SHARE = 0.25
EVERYWHERE = slice(None), slice(None)
KEPT_DRAWS = 8  # of members that run side by side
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
    heights: Tensor  # (y, x), km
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
    air: Air | None = None  # if the field is to be real air, and the model knows it
    level: float | None = None  # without a coarse field: the temperature at sea level
    predicted: Prediction | None = None  # if the background network has run before

    @property
    def device(self) -> torch.device:
        return self.bilinear.device

    @property
    def has_coarse(self) -> bool:
        return self.level is None

    def raised(self, level: float | None) -> Case:
        """A case without a coarse field starts at 0 degC at sea level, until stations raise it."""
        if level is None:
            return self
        known = self.conditioning
        known = replace(known, guess=known.guess + level, base=known.base + level)
        raised = {"conditioning": known, "bilinear": self.bilinear + level, "level": level}
        return replace(self, predicted=self.prediction, **raised)  # type: ignore[arg-type]

    def reusing(self, other: Case) -> Case:
        """With another date's prediction if its inputs are the same, as without a coarse field."""
        ours, theirs = self.conditioning, other.conditioning
        is_same = ours.channels.equal(theirs.channels) and ours.scalars.equal(theirs.scalars)
        return replace(self, predicted=other.prediction) if is_same else self

    @property
    def rasters(self) -> Tensor:
        """(raster, y, x): the covariates, or none."""
        return self.bilinear[None][:0] if self.covariates is None else self.covariates

    @property
    def window(self) -> Window:
        """The maps, on the terrain's grid."""
        (top, left), (height, width) = self.origin, self.bilinear.shape
        return slice(top, top + height), slice(left, left + width)

    @property
    def placed_region(self) -> Window:
        """The region, on the terrain's grid."""
        axes = zip(self.region, self.origin, strict=True)
        rows, columns = (slice(axis.start + start, axis.stop + start) for axis, start in axes)
        return rows, columns

    @cached_property
    def prediction(self) -> Prediction:
        if self.predicted is not None:
            return self.predicted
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
        if self.air:
            return self._air_on_maps[0]
        mean = self.conditioning.base + self.prediction.correction[0]
        if not self.has_uncertain_amount:
            return mean
        variance = self.prediction.deviation[0] ** 2 + sum(phi**2 for phi in added)
        maps = mean, variance.sqrt(), self.conditioning.guess
        return self.model.config.space.unbiased(self.grid, *maps)

    @cached_property
    def _broad_correction(self) -> Tensor:
        """(coarse y, coarse x): the part of the network's correction that may be a learned bias.

        A tile sees too little of huge coarse cells to agree with the next on it, so there it is 0.
        """
        if self.air and self.air.land.grid.sample:
            return self.bilinear.new_zeros(self.grid.shape)
        correction = masked_like(self.prediction.correction[0], self.conditioning.guess)
        return blur(self.grid.block_mean(correction), STRUCTURE_CELLS)

    def _as_air(
        self, air: Air, ground: Ground, response: Response, at: Window | Lines
    ) -> tuple[Tensor, list[Tensor]]:
        """The prior mean of real air and the maps of its terms, `at` cells of the maps."""
        known, own = self.conditioning, STANDARD_LAPSE * ground.height + response.mean
        if self.level is not None:
            mean = masked_like(self.level + own + known.departure[at], known.guess[at])
            return mean, air.amplitudes(ground, response, None)
        mean = known.base[at] + self.prediction.correction[0][at]
        background = mean - known.departure[at] - ground.grid.interpolate(self._broad_correction)
        structure = air.structure(ground, own, background, known.lapse[at])
        return mean - air.distrust(ground) * structure, air.amplitudes(ground, response, structure)

    @cached_property
    def _air_on_maps(self) -> tuple[Tensor, list[Tensor]]:
        assert self.air
        ground = self.air.land.on_maps
        return self._as_air(self.air, ground, self.air.respond(ground), EVERYWHERE)

    @property
    def has_uncertain_amount(self) -> bool:
        """Whether members keep the coarse field's amount on average, and not each one exactly."""
        return self.model.config.space.has_depth and self.coarse_error != 0

    @cached_property
    def added_terms(self) -> list[tuple[Tensor, float]]:
        """Maps and lengths of the terms that come before the network's own."""
        terms = [
            (size * raster, length) for raster in self.rasters for size, length in COVARIATE_TERMS
        ]
        if self.coast is not None:
            terms.append((self.coast, COAST_LENGTH * max(self.grid.factor)))
        if self.has_uncertain_amount:
            size = PATTERN_SHARE * (self.coarse_error or self.model.config.coarse_error)
            terms.append((size * self.conditioning.base.nan_to_num(), CORRECTION_LENGTH))
        return [*terms, (CORRECTION_SHARE * self.prediction.correction[0], CORRECTION_LENGTH)]

    @cached_property
    def _gridded_terms(self) -> list[tuple[Term, Tensor]]:
        """All but the air's, each with its map, (1, y, x)."""
        lengths, own = self.model.background.lengths.tolist(), self.prediction.amplitudes[0]
        error: Source = "coarse error" if self.coarse_error is None else "stated coarse error"
        found: list[tuple[Tensor, float, Source]] = [(*term, "added") for term in self.added_terms]
        for number, (phi, length) in enumerate(zip(own, lengths, strict=True)):
            found.append((phi, length, error if number >= len(own) - ERROR_TERMS else "background"))
        terms = []
        # Counted from the correction's, so that a user's raster changes no other term's noise.
        for number, (phi, length, source) in enumerate(found, 1 - len(self.added_terms)):
            terms.append((Term(f"term {number}", Kernel(length, self.aspect), source), phi[None]))
        terms.append((Term("nugget", Kernel(0, self.aspect), "background"), self.prediction.nugget))
        return terms

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The air's, the added ones, the background network's, and last its nugget."""
        return *(self.air.terms if self.air else ()), *(term for term, _ in self._gridded_terms)

    @cached_property
    def covariance(self) -> GridCovariance:
        maps = [*(self._air_on_maps[1] if self.air else ()), *(m for _, m in self._gridded_terms)]
        return GridCovariance(self.terms, torch.cat(maps), self.window)

    @cached_property
    def _lattices(self) -> list[Lattice]:
        return [Lattice.for_draws(term.kernel, self.window, self.device) for term in self.terms]

    @cached_property
    def _air_nodes(self) -> Callable[[Noise], list[Tensor]]:
        """The latest draws are kept, as the maps, the stations and the points all need them."""
        pairs = zip(self._lattices, self.terms, strict=True)
        air = [(lattice, term.purposes) for lattice, term in pairs if term.source == "air"]
        return lru_cache(KEPT_DRAWS)(lambda noise: [own.draw(noise, names) for own, names in air])

    def draw_background(self, covariance: GridCovariance, noise: Noise) -> Tensor:
        """(member, y, x) from all but the air's terms, of a scaling of its covariance."""
        total = self.bilinear.new_zeros(len(noise.members), *self.bilinear.shape)
        for lattice, (term, maps) in zip(self._lattices, covariance.by_term(), strict=True):
            if term.source != "air":
                nodes = lattice.draw(noise, term.purposes)
                add_scaled(total, maps, lattice.to_window(nodes, self.window))
        return total

    def draw_air(self, covariance: GridCovariance | SiteCovariance, noise: Noise) -> Tensor:
        """(member, ...) from the air's terms, which come first: on the maps, or at sites."""
        total = self.bilinear.new_zeros(len(noise.members), *covariance.amplitudes.shape[1:])
        terms = zip(self._air_nodes(noise), self._lattices, covariance.by_term(), strict=False)
        for nodes, lattice, (_, maps) in terms:
            if isinstance(covariance, SiteCovariance):
                add_scaled(total, maps, covariance.sample(lattice, nodes))
            else:
                add_scaled(total, maps, lattice.to_window(nodes, self.window))
        return total

    def sites(self, cells: Tensor, elevations: Tensor, window: Window) -> Sites:
        """At those places that lie in a window and have an output.

        Args:
            cells: (n, 2), of the terrain's grid, as is the window.
            elevations: (n,), in km; NaN for a cell's own.
        """
        known, cells = self.conditioning, cells.to(self.device)
        number, local = inside(cells, window).nonzero()[:, 0], cells - cells.new_tensor(self.origin)
        number = number[known.guess[*local[number].T].isfinite()]
        cells, elevations, at = (
            cells[number],
            elevations.to(self.device)[number],
            tuple(local[number].T),
        )
        climb = torch.zeros_like(self.heights[at])
        if self.model.config.space.is_linear:
            climb = (elevations - self.heights[at]).nan_to_num()
        shift = known.lapse[at] * climb
        guess, noise = known.guess[at] + shift, torch.full_like(climb, USUAL_ERROR)
        if self.air and len(cells):
            mean, shift, noise, of_air = self._air_above(self.air, cells, at, climb)
            amplitudes = torch.cat([of_air, *(maps[:, *at] for _, maps in self._gridded_terms)])
        else:
            mean, amplitudes = self.mean[at], self.covariance.amplitudes[:, *at]
        return Sites(
            number=number,
            cells=cells.T,
            height=self.heights[at] + climb,
            climb=climb,
            relief=known.relief[at] + climb,
            lapse=known.lapse[at],
            guess=guess,
            bilinear=self.bilinear[at],
            covariates=self.rasters[:, *at],
            mean=mean + shift,
            shift=shift,
            amplitudes=amplitudes,
            noise=noise,
        )

    def _air_above(
        self, air: Air, cells: Tensor, at: tuple[Tensor, ...], climb: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The cells' prior mean; and `climb` km above them its shift, the noise, and the maps.

        It needs none of the air's maps, so points alone do without them.
        """
        ground = air.land.above(cells, climb)
        response = air.respond(ground)
        mean, parts = self._as_air(air, ground, response, (at[0][None], at[1][None]))
        maps = torch.cat(parts)[:, 0]
        maps[: len(response.amplitudes)] += response.amplitudes.diff(dim=1)[:, 0]
        shift = STANDARD_LAPSE * climb + response.mean[1] - response.mean[0]
        return mean[0], shift, response.noise[1], maps

    def finish(self, field: Tensor) -> Tensor:
        """A map cut to the region, on the CPU, and missing where there is no output."""
        field = masked_like(field, self.conditioning.guess)
        return field[self.region].to("cpu", copy=True)
