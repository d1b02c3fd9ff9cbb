"""Training pairs: a piece of a fine field, coarsened at random and conditioned by the engine."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from finefield.conditioning import condition
from finefield.errors import InputError
from finefield.regrid import CoarseMap
from finefield.synthetic import smooth_error
from finefield.training.archive import Archive
from finefield.training.recipe import Box

CROP = 64
PATCH = 224  # cells conditioned at once: seven coarse cells at the largest factor
POOL = 160  # patches that crops are drawn from
ATTEMPTS = 500


class Pair(NamedTuple):
    """One patch, or with a leading batch dimension a batch of crops."""

    inputs: Tensor  # (channel, y, x)
    target: Tensor  # (y, x); NaN where missing
    scalars: Tensor  # (SCALARS,)
    aspect: Tensor  # (): a cell's width over its height


def _random_factor(rng: np.random.Generator) -> tuple[float, float]:
    """From 4 to 32, most often near 16; a third of the time unequal, so the grids do not align."""
    along_y = 2 ** rng.triangular(1.5, 4, 5.3)
    if rng.random() < 1 / 3:
        return np.clip(along_y, 4, 32), np.clip(along_y * 2 ** rng.uniform(-0.8, 0.8), 4, 32)
    return (round(np.clip(along_y, 4, 32)),) * 2


def _random_error(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Unit variance, shared at random between two smooth scales and a uniform offset."""
    long, short, offset = np.sqrt(rng.dirichlet([5.0, 2.5, 1.0]))
    parts = ((long, rng.uniform(14, 36)), (short, rng.uniform(5, 12)))
    return smooth_error(shape, rng, parts) + float(offset * rng.normal())


def _random_piece(archive: Archive, rng: np.random.Generator) -> tuple[slice, slice]:
    """Pieces may hang over the grid's edge, or cells near it would seldom be seen."""
    starts = [
        rng.integers(-CROP, n - PATCH + CROP) if n > PATCH else 0 for n in archive.terrain.shape
    ]
    rows, columns = (slice(max(start, 0), start + PATCH) for start in starts)
    return rows, columns


def _inside(archive: Archive, box: Box | None) -> np.ndarray:
    west, south, east, north = box or (0, 0, -1, -1)
    rows = (archive.lat >= south) & (archive.lat <= north)
    return rows[:, None] & ((archive.lon - west) % 360 <= east - west)


def draw_patch(
    archive: Archive, days: np.ndarray, rng: np.random.Generator, without: Box | None = None
) -> Pair:
    """A patch from one of `days`, whose target is the truth minus the first guess."""
    for _ in range(ATTEMPTS):
        day, piece = rng.choice(days), _random_piece(archive, rng)
        truth = archive.fields[day][piece] + 0 * archive.terrain[piece]
        hidden = _inside(archive, without)[piece]
        if (np.isfinite(truth) & ~hidden).mean() > rng.uniform(0.05, 0.8):
            break
    else:
        raise InputError(f"{archive.source.fields} has too few cells with values to train on.")

    terrain = archive.terrain[piece] * (rng.random() > 0.04)  # some users have no DEM
    coarse_error = 0.0 if rng.random() < 0.35 else float(rng.triangular(0, 0.6, 2))
    grid = CoarseMap.of_blocks(truth.shape, _random_factor(rng))
    error = coarse_error * _random_error(truth.shape, rng) if coarse_error else 0

    # A day's neighbours share its weather, which a real climatology would not know.
    others = days[np.abs(archive.days[days] - archive.days[day]) > np.timedelta64(1, "D")]
    climatology = None
    if len(others) and rng.random() < 0.4:
        others = rng.permutation(others)[: rng.integers(2, 25)]
        climatology = torch.from_numpy(archive.fields[others, *piece].mean(0))

    conditioning = condition(
        grid,
        grid.block_mean(torch.from_numpy(truth + error)),
        torch.from_numpy(terrain),
        coarse_error=coarse_error,
        statistic=archive.statistic if rng.random() > 0.15 else "point",
        climatology=climatology,
    )
    target = torch.from_numpy(np.where(hidden, np.nan, truth)) - conditioning.guess
    steps = np.diff(archive.lon).mean() / np.diff(archive.lat).mean()
    aspect = steps * math.cos(math.radians(archive.lat[piece[0]].mean()))
    inputs = conditioning.channels * torch.from_numpy(~hidden)
    return Pair(inputs, target, conditioning.scalars, torch.tensor(float(aspect)))


def _draw_crop(patch: Pair, rng: np.random.Generator) -> Pair:
    for _ in range(ATTEMPTS):
        rows, columns = (
            slice(start := rng.integers(max(n - CROP, 0) + 1), start + CROP)
            for n in patch.target.shape
        )
        target = patch.target[rows, columns]
        if target.isfinite().float().mean() > rng.uniform(0.05, 0.6):
            break
    padding = (0, CROP - target.shape[1], 0, CROP - target.shape[0])
    flips = [axis for axis in (-1, -2) if rng.random() < 0.5]
    return patch._replace(
        inputs=torch.nn.functional.pad(patch.inputs[:, rows, columns], padding).flip(flips),
        target=torch.nn.functional.pad(target, padding, value=math.nan).flip(flips),
    )


def batches(
    draw: Callable[[], Pair], size: int, rng: np.random.Generator, reuse: int
) -> Iterator[Pair]:
    """Endless batches of crops. Patches are dear, so each serves about `reuse` batches' worth."""
    pool = [draw() for _ in range(size)]
    while True:
        for _ in range(reuse):
            crops = [_draw_crop(pool[i], rng) for i in rng.integers(len(pool), size=size)]
            yield Pair(*map(torch.stack, zip(*crops, strict=True)))
        pool = [*pool[-POOL:], draw()]


def pick_archive(archives: Sequence[Archive], rng: np.random.Generator) -> Archive:
    weights = np.array([archive.source.weight for archive in archives])
    return archives[rng.choice(len(archives), p=weights / weights.sum())]
