"""From a recipe to a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from finefield.core.checkpoint import Model, save_checkpoint
from finefield.core.config import Design, ModelConfig, Range
from finefield.core.networks.background import BackgroundNetwork
from finefield.core.runtime import best_device, reuse_freed_memory
from finefield.downscaler import load_model
from finefield.files import replacing
from finefield.training import processes
from finefield.training.batches import MARGIN
from finefield.training.climatologies import MonthHour
from finefield.training.loop import run_stage
from finefield.training.pairs import Patches, Supply, open_supplies
from finefield.training.recipe import Recipe
from finefield.training.starting import take_weights
from finefield.training.state import saved_state
from finefield.training.validation import SIDE, Validation, verdict

MEASURED_PATCHES = 48


def _span(values: Sequence[float]) -> Range:
    return round(min(values), 2), round(max(values), 2)


def _deviation(recipe: Recipe, supplies: Sequence[Supply]) -> float:
    """The root mean square of what the diffusion must generate, on the training days."""
    patches = Patches(recipe, supplies, "training", SIDE, (recipe.seed,))
    drawn = (patches[number] for number in range(MEASURED_PATCHES))
    squares = [
        (recipe.space.encode(p.truth) - p.conditioning.base).square().nanmean() for p in drawn
    ]
    return float(f"{max(float(torch.stack(squares).mean()) ** 0.5, 1e-3):.3g}")


def _new_model(recipe: Recipe, supplies: Sequence[Supply]) -> Model:
    """With the recipe's design, and what its data are like."""
    start = load_model(recipe.start) if recipe.start else None
    archives, real = [s.archive for s in supplies], [s.coarse for s in supplies if s.coarse]
    factors = [factor for coarse in real for factor in coarse.factor]
    factors += recipe.pairs.factors * (len(real) < len(supplies))
    keys = recipe.model_dump(include=set(Design.model_fields) - {"guidance"})
    if real:
        keys["coarse_error"] = float(np.mean([coarse.error for coarse in real]))
    if not recipe.has_background:
        keys["deviation"] = start.model.config.deviation if start else _deviation(recipe, supplies)
    history = [f"fine-tuned from {start.fingerprint}"] if start else []
    config = ModelConfig(
        **keys,
        cell_km=_span([side for archive in archives for side in archive.cell_km]),
        step_hours=_span([archive.step_hours for archive in archives]),
        factors=_span(factors),
        training_data=(*history, *(archive.describe() for archive in archives)),
    )
    torch.manual_seed(recipe.seed)
    model = Model(config).to(best_device())
    if start:
        take_weights(model, start.model)
    return model


def _finish(
    model: Model, recipe: Recipe, supplies: Sequence[Supply], validation: Validation, out: Path
) -> None:
    """The checkpoint comes first, as the comparison may take long."""
    refitted, notes = any(stage.refit for stage in recipe.stages), []
    if refitted:
        notes.append("The model was refitted on these days, so the scores flatter it.")
    elif isinstance(model.background, BackgroundNetwork):
        model.background.widen(factor := validation.widening(model))
        notes.append(
            f"To match its errors on these days, its spread was multiplied by {factor:.2f}."
        )
    save_checkpoint(model, out)
    for number, (_, climatology, _) in enumerate(supplies, start=1):
        if isinstance(climatology, MonthHour):
            with replacing(run_folder(out) / f"climatology{number}.nc") as draft:
                climatology.table.to_netcdf(draft)
    text = "\n".join([verdict(validation.compare(model), model.variable.difference_units), *notes])
    with replacing(run_folder(out) / "verdict.txt") as draft:
        draft.write_text(text + "\n", "utf-8")
    print(text)


def run_folder(out: Path) -> Path:
    """Where a run keeps its states, curves, pictures and verdict."""
    return out.with_suffix(".run")


def train(recipe: Recipe, data: Path, out: Path, *, overwrite: bool = False) -> Model:
    """Run the recipe's stages in order, and write the model to `out`.

    A rerun goes on from the states that the same recipe and data left in the run's folder. Any
    other state there is replaced only with `overwrite`.
    """
    reuse_freed_memory()
    supplies = open_supplies(recipe, data)
    model, leads = _new_model(recipe, supplies), processes.rank() == 0
    side = max(SIDE, *(stage.crop for stage in recipe.stages))
    held = Patches(recipe, supplies, "validation", side, (recipe.seed, 0))
    validation = Validation([held[number] for number in range(recipe.validation_cases * leads)])
    config = model.config
    for number, stage in enumerate(recipe.stages, start=1):
        so_far = recipe.model_copy(update={"stages": recipe.stages[:number], "guidance": ()})
        model.config = config.model_copy(update={"recipe": so_far.model_dump(mode="json")})
        days: Literal["all", "training"] = "all" if stage.refit else "training"
        seed = recipe.seed, number, processes.rank()
        patches = Patches(recipe, supplies, days, stage.crop + MARGIN, seed)
        path = run_folder(out) / f"stage{number}.pt"
        saved = saved_state(path, model, overwrite=overwrite)
        run_stage(model, stage, patches, validation, path, saved)
    model.config = model.config.model_copy(update={"guidance": recipe.guidance})
    if leads:
        _finish(model, recipe, supplies, validation, out)
    return model
