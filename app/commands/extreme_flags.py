"""The flags that the minima and the maxima may each have for themselves."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from finefield.app.commands import inputs, station_flags
from finefield.data import extreme_inputs
from finefield.data.extremes import NAMES
from finefield.data.reading import open_grid

FILES: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": "FILE"}
OWN: dict[str, dict[str, Any]] = {
    "day_start": {"type": float, "metavar": "HOUR"},
    "coarse": FILES,
    "coarse_variable": {"metavar": "NAME"},
    "climatology": FILES,
    "archive": FILES,
    "stations": {"type": Path, "metavar": "FILE"},
    "station_value": {"metavar": "HEADING"},
    "record": {"type": Path, "metavar": "FILE"},
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for one extreme", "Each replaces the flag that it ends in.")
    for statistic in NAMES:
        for name, how in OWN.items():
            group.add_argument(f"--{statistic}-{name.replace('_', '-')}", **how)


def given_for(arguments: argparse.Namespace, statistic: str) -> dict[str, Any]:
    values = {name: getattr(arguments, f"{statistic}_{name}") for name in OWN}
    return {name: value for name, value in values.items() if value is not None}


def arguments_for(
    shared: argparse.Namespace, statistic: str, given: Mapping[str, Any]
) -> argparse.Namespace:
    """Those of one extreme's run, from the `shared` ones and those `given` for it alone."""
    own, coarse = vars(shared) | dict(given), None
    if file := inputs.files(argparse.Namespace(**own)).get("coarse"):
        file = extreme_inputs.file_for(file, statistic)
        own["coarse_variable"], coarse = file.variable, open_grid(file, "temperature", "coarse")
    if own["stations"]:
        hints = station_flags.hints(argparse.Namespace(**own))
        own["station_value"] = extreme_inputs.hints_for(own["stations"], hints, statistic).value
    is_shared = not given.keys() & {"coarse", "coarse_variable"}
    own |= extreme_inputs.options_for(own, coarse, statistic, is_shared=is_shared)
    return argparse.Namespace(**own)
