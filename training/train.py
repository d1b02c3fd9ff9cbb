"""From a recipe to a checkpoint."""

from pathlib import Path

import torch

from finefield.checkpoint import Model, load_checkpoint, save_checkpoint
from finefield.config import ModelConfig
from finefield.runtime import best_device, reuse_freed_memory
from finefield.training.archive import load_archive
from finefield.training.loop import run_stage
from finefield.training.recipe import Recipe


def train(recipe: Recipe, data: Path, out: Path) -> Model:
    """Run the recipe's stages in order, and write the model to `out`.

    Each stage also leaves a checkpoint beside `out`. A rerun takes up those that the same recipe
    made, so an interruption costs one stage at most.
    """
    reuse_freed_memory()
    archives = [load_archive(source, data) for source in recipe.sources]
    torch.manual_seed(recipe.seed)
    config = ModelConfig(
        architecture=recipe.architecture,
        training_data=tuple(archive.describe() for archive in archives),
    )
    model = Model(config).to(best_device())
    for number, stage in enumerate(recipe.stages, start=1):
        so_far = recipe.model_copy(update={"stages": recipe.stages[:number], "guidance": ()})
        model.config = config.model_copy(update={"recipe": so_far.model_dump(mode="json")})
        path = out.with_suffix(f".stage{number}{out.suffix}")
        if path.exists() and (earlier := load_checkpoint(path)).config == model.config:
            model.load_state_dict(earlier.state_dict())
            continue
        run_stage(model, stage, archives, recipe.held_out_box, recipe.seed + number)
        save_checkpoint(model, path)
    model.config = model.config.model_copy(update={"guidance": recipe.guidance})
    save_checkpoint(model, out)
    return model
