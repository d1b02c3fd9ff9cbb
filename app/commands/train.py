"""`finefield train`: a recipe in, a checkpoint out."""

import argparse
from pathlib import Path

from finefield.app.commands import flags
from finefield.files import check_writable
from finefield.training.recipe import load_recipe
from finefield.training.train import train


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", help="'temperature', or a TOML file.")
    parser.add_argument(
        "--data", type=Path, default=Path(), help="The folder that the recipe's paths start from."
    )
    flags.add_output_file(parser, "The checkpoint to write, such as model.safetensors.")


def run(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe)
    check_writable(arguments.out, overwrite=arguments.overwrite)
    train(recipe, arguments.data, arguments.out)
    print(f"Wrote {arguments.out}")
