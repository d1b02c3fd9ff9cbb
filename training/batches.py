"""Batches of crops, cut from a moving pool of patches."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.checkpoint import Model
from finefield.core.networks.background import predict
from finefield.training.pairs import Patch, Patches
from finefield.training.recipe import Stage

POOL = 160  # patches
MARGIN = 160  # cells by which a patch exceeds a crop: five coarse cells at a factor of 32
# How often each cell of a patch is trained on. The denoiser's patches cost more to prepare.
REUSE = {"background": 1.5, "denoiser": 3.0, "flow": 3.0}
READERS = min(8, max(1, (os.cpu_count() or 1) // 2))  # threads that prepare patches ahead
ATTEMPTS = 50


class Example(NamedTuple):
    """One patch as a network sees it or, with a leading dimension, a batch of crops."""

    inputs: Tensor  # (channel, y, x)
    target: Tensor  # (y, x); NaN where missing
    scalars: Tensor  # (SCALARS,)
    aspect: Tensor  # (): a cell's width over its height


def example_for(network: str, model: Model, patch: Patch) -> Example:
    known = patch.conditioning
    target = model.config.space.encode(patch.truth) - known.base
    example = Example(known.channels, target, known.scalars, torch.tensor(patch.aspect))
    if network == "background":
        return example
    inputs, target, scalars, aspect = (part.to(model.device) for part in example)
    prediction = predict(model.background, inputs, scalars)
    target = (target - prediction.correction[0]) / prediction.deviation[0]
    prior = prediction._replace(correction=known.base.to(model.device) + prediction.correction)
    inputs = model.denoiser_inputs(network, inputs[None], prior)[0]
    return Example(*(part.cpu() for part in (inputs, target, scalars, aspect)))


def _crop(
    example: Example, useful: Tensor, side: int, flips: bool, rng: np.random.Generator
) -> Example:
    for _ in range(ATTEMPTS):
        top, left = (rng.integers(max(n - side, 0) + 1) for n in useful.shape)
        rows, columns = slice(top, top + side), slice(left, left + side)
        if useful[rows, columns].float().mean() > rng.uniform(0.05, 0.6):
            break
    target = example.target[rows, columns]
    padding = (0, side - target.shape[1], 0, side - target.shape[0])
    axes = [axis for axis in (-1, -2) if flips and rng.random() < 0.5]
    return example._replace(
        inputs=functional.pad(example.inputs[:, rows, columns], padding).flip(axes),
        target=functional.pad(target, padding, value=math.nan).flip(axes),
    )


def batches(model: Model, stage: Stage, patches: Patches, first: int) -> Iterator[Example]:
    """The stage's batches from step `first` on. Each depends only on its step."""
    areas = [np.minimum(s.fine.terrain.shape, patches.side).prod() for s in patches.sources]
    crops_per_patch = REUSE[stage.network] * max(patches.shares @ areas / stage.crop**2, 1)

    def prepare(number: int) -> tuple[Example, Tensor]:
        """The example, and its useful cells: those with values, and for rain the wet ones."""
        patch = patches[number]
        useful = patch.truth.abs() + patch.conditioning.guess.abs() > 0
        return example_for(stage.network, model, patch), useful

    pool: dict[int, Future[tuple[Example, Tensor]]] = {}
    readers = ThreadPoolExecutor(READERS)
    try:
        for step in range(first, stage.steps):
            rng = np.random.default_rng([*patches.seed, step, 2])
            newest = 2 * stage.batch + int(step * stage.batch / crops_per_patch)
            chosen = rng.integers(max(0, newest - POOL), newest, stage.batch).tolist()
            pool = {number: held for number, held in pool.items() if number >= newest - POOL}
            for number in (*chosen, *range(newest, newest + READERS)):
                if number not in pool:
                    pool[number] = readers.submit(prepare, number)
            flips = patches.recipe.pairs.flips
            crops = [_crop(*pool[number].result(), stage.crop, flips, rng) for number in chosen]
            yield Example(
                *(torch.stack(parts).to(model.device) for parts in zip(*crops, strict=True))
            )
    finally:
        readers.shutdown(cancel_futures=True)
