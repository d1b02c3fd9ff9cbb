"""The state of a training stage, which is saved so that the stage can resume."""

import copy
import math
import pickle
from pathlib import Path
from typing import Any

import torch
from torch.optim import swa_utils

from finefield.core.checkpoint import Model
from finefield.errors import InputError, Option
from finefield.files import replacing
from finefield.training.optimiser import optimisers
from finefield.training.recipe import Stage

EMA_SPAN = 0.02  # of the steps


class StageState:
    def __init__(self, model: Model, stage: Stage) -> None:
        self.model, self.network = model, getattr(model, stage.network)
        decay = max(0.0, 1 - 1 / (EMA_SPAN * stage.steps))
        self.average = swa_utils.AveragedModel(
            model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(decay)
        )
        self.optimisers = optimisers(self.network, stage.optimiser, stage.learning_rate)
        self.best = copy.deepcopy(model)  # the averaged weights with the lowest validation CRPS
        self.best_crps, self.step = math.inf, 0
        self.curves: list[dict[str, float]] = []

    def _parts(self) -> list[Any]:
        return [self.model, self.average, self.best, *self.optimisers]

    def save(self, path: Path) -> None:
        saved = {
            "config": self.model.config.model_dump_json(),  # it holds the recipe and the checksums
            "parts": [part.state_dict() for part in self._parts()],
            "progress": (self.best_crps, self.step, self.curves),
        }
        with replacing(path) as draft:
            torch.save(saved, draft)

    def resume(self, path: Path, overwrite: bool) -> bool:
        """Load what the same recipe and data left at `path`. Returns whether there was any."""
        if not path.exists():
            return False
        try:
            saved = torch.load(path, "cpu", weights_only=True)
            is_same = saved["config"] == self.model.config.model_dump_json()
        except RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError:
            is_same = False
        if is_same:
            for part, values in zip(self._parts(), saved["parts"], strict=True):
                part.load_state_dict(values)
            self.best_crps, self.step, self.curves = saved["progress"]
        elif not overwrite:
            raise InputError(
                f"{path} is damaged, or from a run with another recipe or other data. "
                "Choose another ",
                Option("out"),
                ", or pass ",
                Option("overwrite"),
                " to train that stage anew.",
            )
        return is_same
