"""The `finefield` command."""

import argparse
import functools
import gc
import importlib
import sys
from collections.abc import Sequence
from types import ModuleType

from finefield.errors import InputError, Option

COMMANDS = {
    "serve": "Open the dashboard.",
    "downscale": "Turn terrain, with a coarse field, stations or both, into a fine ensemble.",
    "extremes": "Downscale each day's minimum and maximum together.",
    "learn": "Record the errors at stations, to correct other periods by.",
    "ensemble": "Downscale each member of a coarse ensemble, and pool them in one result.",
    "hazard": "Map the chances, spells and exposure beyond a threshold in a result.",
    "zones": "Tabulate a result's means or indices over polygons, with intervals.",
    "indices": "Map xclim's indices of a result, such as frost days.",
    "evaluate": "Score the methods against fine fields, and write a report.",
    "sweep": "Score guidance strengths against station densities, and draw a figure.",
    "adjust": "Remove a climate model's bias against a reference, and keep its change.",
    "project": "Downscale a climate projection, and report on its change signal.",
    "train": "Train a model from a recipe.",
    "fetch": "Cut a box and a period from public archives into a folder.",
}
CANNOT_RESUME = "This run cannot resume."


@functools.cache
def _command(name: str) -> ModuleType:
    """Import a command's module, faster for having the garbage collector paused."""
    gc.disable()
    module = importlib.import_module(f"finefield.app.commands.{name}")
    gc.freeze()
    gc.enable()
    return module


def flag_of(option: Option) -> str:
    """`Option("units", "terrain")` is --terrain-units."""
    prefix = "station" if option.input == "stations" else option.input
    return "--" + "-".join(filter(None, (prefix, option.name))).replace("_", "-")


def _spelled(option: Option, arguments: argparse.Namespace) -> str:
    """As its flag, or in plain words if the running command has no such flag."""
    flag = flag_of(option)
    if flag[2:].replace("-", "_") in arguments:
        return f"{flag} {option.value}".strip()
    return f"the {flag[2:].replace('-', ' ')} (which `finefield {arguments.command}` does not take)"


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="finefield", description="Kilometre-scale ensembles.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:  # only the chosen command pays for its imports
            _command(name).configure(subparser)
    return parser.parse_args(argv)


def _why_it_stopped(error: OSError | KeyboardInterrupt) -> str:
    """Work that can resume says so in a note on the error."""
    cause = str(error).partition("\n")[0] if isinstance(error, OSError) else "Interrupted"
    notes = getattr(error, "__notes__", [CANNOT_RESUME])
    return " ".join([f"{cause}.", *notes])


def main(argv: Sequence[str] | None = None) -> int:
    """Bad input, a full disk and Ctrl-C each end in one line."""
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        _command(arguments.command).run(arguments)
    except InputError as error:
        status, message = 2, error.worded(lambda option: _spelled(option, arguments))
    except OSError as error:
        status, message = 1, _why_it_stopped(error)
    except KeyboardInterrupt as error:
        status, message = 130, _why_it_stopped(error)
    else:
        return 0
    print(f"finefield: {message}", file=sys.stderr)
    return status
