"""`finefield train`: a recipe in, a checkpoint out."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from finefield.app.commands import flags, inputs, station_flags
from finefield.data.input_files import check_apart
from finefield.errors import InputError, Option
from finefield.settings import Preparation
from finefield.training import processes
from finefield.training.recipe import FILES, as_key, load_recipe, shipped_recipes
from finefield.training.train import run_folder, train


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
        help="The first day that is not trained on. Default: the last fifth.",
    )
    flags.add_statistic(parser)
    flags.add_output_file(parser, "The checkpoint, such as model.safetensors. A rerun resumes.")
    inputs.add_flags(parser, roles=FILES)
    station_flags.add_flags(parser)


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags as a recipe's source; empty if none was given."""
    files = inputs.files(arguments)
    source: dict[str, Any] = {role: dataclasses.asdict(file) for role, file in files.items()}
    given = vars(arguments).items()
    source |= {name: value for name, value in given if name.startswith("station") and value}
    if arguments.statistic:
        source["statistic"] = arguments.statistic
    if (preparation := flags.read_fields(arguments, Preparation)) != Preparation():
        source["preparation"] = dataclasses.asdict(preparation)
    if arguments.validate_from:
        source["validation"] = {"first": arguments.validate_from}
    if source and not ("terrain" in source and source.keys() & {"truth", "stations"}):
        raise InputError(
            "To replace the recipe's sources, give --terrain with --truth or --stations."
        )
    return source


def run(arguments: argparse.Namespace) -> None:
    changes: dict[str, Any] = {"start": arguments.model} if arguments.model else {}
    if source := _source(arguments):
        changes["sources"] = [source]
    recipe = load_recipe(arguments.recipe, steps=arguments.steps, **changes)
    if arguments.recipe not in shipped_recipes():
        check_apart(arguments.out, [Path(arguments.recipe)])
    with processes.joined():
        try:
            train(recipe, arguments.data, arguments.out, overwrite=arguments.overwrite)
        except InputError as error:
            if source:
                raise
            parts = [as_key(part) if isinstance(part, Option) else part for part in error.args]
            raise InputError(*parts) from None
        if processes.rank() == 0:
            print(f"Wrote {arguments.out}; curves and samples are in {run_folder(arguments.out)}.")
