"""Training pairs: a piece of a fine field and its coarse field, conditioned by the engine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from finefield.core.conditioning import Conditioning, condition
from finefield.core.geometry import PlaceAndTime
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap
from finefield.errors import InputError
from finefield.training.climatologies import ClimatologyReader, climatology_reader
from finefield.training.coarse import RealCoarse, coarsened
from finefield.training.fine import FineFields
from finefield.training.recipe import Box, Recipe
from finefield.training.splits import in_box
from finefield.variables import VARIABLES

OVERHANG = 64  # cells by which a piece may pass the grid's edge, so that edges are drawn often
ATTEMPTS = 500
UNKNOWN_STATISTIC = 0.15  # of the pairs are not told their statistic, which teaches `point`
UNKNOWN_STEP = 0.1  # nor their time step, which a single field may not state
DRY_KEPT = 0.05  # of the pieces without any rain
Split = Literal["training", "validation", "all"]


class PairSource(NamedTuple):
    """One source of a recipe, opened."""

    fine: FineFields
    climatology: ClimatologyReader
    coarse: RealCoarse | None


class Patch(NamedTuple):
    truth: Tensor  # (y, x), in the variable's units; NaN where missing or held out
    conditioning: Conditioning
    grid: CoarseMap
    aspect: float  # a cell's width over its height
    coarse_error: float


def open_sources(recipe: Recipe, folder: Path) -> list[PairSource]:
    gridded, sources = [source for source in recipe.sources if source.truth], []
    splits = not any(source.validation for source in gridded)
    for source in gridded:
        fine = FineFields(source, folder, VARIABLES[recipe.variable], splits)
        coarse = RealCoarse(fine, recipe) if source.coarse else None
        climatology = climatology_reader(recipe.climatology_of(source), fine)
        sources.append(PairSource(fine, climatology, coarse))
    return sources


def _random_piece(
    shape: tuple[int, ...], side: int, shifts: bool, rng: np.random.Generator
) -> Window:
    """With `shifts`, even a small grid starts anywhere, so that its blocks fall differently."""
    overhang = min(OVERHANG, side // 3)

    def start(cells: int) -> int:
        if cells > side:
            return int(rng.integers(-overhang, cells - side + overhang))
        return int(rng.integers(1 + cells // 12)) if shifts else 0

    starts = [start(cells) for cells in shape]
    rows, columns = (
        slice(max(start, 0), min(start + side, n)) for start, n in zip(starts, shape, strict=True)
    )
    return rows, columns


def _inside(place: PlaceAndTime, box: Box | None) -> Tensor:
    return torch.from_numpy(in_box(place.lon.numpy(), place.lat.numpy(), box))


@dataclass(frozen=True, eq=False)
class Patches:
    """An endless series of patches. Each depends only on its number, so training can resume."""

    recipe: Recipe
    sources: Sequence[PairSource]
    days: Split
    side: int
    seed: tuple[int, ...]

    def _times(self, fine: FineFields) -> np.ndarray:
        if self.days == "all":
            return np.append(fine.training, fine.validation)
        return getattr(fine, self.days)

    @property
    def shares(self) -> np.ndarray:
        """The chance that each source is drawn."""
        weights = [s.fine.source.weight if len(self._times(s.fine)) else 0 for s in self.sources]
        return np.array(weights) / sum(weights)

    def _attempt(self, source: PairSource, number: int, rng: np.random.Generator) -> Patch | None:
        """None if the time and the piece that were drawn have too little to learn from."""
        recipe, fine = self.recipe, source.fine
        index = int(rng.choice(self._times(fine)))
        # Storms are few, so their blocks are moved too. A real coarse grid stays where it is.
        shifts = fine.variable.accumulates and recipe.pairs.flips and not source.coarse
        piece = _random_piece(fine.terrain.shape, self.side, shifts, rng)
        wanted = rng.uniform(0.05, 0.8)
        terrain = torch.from_numpy(fine.terrain[piece])
        if terrain.isfinite().float().mean() < wanted:
            return None
        truth, place = torch.from_numpy(fine.read(index, piece)), fine.place(index, piece)
        hidden = _inside(place, recipe.held_out_box if self.days == "training" else None)
        shown = truth.isfinite() & ~hidden
        if shown.float().mean() < wanted or not (truth[shown].any() or rng.random() < DRY_KEPT):
            return None
        usual = {}
        if recipe.needs_climatology or rng.random() < recipe.pairs.with_climatology:
            usual = source.climatology(index, piece, rng)
        if recipe.needs_climatology and not usual:
            return None
        if source.coarse:
            coarse = source.coarse.over(index, piece)
        else:
            if fine.variable.accumulates and self.days != "validation":
                truth = truth * recipe.pairs.gain ** rng.uniform(-1, 1)
            # Patches are reused, so errors that did not cancel in pairs would teach a false offset.
            twins = np.random.default_rng([*self.seed, number // 2, 1])
            sign = -1 if number % 2 else 1
            coarse = coarsened(truth, fine.variable, recipe.pairs, rng, twins, sign)
            if rng.random() < recipe.pairs.flat:
                terrain = terrain.where(terrain.isnan(), 0)
        statistic = fine.statistic if rng.random() > UNKNOWN_STATISTIC else None
        if rng.random() < UNKNOWN_STEP:
            place = replace(place, step_hours=None)
        conditioning = condition(
            coarse.grid,
            coarse.values,
            terrain,
            config=recipe,
            place=place,
            coarse_error=coarse.error,
            statistic=statistic or "point",
            coarse_terrain=coarse.heights,
            kept=None,
            **{name: torch.tensor(field) for name, field in usual.items()},
        )
        conditioning.channels.masked_fill_(hidden, 0)
        truth = truth.masked_fill(hidden | conditioning.guess.isnan(), math.nan)
        aspect = place.cell_km[1] / place.cell_km[0]
        return Patch(truth, conditioning, coarse.grid, aspect, coarse.error)

    def __getitem__(self, number: int) -> Patch:
        rng = np.random.default_rng([*self.seed, number, 0])
        source = self.sources[rng.choice(len(self.sources), p=self.shares)]
        for _ in range(ATTEMPTS):
            if (patch := self._attempt(source, number, rng)) and patch.truth.isfinite().any():
                return patch
        lack = f"too few cells with values on its {self.days} days"
        if self.recipe.needs_climatology:
            lack += ", or too few days in a month for a climatology"
        raise InputError(
            f"{source.fine.label} has {lack}. Check its dates, and that it covers the terrain."
        )
