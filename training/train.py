"""From a recipe to a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from finefield.core.checkpoint import Model, save_checkpoint
from finefield.core.config import Design, ModelConfig, Range
from finefield.core.networks.background import BackgroundNetwork
from finefield.core.runtime import best_device, reuse_freed_memory
from finefield.data.climatology import build_climatology
from finefield.data.input_files import check_apart
from finefield.downscaler import load_model, model_path
from finefield.files import check_writable, replacing, resumable
from finefield.training import processes
from finefield.training.batches import MARGIN
from finefield.training.loop import run_stage
from finefield.training.pairs import PairSource, Patches, Split, open_sources
from finefield.training.recipe import Recipe
from finefield.training.starting import take_weights
from finefield.training.validation import SIDE, Validation, verdict

MEASURED_PATCHES = 48


def _span(values: Sequence[float]) -> Range:
    return round(min(values), 2), round(max(values), 2)


def _deviation(recipe: Recipe, sources: Sequence[PairSource]) -> float:
    """The root mean square of what the diffusion must generate, on the training days."""
    patches = Patches(recipe, sources, "training", SIDE, (recipe.seed,))
    drawn = (patches[number] for number in range(MEASURED_PATCHES))
    squares = [
        (recipe.space.encode(p.truth) - p.conditioning.base).square().nanmean() for p in drawn
    ]
    return float(f"{max(float(torch.stack(squares).mean()) ** 0.5, 1e-3):.3g}")


def _new_model(recipe: Recipe, sources: Sequence[PairSource]) -> Model:
    """A model of the recipe's design, whose config records what it is trained on."""
    start = load_model(recipe.start) if recipe.start else None
    fine_fields, real = [s.fine for s in sources], [s.coarse for s in sources if s.coarse]
    factors = [factor for coarse in real for factor in coarse.factor]
    if len(real) < len(sources):
        factors += recipe.pairs.factors
    keys = recipe.model_dump(include=set(Design.model_fields) - {"guidance"})
    if real:
        keys["coarse_error"] = float(np.mean([coarse.error for coarse in real]))
    if not recipe.has_background:
        keys["deviation"] = start.model.config.deviation if start else _deviation(recipe, sources)
    history = [f"fine-tuned from {start.fingerprint}"] if start else []
    config = ModelConfig(
        **keys,
        cell_km=_span([side for fine in fine_fields for side in fine.cell_km]),
        step_hours=_span([fine.step_hours for fine in fine_fields]),
        factors=_span(factors),
        statistics=recipe.statistics_from([fine.statistic for fine in fine_fields]),
        training_data=(*history, *(fine.describe() for fine in fine_fields)),
    )
    torch.manual_seed(recipe.seed)
    model = Model(config).to(best_device())
    if start:
        take_weights(model, start.model)
    return model


def _calibrate(model: Model, recipe: Recipe, validation: Validation) -> list[str]:
    """Widen the spread to the errors on the validation days. Returns notes for the verdict."""
    if any(stage.refit for stage in recipe.stages):
        return ["The model was refitted on these days, so the scores flatter it."]
    if not isinstance(model.background, BackgroundNetwork):
        return []
    factor = validation.widening(model)
    model.background.widen(factor)
    return [f"To match its errors on these days, its spread was multiplied by {factor:.2f}."]


def _write_climatologies(recipe: Recipe, sources: Sequence[PairSource], folder: Path) -> None:
    for number, (fine, *_) in enumerate(sources, start=1):
        if recipe.climatology_of(fine.source) == "month-hour":
            table = build_climatology(fine.truth[fine.training], fine.variable)
            with replacing(folder / f"climatology{number}.nc") as draft:
                table.to_netcdf(draft)


def _write_verdict(model: Model, validation: Validation, notes: list[str], folder: Path) -> None:
    text = "\n".join([verdict(validation.compare(model), model.variable.difference_units), *notes])
    with replacing(folder / "verdict.txt") as draft:
        draft.write_text(text + "\n", "utf-8")
    print(text)


def run_folder(out: Path) -> Path:
    """Where a run keeps its states, curves, pictures and verdict."""
    return out.with_suffix(".run")


def _check_destination(recipe: Recipe, data: Path, out: Path, overwrite: bool) -> None:
    files = [file for source in recipe.sources for file in source.files.values()]
    paths = [data / path for file in files for path in file.paths]
    if recipe.start:
        paths.append(model_path(recipe.start))
    check_apart(out, paths)
    check_apart(run_folder(out), paths)
    check_writable(out, overwrite=overwrite)


def train(recipe: Recipe, data: Path, out: Path, *, overwrite: bool = False) -> Model:
    """Run the recipe's stages in order, and write the model to `out`.

    A rerun resumes from the states that the same recipe and data left in the run's folder. Any
    other state there, or a file at `out`, is replaced only with `overwrite`.
    """
    _check_destination(recipe, data, out, overwrite)
    reuse_freed_memory()
    sources, leads = open_sources(recipe, data), processes.rank() == 0
    if leads:
        print(*(source.fine.read_as for source in sources), sep="\n", flush=True)
    model = _new_model(recipe, sources)
    side = max(SIDE, *(stage.crop for stage in recipe.stages))
    held_out = Patches(recipe, sources, "validation", side, (recipe.seed, 0))
    validation = Validation([held_out[n] for n in range(recipe.validation_cases)] if leads else [])
    with resumable():
        for number, stage in enumerate(recipe.stages, start=1):
            # A state is tied only to the stages so far, so that later ones can still be changed.
            so_far = recipe.model_copy(update={"stages": recipe.stages[:number], "guidance": ()})
            recorded = {"recipe": so_far.model_dump(mode="json")}
            model.config = model.config.model_copy(update=recorded)
            days: Split = "all" if stage.refit else "training"
            seed = recipe.seed, number, processes.rank()
            patches = Patches(recipe, sources, days, stage.crop + MARGIN, seed)
            path = run_folder(out) / f"stage{number}.pt"
            run_stage(model, stage, patches, validation, path, overwrite)
        model.config = model.config.model_copy(update={"guidance": recipe.guidance})
        if not leads:
            return model
        _write_climatologies(recipe, sources, run_folder(out))
        notes = _calibrate(model, recipe, validation)
        save_checkpoint(model, out)
    with resumable(f"{out} is whole, but its verdict was not written."):
        _write_verdict(model, validation, notes, run_folder(out))
    return model
