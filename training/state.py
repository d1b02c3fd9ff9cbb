"""All that a stage needs to go on after a kill, and its file."""

import copy
import math
import pickle
from pathlib import Path
from typing import Any

import torch
from torch.optim import swa_utils

from finefield.core.checkpoint import Model
from finefield.errors import InputError
from finefield.files import replacing
from finefield.training.optimiser import optimisers
from finefield.training.recipe import Stage

FORMAT_VERSION = 1
EMA_SPAN = 0.02  # of the steps


def saved_state(path: Path, model: Model, *, overwrite: bool) -> dict[str, Any] | None:
    """What an earlier run of the same recipe, on the same data, left at `path`."""
    if not path.exists():
        return None
    try:
        saved = torch.load(path, "cpu", weights_only=True, mmap=True)
        if (saved["format_version"], saved["config"]) == _identity(model):
            return saved
    except (RuntimeError, OSError, KeyError, pickle.UnpicklingError):
        pass
    if overwrite:
        return None
    raise InputError(
        f"{path} is damaged, or from a run with another recipe or other data. Choose another "
        "--out, or pass --overwrite to train that stage anew."
    )


def _identity(model: Model) -> tuple[int, str]:
    return FORMAT_VERSION, model.config.model_dump_json()


class State:
    def __init__(self, model: Model, stage: Stage) -> None:
        self.model, self.network = model, getattr(model, stage.network)
        decay = max(0.0, 1 - 1 / (EMA_SPAN * stage.steps))
        self.average = swa_utils.AveragedModel(
            model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(decay)
        )
        self.steppers = optimisers(self.network, stage.optimiser, stage.learning_rate)
        self.best = copy.deepcopy(model)  # the averaged weights with the lowest validation CRPS
        self.best_crps, self.step = math.inf, 0
        self.curves: list[dict[str, float]] = []

    def _parts(self) -> list[Any]:
        return [self.model, self.average, self.best, *self.steppers]

    def save(self, path: Path) -> None:
        version, config = _identity(self.model)
        saved = {
            "format_version": version,
            "config": config,
            "parts": [part.state_dict() for part in self._parts()],
            "progress": (self.best_crps, self.step, self.curves),
        }
        with replacing(path) as draft:
            torch.save(saved, draft)

    def restore(self, saved: dict[str, Any]) -> None:
        for part, values in zip(self._parts(), saved["parts"], strict=True):
            part.load_state_dict(copy.deepcopy(values))
        self.best_crps, self.step, self.curves = saved["progress"]
