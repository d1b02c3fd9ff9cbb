"""The `finefield` command."""

import argparse
import functools
import gc
import importlib
import sys
from collections.abc import Sequence
from types import ModuleType

from finefield.errors import InputError

COMMANDS = {
    "serve": "Open the dashboard.",
    "downscale": "Turn a coarse field, terrain and stations into a fine ensemble.",
    "hazard": "Map the chances, spells and exposure beyond a threshold in a result.",
    "evaluate": "Score the methods against fine fields, and write a report.",
    "sweep": "Score guidance strengths against station densities, and draw a figure.",
    "project": "Downscale a climate projection, and report on its change signal.",
    "train": "Train a model from a recipe.",
    "fetch": "Cut a box and a period from public archives into a folder.",
}


@functools.cache
def _command(name: str) -> ModuleType:
    """Collecting garbage among the libraries' objects would only slow their import."""
    gc.disable()
    module = importlib.import_module(f"finefield.app.commands.{name}")
    gc.freeze()
    gc.enable()
    return module


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="finefield", description="Kilometre-scale ensembles.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:  # only the chosen command pays for its imports
            command = _command(name)
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except InputError as error:
        print(f"finefield: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
