"""`finefield project`: a projection's periods in, one report out."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import xarray as xr

from finefield.app.commands import adjust, flags, inputs, period_flags
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.work import work_folder
from finefield.app.reports.projection import write_report
from finefield.data.input_files import DOWNSCALING_ROLES
from finefield.data.inputs import Inputs
from finefield.data.reading import find_field
from finefield.data.writing import write_result
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.files import check_writable, replacing
from finefield.methods import METHODS
from finefield.projections import periods, sample
from finefield.projections.assessment import Assessment
from finefield.projections.run import DEFAULTS, check_members, mean_maps, project
from finefield.runs.tiling.layout import TILE
from finefield.settings import STATISTICS
from finefield.variables import Variable

SETTINGS: dict[str, dict[str, Any]] = {
    "method": {"choices": ["auto", *METHODS]},
    "members": {"type": int},
    "seed": {"type": int},
    "coarse_error": {"type": float},
    "statistic": {"choices": STATISTICS},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser, roles=(*DOWNSCALING_ROLES, "reference"))
    inputs.add_members(parser)
    adjust.add_years(parser)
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
    period_flags.add_flags(parser)


def _periods(arguments: argparse.Namespace) -> list[periods.Period]:
    named = [periods.Period.parse(text) for text in arguments.periods]
    if arguments.sample and not named and not arguments.levels:
        named = list(sample.PERIODS)
    if (anomalies := period_flags.read_warming(arguments)) is None:
        return named
    return [
        *(periods.with_warming(period, anomalies) for period in named),
        *(periods.at_level(anomalies, level) for level in arguments.levels),
    ]


def _of_variable(arguments: argparse.Namespace, variable: Variable) -> argparse.Namespace:
    """With several models, each takes the files that hold its own variable."""
    own = argparse.Namespace(**vars(arguments))
    for role in ("coarse", "reference"):
        if len(arguments.model) > 1 and (paths := getattr(arguments, role)):
            if not (held := [p for p in paths if find_field(p, variable.name) is not None]):
                raise InputError(
                    f"No file of --{role} holds {variable.name}. Add one, or drop a model."
                )
            setattr(own, role, held)
    return own


def _members(arguments: argparse.Namespace, variable: Variable) -> dict[str, Inputs]:
    if bool(arguments.coarse) == bool(arguments.sample) or (arguments.sample and arguments.terrain):
        raise InputError("Give either --coarse and --terrain, or --sample.")
    members = {}
    for label, own in inputs.members(arguments).items():
        opened = None if arguments.sample else inputs.open_inputs(own, variable)
        members[label] = opened or sample.load_projection(arguments.sample)
        inputs.print_read_as(members[label].read_as)
    return members


def _print_signals(assessment: Assessment) -> None:
    for note in assessment.notes:
        print(note, file=sys.stderr)
    variable = assessment.variable
    print(f"Change of the domain mean of {variable.name}, in {variable.difference_units}:")
    print(assessment.signals().to_string(float_format="{:+.4f}".format))
    if assessment.member_means:
        print(assessment.member_signals().to_string(float_format="{:+.4f}".format))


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
    variables = [model.model.variable for model in models]
    if len({variable.name for variable in variables}) < len(models):
        raise InputError("Give one model for each variable.")
    own_flags = [_of_variable(arguments, variable) for variable in variables]
    opened = list(map(_members, own_flags, variables, strict=True))
    for members in opened:
        check_members(list(members.values()), chosen, arguments.every)
    with work_folder(arguments) as work:
        options = {"every": arguments.every, "tile": arguments.tile, "work": work}
        assessments = []
        for model, own, members in zip(models, own_flags, opened, strict=True):
            name = model.model.variable.name
            if own.reference:
                for number, (label, each) in enumerate(members.items()):
                    members[label] = adjust.adjusted(own, each, work / f"{name}-{number}")
            with progress_bar(name) as progress:
                assessments.append(
                    project(model, members, chosen, settings, progress=progress, **options)
                )
            _print_signals(assessments[-1])
        # The report is drafted first, so that a failure leaves no file in a rerun's way.
        with replacing(arguments.out) as draft:
            write_report(assessments, draft)
            if arguments.maps:
                grids = [next(iter(members.values())) for members in opened]
                parts = map(mean_maps, assessments, grids, strict=True)
                maps = xr.merge(parts, join="exact", compat="override")
                write_result(maps, arguments.maps, overwrite=arguments.overwrite)
    print(f"Wrote {arguments.out}")
