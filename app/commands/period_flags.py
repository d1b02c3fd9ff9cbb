"""The flags that give a projection's periods, and its driving model's global mean."""

import argparse
from pathlib import Path

import pandas as pd

from finefield.errors import InputError
from finefield.projections import periods
from finefield.projections.global_mean import read_global_mean


def _choice(text: str) -> tuple[str, list[str]]:
    name, _, labels = text.partition("=")
    return name, labels.split(",")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("periods", "The first is the reference.").add_argument
    add("--periods", nargs="+", default=[], metavar="NAME=YEARS", help="Such as now=2001-2020.")
    add("--levels", type=float, nargs="+", default=[], metavar="K", help="Of global warming.")
    add("--global-mean", type=Path, metavar="FILE", help="The driving model's, as NetCDF or CSV.")
    add("--global-mean-units", metavar="UNITS", help="K, degC or degF, if the file has none.")
    add(
        "--global-mean-select",
        type=_choice,
        nargs="+",
        default=[],
        metavar="NAME=LABEL",
        help="One series of several, as in model=EC-EARTH scen=historical,rcp85.",
    )
    add("--baseline", default="1850-1900", metavar="YEARS", help="Default: %(default)s.")


def read_warming(arguments: argparse.Namespace) -> pd.Series | None:
    """The global mean's annual departures from the baseline, if one was given."""
    if arguments.global_mean is None:
        if arguments.levels:
            raise InputError("Warming levels are found from a series. Give it with --global-mean.")
        return None
    choices = dict(arguments.global_mean_select)
    annual = read_global_mean(arguments.global_mean, arguments.global_mean_units, choices)
    return periods.warming(annual, periods.parse_years(arguments.baseline))
