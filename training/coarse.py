"""Where a pair's coarse field comes from: a real model, or the truth's own blocks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from finefield.core.config import Design
from finefield.core.guess import first_guess
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap
from finefield.core.space import error_scale
from finefield.core.synthetic import add_coarse_error, smooth_error
from finefield.data.scene import Scene
from finefield.training.fine import FineFields
from finefield.training.recipe import Coarsening
from finefield.variables import Variable

COARSE_ERRORS = (0, 0.6, 2)  # the least, the usual and the most
MEASURED_TIMES, MEASURED_SIDE = 32, 512
LEAST_REAL_ERROR = 0.01  # a real coarse field is never treated as exact


class Coarse(NamedTuple):
    grid: CoarseMap
    values: Tensor
    error: float
    heights: Tensor | None = None  # the coarse model's own, m


def _random_factor(factors: Sequence[float], rng: np.random.Generator) -> tuple[float, float]:
    """A third of the time unequal and fractional, so that the grids do not align."""
    least, usual, most = np.log2(factors)
    along_y = rng.triangular(least - 0.5, usual, most + 0.3)
    unequal = rng.random() < 1 / 3
    powers = np.clip([along_y, along_y + unequal * rng.uniform(-0.8, 0.8)], least, most)
    rows, columns = (2**powers).round(6 if unequal else 0).tolist()
    return rows, columns


def _random_error(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Unit variance, shared at random between two smooth scales and a uniform offset."""
    long, short, offset = np.sqrt(rng.dirichlet([5.0, 2.5, 1.0]))
    parts = ((long, rng.uniform(14, 36)), (short, rng.uniform(5, 12)))
    return float(offset * rng.normal()) + smooth_error(shape, rng, parts)


def coarsened(
    truth: Tensor,
    variable: Variable,
    pairs: Coarsening,
    rng: np.random.Generator,
    twins: np.random.Generator,
    sign: int,
) -> Coarse:
    """Block means. Equal `twins` generators with opposite `sign` give opposite errors."""
    grid = CoarseMap.of_blocks(truth.shape, _random_factor(pairs.factors, rng))
    if twins.random() < pairs.exact:
        return Coarse(grid, grid.block_mean(truth), 0.0)
    size = float(twins.triangular(*COARSE_ERRORS))
    wrong = add_coarse_error(
        truth.numpy(), sign * size * _random_error(truth.shape, twins), variable, rng
    )
    return Coarse(grid, grid.block_mean(torch.from_numpy(wrong)), size)


class RealCoarse:
    """A source's own coarse fields, read as `downscale` reads them, and their measured error."""

    def __init__(self, fine: FineFields, design: Design) -> None:
        self.fine, space = fine, design.space
        piece = fine.around_the_land(MEASURED_SIDE)
        scene, errors = self._scene(piece), []
        orography = None if scene.coarse_heights is None else scene.coarse_heights / 1000
        for index in np.random.default_rng(0).permutation(fine.training)[:MEASURED_TIMES]:
            values = scene.on_land(scene.coarse_at(index))
            guess = first_guess(scene.grid, values, scene.heights / 1000, space, None, orography)
            right = scene.grid.block_mean(torch.from_numpy(fine.read(index, piece)))
            error = guess.coarse - right
            if space.is_amount:
                error = (guess.coarse.sqrt() - right.sqrt()) / error_scale(right.sqrt())
            errors.append(error)
        measured = float(torch.stack(errors).square().nanmean().nan_to_num().sqrt())
        self.error, self.factor = max(round(measured, 2), LEAST_REAL_ERROR), scene.grid.factor

    def _scene(self, piece: Window) -> Scene:
        inputs = self.fine.inputs
        return Scene.of(replace(inputs, terrain=inputs.terrain[piece]), region=None, stride=1)

    def over(self, index: int, piece: Window) -> Coarse:
        scene = self._scene(piece)
        values = scene.on_land(scene.coarse_at(index))
        return Coarse(scene.grid, values, self.error, scene.coarse_heights)
