"""From a recipe to a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import torch

from finefield.core.checkpoint import Model, save_checkpoint
from finefield.core.config import Design, ModelConfig
from finefield.core.runtime import best_device, reuse_freed_memory
from finefield.data.input_files import check_apart
from finefield.downscaler import Downscaler, load_model, model_path
from finefield.files import check_writable, replacing, resumable
from finefield.training import processes
from finefield.training.exercises import OnGrids, OnStations
from finefield.training.loop import run_stage
from finefield.training.recipe import Recipe
from finefield.training.starting import take_weights

DATA: dict[str, type[OnGrids | OnStations]] = {  # by network
    "background": OnGrids,
    "denoiser": OnGrids,
    "flow": OnGrids,
    "stations": OnStations,
}
GRID_RECORD = {"cell_km", "step_hours", "factors", "coarse_error"}
STATION_RECORD = {"station_cell_km", "station_step_hours"}


def _new_model(
    recipe: Recipe, kinds: Sequence[OnGrids | OnStations], start: Downscaler | None
) -> Model:
    """A model of the recipe's design, whose config records what each network is trained on."""
    keys, history = recipe.model_dump(include=set(Design.model_fields) - {"guidance"}), []
    if start:
        kept = {"deviation"} if not recipe.has_background else set()
        kept |= STATION_RECORD if recipe.station_network else set()
        kept |= set() if any(isinstance(kind, OnGrids) for kind in kinds) else GRID_RECORD
        keys |= start.model.config.model_dump(include=kept)
        history.append(f"fine-tuned from {start.fingerprint}")
    for kind in kinds:
        keys |= kind.record()
    sources = [source for kind in kinds for source in kind.sources]
    config = ModelConfig(
        **keys,
        statistics=recipe.statistics_from([source.statistic for source in sources]),
        training_data=(*history, *(source.describe() for source in sources)),
    )
    torch.manual_seed(recipe.seed)
    model = Model(config).to(best_device())
    if start:
        take_weights(model, start.model)
    return model


def run_folder(out: Path) -> Path:
    """Where a run keeps its states, curves, pictures and verdict."""
    return out.with_suffix(".run")


def _check_destination(recipe: Recipe, data: Path, out: Path, overwrite: bool) -> None:
    paths = [model_path(recipe.start)] if recipe.start else []
    for source in recipe.sources:
        paths += [data / path for file in source.files.values() for path in file.paths]
        paths += [data / path for path in (source.stations, source.station_places) if path]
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
    leads, folder = processes.rank() == 0, run_folder(out)
    needed = dict.fromkeys(DATA[stage.network] for stage in recipe.stages)
    kinds = {kind: kind(recipe, data, leads) for kind in needed}
    if leads:
        print(*(s.read_as for kind in kinds.values() for s in kind.sources), sep="\n", flush=True)
    start = load_model(recipe.start) if recipe.start else None
    model = _new_model(recipe, list(kinds.values()), start)
    with resumable():
        for number, stage in enumerate(recipe.stages, start=1):
            # A state is tied only to the stages so far, so that later ones can still be changed.
            so_far = recipe.model_copy(update={"stages": recipe.stages[:number], "guidance": ()})
            recorded = {"recipe": so_far.model_dump(mode="json")}
            model.config = model.config.model_copy(update=recorded)
            seed = recipe.seed, number, processes.rank()
            exercise = kinds[DATA[stage.network]].exercise(model, stage, seed)
            path = folder / f"stage{number}.pt"
            run_stage(model, stage, exercise, path, overwrite=overwrite, is_fine_tuning=bool(start))
        model.config = model.config.model_copy(update={"guidance": recipe.guidance})
        if not leads:
            return model
        refit = any(stage.refit for stage in recipe.stages)
        notes = [note for kind in kinds.values() for note in kind.finish(model, folder, refit)]
        if refit:
            notes.append("The model was refitted on these days, so the scores flatter it.")
        save_checkpoint(model, out)
    with resumable(f"{out} is whole, but its verdict was not written."):
        lines = [
            line
            for kind in kinds.values()
            for line in kind.verdict(model, start.model if start else None)
        ]
        with replacing(folder / "verdict.txt") as draft:
            draft.write_text(text := "\n".join([*lines, *notes, ""]), "utf-8")
        print(text, end="")
    return model
