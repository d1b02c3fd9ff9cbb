"""`finefield sweep`: scores over two settings, or against an exact posterior."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from finefield.app.commands import inputs, studies
from finefield.app.plots.sweep import basis_of, counted
from finefield.app.reports.sweep import curves_figure, exact_figure, regimes_figure
from finefield.core.stations import USUAL_ERROR
from finefield.errors import InputError
from finefield.experiments import exact
from finefield.experiments.sweep import AXES, CASE, SCORES, Sweep
from finefield.files import replacing, resumable
from finefield.settings import SAMPLER_RANGES, Settings

SAMPLER = (*SAMPLER_RANGES, "schedule")
# The flags that have always listed the values of two axes.
LISTS = {"guidance": "guidance", "density": "densities"}


def configure(parser: argparse.ArgumentParser) -> None:
    studies.add_flags(parser, AXES["guidance"].values)
    studies.add_grid_flags(parser, AXES["density"].values, noise=USUAL_ERROR)
    add = parser.add_argument_group("the sweep").add_argument
    add(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help=f"An axis, with its values or else the usual ones: {', '.join(AXES)}. Give it up to "
        "twice. Default: guidance, then density.",
    )
    for name in SAMPLER:
        meaning = Settings.__dataclass_fields__[name].metadata["help"]
        add(f"--{name.replace('_', '-')}", type=type(AXES[name].values[0]), help=meaning)
    add("--score", choices=SCORES, default="crps", help=studies.SHOWN)
    add("--format", choices=["svg", "pdf", "png"], default="svg", help=studies.SHOWN)
    add("--exact", action="store_true", help="Score the schemes against an exact posterior.")


def _listed(arguments: argparse.Namespace, name: str) -> list[Any]:
    """The values that were given for an axis in `LISTS`, if any."""
    values = getattr(arguments, LISTS[name])
    return [] if values is AXES[name].values else values


def _fixed(arguments: argparse.Namespace, *varied: str) -> dict[str, Any]:
    fixed = {name: value for name in SAMPLER if (value := getattr(arguments, name)) is not None}
    for name, flag in LISTS.items():
        if name not in varied and (values := _listed(arguments, name)):
            if len(values) > 1:
                raise InputError(f"{name} is not one of the axes here. Give --{flag} one value.")
            fixed[name] = values[0]
    return fixed


def _sweep(arguments: argparse.Namespace) -> Sweep:
    axes = {name.replace("-", "_"): values for name, *values in arguments.vary}
    if len(axes) < len(arguments.vary):
        raise InputError("--vary names the same setting twice. Give its values together.")
    if not axes:
        axes["guidance"] = []
    if len(axes) == 1:
        several = len(_listed(arguments, "guidance")) > 1 and "guidance" not in axes
        axes["guidance" if several or "density" in axes else "density"] = []
    for name in LISTS.keys() & axes.keys():
        axes[name] = axes[name] or _listed(arguments, name)
    methods = arguments.methods or Sweep.methods
    return Sweep(axes, methods, arguments.mask_seeds, _fixed(arguments, *axes))


def _save(figure: Figure, path: Path) -> None:
    with resumable(), replacing(path) as draft:
        figure.savefig(draft, dpi=200)


def _print(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, float_format="{:.3g}".format))


def _against_exact(arguments: argparse.Namespace) -> None:
    if arguments.vary or arguments.model or inputs.files(arguments) or arguments.mask_seeds[1:]:
        raise InputError(
            "--exact has its own case. Give no files, --model or --vary, and one seed."
        )
    densities = _listed(arguments, "density") or exact.DENSITIES
    members = exact.MEMBERS if arguments.members is None else arguments.members
    settings = _fixed(arguments, "density")
    settings |= {"obs_error": arguments.obs_error, "seed": arguments.mask_seeds[0]}
    table = exact.exact_errors(arguments.methods or exact.METHODS, densities, members, **settings)
    studies.write_table(table, arguments.out / "exact.csv")
    _save(exact_figure(table, members), arguments.out / f"exact.{arguments.format}")
    _print(table)
    print(f"Wrote exact.csv and exact.{arguments.format} in {arguments.out}")


def _against_truth(arguments: argparse.Namespace) -> None:
    sweep, score = _sweep(arguments), arguments.score
    outputs = ["regimes.csv", f"sweep.{arguments.format}", f"regimes.{arguments.format}"]
    study, table = studies.run_study(arguments, sweep.runs, outputs)
    regimes = sweep.regimes(table, score)
    cases, seeds = len(table[CASE].drop_duplicates()), len(set(sweep.seeds))
    basis = basis_of(sweep, cases, study.protocol.members)
    bands = (
        f" Bands: 95% over the {'cases' if cases > 1 else 'seeds'}." if cases * seeds > 1 else ""
    )
    label = f"{SCORES[score]} ({study.testbed.variable.difference_units})"
    across, up = sweep.names
    named = regimes.drop(columns="finished").rename(columns={"x": across, "y": up, "score": score})
    with resumable():
        studies.write_table(named, study.folder / outputs[0])
    _save(curves_figure(sweep, regimes, label, basis + bands), study.folder / outputs[1])
    _save(regimes_figure(sweep, regimes, label, basis), study.folder / outputs[2])
    _print(named.loc[named["best"], ["method", up, across, score]])
    for flag, fault in (("diverged", "diverged"), ("worse_than_prior", "worse than no stations")):
        if count := int(table.get(flag, pd.Series()).sum()):
            print(f"{counted(count, 'run')} of {len(table)}: {fault}.")
    print(f"Wrote scores.csv, {', '.join(outputs)} in {study.folder}")


def run(arguments: argparse.Namespace) -> None:
    (_against_exact if arguments.exact else _against_truth)(arguments)
