"""`finefield project`: a projection's periods in, one report out."""

import argparse
import dataclasses
import shutil
import sys
from pathlib import Path
from typing import Any

import xarray as xr

from finefield.app.commands import flags, inputs
from finefield.app.commands.progress import progress_bar
from finefield.app.reports.projection import write_report
from finefield.data.inputs import Inputs
from finefield.data.reading import find_field
from finefield.data.writing import write_result
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.files import check_writable, replacing, resumable
from finefield.methods import METHODS
from finefield.projections import periods, sample
from finefield.projections.assessment import Assessment
from finefield.projections.global_mean import read_global_mean
from finefield.projections.run import DEFAULTS, mean_maps, project
from finefield.runs import identity
from finefield.runs.tiling.layout import TILE
from finefield.settings import STATISTICS
from finefield.variables import Variable

SETTINGS: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS},
    "members": {"type": int},
    "seed": {"type": int},
    "coarse_error": {"type": float},
    "statistic": {"choices": STATISTICS},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}


def _choice(text: str) -> tuple[str, list[str]]:
    name, _, labels = text.partition("=")
    return name, labels.split(",")


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser)
    flags.add_device(parser)
    add = parser.add_argument
    add("--sample", choices=sample.SCENARIOS, help="The embedded projection, in place of files.")
    add(
        "--model",
        nargs="+",
        default=["temperature"],
        help="Shipped names or checkpoints. Of several, each takes its own files of --coarse.",
    )
    flags.add_output_file(parser, "The HTML report to write.")
    add("--maps", type=Path, metavar="FILE", help="Also write each period's mean maps, as NetCDF.")
    add("--every", type=int, default=1, metavar="N", help="Downscale only every Nth time.")
    add("--tile", type=int, default=TILE, help="Cells along a tile's side. Default: %(default)s.")
    for field in dataclasses.fields(DEFAULTS):
        if field.name in SETTINGS:
            default = getattr(DEFAULTS, field.name)
            meaning = field.metadata["help"] + ("" if default is None else " Here: %(default)s.")
            flag = f"--{field.name.replace('_', '-')}"
            add(flag, default=default, help=meaning, **SETTINGS[field.name])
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


def _periods(arguments: argparse.Namespace) -> list[periods.Period]:
    named = [periods.Period.parse(text) for text in arguments.periods]
    if arguments.sample and not named and not arguments.levels:
        named = list(sample.PERIODS)
    if arguments.global_mean is None:
        if arguments.levels:
            raise InputError("Warming levels are found from a series. Give it with --global-mean.")
        return named
    choices = dict(arguments.global_mean_select)
    annual = read_global_mean(arguments.global_mean, arguments.global_mean_units, choices)
    anomalies = periods.warming(annual, periods.parse_years(arguments.baseline))
    return [
        *(periods.with_warming(period, anomalies) for period in named),
        *(periods.at_level(anomalies, level) for level in arguments.levels),
    ]


def _inputs(arguments: argparse.Namespace, variable: Variable) -> Inputs:
    own = argparse.Namespace(**vars(arguments))
    if len(arguments.model) > 1 and arguments.coarse:
        own.coarse = [p for p in arguments.coarse if find_field(p, variable.name) is not None]
        if not own.coarse:
            raise InputError(
                f"No file of --coarse holds {variable.name}. Add one, or drop a model."
            )
    opened = inputs.open_inputs(own, variable)
    if (opened is None) == (arguments.sample is None):
        raise InputError("Give either --coarse and --terrain, or --sample.")
    return opened or sample.load_projection(arguments.sample)


def _print_signals(assessment: Assessment) -> None:
    for note in assessment.notes:
        print(note, file=sys.stderr)
    variable = assessment.variable
    print(f"Change of the domain mean of {variable.name}, in {variable.difference_units}:")
    print(assessment.signals().to_string(float_format="{:+.4f}".format))


def run(arguments: argparse.Namespace) -> None:
    settings = dataclasses.replace(DEFAULTS, **{n: getattr(arguments, n) for n in SETTINGS})
    for path, suffix in ((arguments.out, ".html"), (arguments.maps, ".nc")):
        if path is not None:
            inputs.check_apart(path, arguments)
            check_writable(path, overwrite=arguments.overwrite)
            if path.suffix.lower() != suffix:
                raise InputError(f"{path} must end in {suffix}.")
    chosen = _periods(arguments)
    models = [load_model(name, arguments.device) for name in arguments.model]
    opened = [_inputs(arguments, model.model.variable) for model in models]
    if len({each.variable.name for each in opened}) < len(opened):
        raise InputError("Give one model for each variable.")
    for each in opened:  # any fault shows before the first variable has taken its hours
        inputs.print_read_as(each.read_as)
        periods.steps_of(chosen, each.coarse, arguments.every)
    unfinished = arguments.out.with_name(f".{arguments.out.name}.unfinished")
    work = unfinished / identity.digest(
        identity.of_inputs(inputs.files(arguments)), arguments.sample
    )
    options = {"every": arguments.every, "tile": arguments.tile, "work": work}
    with resumable():
        assessments = []
        for model, each in zip(models, opened, strict=True):
            with progress_bar(each.variable.name) as progress:
                assessments.append(
                    project(model, each, chosen, settings, progress=progress, **options)
                )
            _print_signals(assessments[-1])
        # The report is drafted first, so that a failure leaves no file in a rerun's way.
        with replacing(arguments.out) as draft:
            write_report(assessments, draft)
            if arguments.maps:
                maps = xr.merge(
                    map(mean_maps, assessments, opened, strict=False),
                    join="exact",
                    compat="override",
                )
                write_result(maps, arguments.maps, overwrite=arguments.overwrite)
    shutil.rmtree(unfinished)
    print(f"Wrote {arguments.out}")
