"""Training pairs: a piece of a fine field and its coarse field, conditioned by the engine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from finefield.core.conditioning import Conditioning, condition
from finefield.core.geometry import Place
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap
from finefield.errors import InputError
from finefield.training.archive import Archive
from finefield.training.climatologies import CLIMATOLOGIES, NoClimatology
from finefield.training.coarse import RealCoarse, coarsened
from finefield.training.recipe import Box, Recipe
from finefield.variables import VARIABLES

OVERHANG = 64  # cells by which a piece may hang over the grid's edge, which is else seldom seen
ATTEMPTS = 500
UNKNOWN_STATISTIC = 0.15  # of the pairs; they serve `point`
DRY_KEPT = 0.05  # of the pieces without any rain


class Supply(NamedTuple):
    """All that one source gives."""

    archive: Archive
    climatology: NoClimatology
    coarse: RealCoarse | None


class Patch(NamedTuple):
    truth: Tensor  # (y, x), in the variable's units; NaN where missing or held out
    conditioning: Conditioning
    grid: CoarseMap
    aspect: float  # a cell's width over its height
    coarse_error: float


def open_supplies(recipe: Recipe, folder: Path) -> list[Supply]:
    splits, supplies = not any(source.validation for source in recipe.sources), []
    for source in recipe.sources:
        archive = Archive(source, folder, VARIABLES[recipe.variable], splits)
        coarse = RealCoarse(archive, recipe) if source.coarse else None
        supplies.append(
            Supply(archive, CLIMATOLOGIES[recipe.climatology_of(source)](archive), coarse)
        )
    return supplies


def _random_piece(shape: tuple[int, ...], side: int, rng: np.random.Generator) -> Window:
    overhang = min(OVERHANG, side // 3)
    starts = [int(rng.integers(-overhang, n - side + overhang)) if n > side else 0 for n in shape]
    rows, columns = (
        slice(max(start, 0), min(start + side, n)) for start, n in zip(starts, shape, strict=True)
    )
    return rows, columns


def _inside(place: Place, box: Box | None) -> Tensor:
    west, south, east, north = box or (0, 0, -1, -1)
    return (place.lat >= south) & (place.lat <= north) & ((place.lon - west) % 360 <= east - west)


@dataclass(frozen=True, eq=False)
class Patches:
    """An endless series of patches. Each depends only on its number, so training can resume."""

    recipe: Recipe
    supplies: Sequence[Supply]
    days: Literal["training", "validation", "all"]
    side: int
    seed: tuple[int, ...]

    def _times(self, archive: Archive) -> np.ndarray:
        if self.days == "all":
            return np.append(archive.training, archive.validation)
        return getattr(archive, self.days)

    @property
    def shares(self) -> np.ndarray:
        weights = [a.source.weight * (len(self._times(a)) > 0) for a, *_ in self.supplies]
        return np.array(weights) / sum(weights)

    def _attempt(self, supply: Supply, number: int, rng: np.random.Generator) -> Patch | None:
        """None if the time and the piece that were drawn have too little to learn from."""
        recipe, archive = self.recipe, supply.archive
        index = int(rng.choice(self._times(archive)))
        piece, wanted = _random_piece(archive.terrain.shape, self.side, rng), rng.uniform(0.05, 0.8)
        terrain = torch.from_numpy(archive.terrain[piece])
        if terrain.isfinite().float().mean() < wanted:
            return None
        truth, place = torch.from_numpy(archive.read(index, piece)), archive.place(index, piece)
        hidden = _inside(place, recipe.held_out_box if self.days == "training" else None)
        shown = truth.isfinite() & ~hidden
        if shown.float().mean() < wanted or not (truth[shown].any() or rng.random() < DRY_KEPT):
            return None
        usual = {}
        if recipe.needs_climatology or rng.random() < recipe.pairs.with_climatology:
            usual = supply.climatology.at(index, piece, rng)
        if recipe.needs_climatology and not usual:
            return None
        if supply.coarse:
            coarse = supply.coarse.over(index, piece)
        else:
            # Patches are reused, so errors that did not cancel in pairs would teach a false offset.
            twins, sign = np.random.default_rng([*self.seed, number // 2, 1]), (-1) ** (number % 2)
            coarse = coarsened(truth, archive.variable, recipe.pairs, rng, twins, sign)
            terrain = terrain * (rng.random() >= recipe.pairs.flat)
        statistic = archive.statistic if rng.random() > UNKNOWN_STATISTIC else None
        conditioning = condition(
            coarse.grid,
            coarse.values,
            terrain,
            config=recipe,
            place=place,
            coarse_error=coarse.error,
            statistic=statistic or "point",
            coarse_terrain=coarse.heights,
            **{name: torch.tensor(field) for name, field in usual.items()},
        )
        conditioning.channels.masked_fill_(hidden, 0)
        truth = truth.masked_fill(hidden, math.nan) + 0 * conditioning.guess
        aspect = place.cell_km[1] / place.cell_km[0]
        return Patch(truth, conditioning, coarse.grid, aspect, coarse.error)

    def __getitem__(self, number: int) -> Patch:
        rng = np.random.default_rng([*self.seed, number, 0])
        supply = self.supplies[rng.choice(len(self.supplies), p=self.shares)]
        for _ in range(ATTEMPTS):
            if (patch := self._attempt(supply, number, rng)) and patch.truth.isfinite().any():
                return patch
        raise InputError(
            f"{supply.archive.label} has too few cells with values on its {self.days} days"
            + ", or too few days in a month for a climatology" * self.recipe.needs_climatology
            + ". Check its extent against the terrain's, and its dates."
        )
