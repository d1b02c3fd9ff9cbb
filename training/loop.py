"""One stage of training: the optimisation loop, with EMA, validation and saved states."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from finefield.core.checkpoint import Model, save_checkpoint
from finefield.core.noise import seed_from
from finefield.errors import InputError
from finefield.files import replacing
from finefield.training import charts, processes
from finefield.training.recipe import Stage
from finefield.training.state import StageState

WARM_UP = 0.02  # of the steps
SAVE_SECONDS = 60


class Exercise(NamedTuple):
    """What one stage trains on, and how it is scored."""

    seed: tuple[int, ...]
    batches: Callable[[int], Iterable[Any]]  # those from a step on
    loss: Callable[[Model, Any, torch.Generator], Tensor]
    score: Callable[[Model, Path], float]  # the validation CRPS; it may draw a picture at the path


class Objective(nn.Module):
    """The loss as one forward pass, which is what DistributedDataParallel can follow."""

    def __init__(self, model: Model, stage: Stage, exercise: Exercise) -> None:
        super().__init__()
        self.model, self.exercise = model.requires_grad_(False), exercise
        getattr(model, stage.network).requires_grad_()

    def forward(self, batch: Any, seed: int) -> Tensor:
        return self.exercise.loss(self.model, batch, torch.Generator().manual_seed(seed))


def _validate(state: StageState, stage: Stage, exercise: Exercise, loss: float, path: Path) -> None:
    """Writes the best checkpoint so far, the curves and some samples beside the state's file."""
    model: Any = state.average.module
    crps = exercise.score(model, path.with_name(f"{path.stem}-step{state.step}.png"))
    is_best = crps < state.best_crps or stage.refit  # refitting keeps the last weights
    if is_best:
        state.best_crps = crps
        state.best.load_state_dict(model.state_dict())
        save_checkpoint(state.best, path.with_suffix(".safetensors"))
    state.curves.append({"step": state.step, "loss": loss, "crps": crps})
    curves, units = pd.DataFrame(state.curves), model.variable.difference_units
    with replacing(path.with_suffix(".csv")) as draft:
        curves.to_csv(draft, index=False, float_format="%.5g")
    charts.draw_curves(curves, units, path.with_suffix(".png"))
    remark = ", the best so far" if is_best else ""
    if stage.refit:
        remark = " (on days now trained on)"
    tqdm.write(f"{stage.network}, step {state.step}: validation CRPS {crps:.4f} {units}{remark}")


def _descend(state: StageState, stage: Stage, loss: Tensor) -> None:
    state.network.zero_grad()
    loss.backward()
    if not nn.utils.clip_grad_norm_(state.network.parameters(), 1.0).isfinite():
        raise InputError(f"Training diverged at step {state.step}. Lower the learning_rate.")
    rate = min((state.step + 1) / (WARM_UP * stage.steps), 1 - state.step / stage.steps)
    for optimiser in state.optimisers:
        optimiser.param_groups[0]["lr"] = rate * optimiser.defaults["lr"]
        optimiser.step()
    state.average.update_parameters(state.model)
    state.step += 1


def run_stage(
    model: Model,
    stage: Stage,
    exercise: Exercise,
    path: Path,
    *,
    overwrite: bool,
    is_fine_tuning: bool,
) -> None:
    """Train one of the model's networks in place, resuming from and saving to `path`.

    The first process ends with the best weights; the others get them when the next stage starts.
    """
    objective: nn.Module = Objective(model, stage, exercise)
    if distributed.is_initialized():
        objective = nn.parallel.DistributedDataParallel(objective)
    state, leads = StageState(model, stage), processes.rank() == 0
    resumed = state.resume(path, overwrite)
    if leads and resumed:
        print(f"{stage.network}: resuming at step {state.step} of {stage.steps}")
    elif leads and is_fine_tuning:  # so that fine-tuning never ends worse than it began
        _validate(state, stage, exercise, math.nan, path)

    checks = set(np.linspace(0, stage.steps, stage.validations + 1).round().tolist())
    remaining, losses = exercise.batches(state.step), []
    last_saved = time.monotonic()
    for batch in tqdm(
        remaining,
        stage.network,
        stage.steps,
        initial=state.step,
        mininterval=1,
        disable=None if leads else True,
    ):
        loss = objective(batch, seed_from(exercise.seed, state.step))
        _descend(state, stage, loss)
        losses.append(loss.item())
        if leads and state.step in checks:
            _validate(state, stage, exercise, float(np.mean(losses)), path)
            losses = []
        if leads and (state.step in checks or time.monotonic() - last_saved > SAVE_SECONDS):
            state.save(path)
            last_saved = time.monotonic()
    model.load_state_dict(state.best.state_dict())
