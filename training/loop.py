"""One stage of training: the optimisation loop, with EMA and validation."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.optim import swa_utils
from tqdm import tqdm

from finefield.checkpoint import Model
from finefield.networks.background import predict
from finefield.training.archive import Archive
from finefield.training.losses import background_loss, denoiser_loss
from finefield.training.optimiser import optimisers
from finefield.training.pairs import Pair, batches, draw_patch, pick_archive
from finefield.training.recipe import Box, Stage

LOSSES = {"background": background_loss, "denoiser": denoiser_loss}
REUSE = {"background": 2, "denoiser": 4}  # a denoiser's patch costs a background pass too
WARM_UP = 0.02  # of the steps
EMA_SPAN = 0.02  # of the steps
VALIDATIONS = 6


def _standardise(model: Model, patch: Pair) -> Pair:
    """The same patch as the denoiser sees it."""
    inputs, target, scalars, aspect = (part.to(model.device) for part in patch)
    prediction = predict(model.background, inputs, scalars)
    target = (target - prediction.correction[0]) / prediction.deviation[0]
    inputs = model.background.denoiser_inputs(inputs[None], prediction)[0]
    return Pair(inputs, target, scalars, aspect)


def _batches(
    model: Model,
    stage: Stage,
    archives: Sequence[Archive],
    rng: np.random.Generator,
    *,
    validation: bool = False,
    without: Box | None = None,
) -> Iterator[Pair]:
    def draw() -> Pair:
        archive = pick_archive(archives, rng)
        chosen = archive.is_validation if validation else ~archive.is_validation | stage.refit
        patch = draw_patch(archive, np.flatnonzero(chosen), rng, without)
        return _standardise(model, patch) if stage.network == "denoiser" else patch

    for batch in batches(draw, stage.batch, rng, REUSE[stage.network]):
        yield Pair(*(part.to(model.device) for part in batch))


@torch.no_grad()
def _validate(model: Any, stage: Stage, checks: Sequence[Pair]) -> str:
    """The background's loss carries weights that move as it learns, so it gets plainer figures."""
    if stage.network == "denoiser":
        fixed = torch.Generator().manual_seed(0)
        return f"loss {np.mean([float(denoiser_loss(model, b, fixed)) for b in checks]):.4f}"
    squares = []
    for batch in checks:
        prediction = model.background(batch.inputs, batch.scalars)
        maps = batch.target, batch.target - prediction.correction, prediction.deviation
        squares.append(torch.stack(maps)[:, batch.target.isfinite()] ** 2)
    guess, error, spread = torch.cat(squares, dim=1).mean(1).sqrt()
    return f"RMSE {error:.3f} K (first guess {guess:.3f} K), spread / skill {spread / error:.2f}"


def run_stage(
    model: Model, stage: Stage, archives: Sequence[Archive], held_out: Box | None, seed: int
) -> None:
    """Train one of the model's networks in place; it ends with the averaged weights."""
    loss_of, network = LOSSES[stage.network], getattr(model, stage.network)
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    training = _batches(model, stage, archives, rng, without=None if stage.refit else held_out)
    checks: list[Pair] = []
    if held := [archive for archive in archives if archive.is_validation.any()]:
        source = _batches(model, stage, held, np.random.default_rng(0), validation=True)
        checks = list(itertools.islice(source, min(32, stage.steps)))

    decay = max(0.0, 1 - 1 / (EMA_SPAN * stage.steps))
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(decay))
    steppers = optimisers(network, stage.learning_rate)

    def rate(step: int) -> float:
        return min((step + 1) / (WARM_UP * stage.steps), 1 - step / stage.steps)

    schedules = [torch.optim.lr_scheduler.LambdaLR(stepper, rate) for stepper in steppers]
    for step in tqdm(range(1, stage.steps + 1), desc=stage.network, mininterval=1):
        network.zero_grad()
        loss_of(model, next(training), generator).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        for stepper, schedule in zip(steppers, schedules, strict=True):
            stepper.step()
            schedule.step()
        average.update_parameters(model)
        if checks and (stage.steps - step) % max(1, stage.steps // VALIDATIONS) == 0:
            seen = " (now trained on)" if stage.refit else ""
            tqdm.write(
                f"step {step}, validation days{seen}: {_validate(average.module, stage, checks)}"
            )
    model.load_state_dict(average.module.state_dict())
