"""`finefield train`: a recipe in, a checkpoint out."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from finefield.app.commands import flags, inputs
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.settings import Preparation
from finefield.training import processes
from finefield.training.recipe import Source, load_recipe, shipped_recipes
from finefield.training.train import run_folder, train

ROLES = [role for role in inputs.ROLES if role in Source.model_fields]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "recipe",
        nargs="?",
        default="fine-tune",
        help=f"A TOML file, or {', '.join(shipped_recipes())}. Default: %(default)s.",
    )
    add("--data", type=Path, default=Path(), help="The folder that the files' paths start from.")
    add("--model", help="A shipped name or a checkpoint to fine-tune, in place of the recipe's.")
    add("--steps", type=int, help="For every stage, in place of the recipe's.")
    add(
        "--validate-from",
        metavar="DATE",
        help="With --truth: the first day that is not trained on. Default: the last fifth.",
    )
    flags.add_output_file(parser, "The checkpoint, such as model.safetensors. A rerun resumes.")
    inputs.add_flags(parser, roles=ROLES)


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags as a recipe's source; empty if none was given."""
    given = vars(arguments)
    source: dict[str, Any] = {}
    for role in ROLES:
        source |= {role: [str(path) for path in given[role]]} if given[role] else {}
        facts = {f"{role}-{fact}": given[f"{role}_{fact}"] for fact in inputs.FACTS}
        source |= {key: value for key, value in facts.items() if value is not None}
    if (preparation := flags.read_fields(arguments, Preparation)) != Preparation():
        source["preparation"] = dataclasses.asdict(preparation)
    if arguments.validate_from:
        source["validation"] = {"first": arguments.validate_from}
    if source and not {"truth", "terrain"} <= source.keys():
        raise InputError("To replace the recipe's sources, give both --truth and --terrain.")
    return source


def run(arguments: argparse.Namespace) -> None:
    changes: dict[str, Any] = {"start": arguments.model} if arguments.model else {}
    if source := _source(arguments):
        changes["sources"] = [source]
    recipe = load_recipe(arguments.recipe, steps=arguments.steps, **changes)
    check_writable(arguments.out, overwrite=arguments.overwrite)
    with processes.joined():
        train(recipe, arguments.data, arguments.out, overwrite=arguments.overwrite)
        if processes.rank() == 0:
            print(f"Wrote {arguments.out}; curves and samples are in {run_folder(arguments.out)}.")
