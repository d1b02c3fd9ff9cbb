"""What `evaluate` and `sweep` share: their flags, and running a study on grids."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from finefield.app.commands import flags, inputs
from finefield.data import fields, times
from finefield.data.description import describe
from finefield.data.input_files import DOWNSCALING_ROLES, open_files
from finefield.data.inputs import Inputs
from finefield.data.reading import expand, open_grid
from finefield.diagnostics.comparison import method_labels
from finefield.downscaler import Downscaler, load_model
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.sample import BENCHMARK_REGIONS, REGIONS, load_sample
from finefield.experiments.study import Protocol, Run, Study
from finefield.experiments.testbed import RealTestbed, Testbed
from finefield.files import replacing, resumable
from finefield.methods import METHODS
from finefield.settings import Preparation, Region, Settings
from finefield.variables import Variable

CLIMATOLOGY_WORDS: dict[str, Any] = {"none": None, "other-days": "other-days"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SHOWN = "Default: %(default)s."
EPILOG = (
    "Without any file, the sample is used. Without --coarse or --stations, the coarse field is "
    "made from the truth; --dates then lists the days to use, and --climatology also takes "
    "other-days or none."
)


def add_flags(parser: argparse.ArgumentParser, strengths: Sequence[float | str]) -> None:
    """Those that apply to real stations too."""
    add, parser.epilog = parser.add_argument, EPILOG
    add("--out", type=Path, required=True, metavar="FOLDER", help="A rerun on grids resumes.")
    add("--model", nargs="+", action="extend", help="Shipped names or checkpoints, to compare.")
    flags.add_device(parser)
    inputs.add_files(parser, ["truth", *DOWNSCALING_ROLES])
    spelling = inputs.SPELLING | {"dates": {"nargs": "+", "metavar": "DATE"}}
    flags.add_fields(parser.add_argument_group("preparation"), Preparation, spelling)
    flags.add_statistic(parser)
    add("--region", type=float, nargs=4, metavar=tuple("WSEN"), help="One box, in degrees.")
    add(
        "--regions",
        nargs="+",
        default=[],
        help=f"Of {', '.join(REGIONS)}; 'benchmark' for the first four; or NAME=W,S,E,N. "
        "Default on grids: tiles of 256 x 256 cells.",
    )
    add("--methods", nargs="+", choices=METHODS, metavar="METHOD", help=", ".join(METHODS))
    add("--guidance", type=flags.guidance, nargs="+", default=strengths, help=f"λ. {SHOWN}")
    add("--members", type=int, help="Default: 4 on grids; at stations 8, or 20 for rain.")
    add(
        "--coarse-error",
        type=float,
        help=f"Added to a coarse field that is made (default: {Testbed.coarse_error}), or stated "
        "of a real one (default: estimated).",
    )
    add(
        "--obs-error",
        type=float,
        help="Assumed. Default on grids: the noise, or else 0.05 (sda and edm: 0.5).",
    )


def add_grid_flags(
    parser: argparse.ArgumentParser, densities: Sequence[float], noise: float
) -> list[argparse.Action]:
    add = parser.add_argument_group("against fine grids").add_argument
    return [
        add("--factor", type=int, help="Fine cells per coarse cell. Default: 16, or the sample's."),
        add(
            "--estimate-coarse-error", action="store_true", help="Do not tell the methods its size."
        ),
        add("--densities", type=float, nargs="+", default=densities, help=f"In percent. {SHOWN}"),
        add("--layout", choices=LAYOUTS, default=Protocol.layout, help=f"Of the stations. {SHOWN}"),
        add("--noise", type=float, default=noise, help=f"Added to them, in K or mm. {SHOWN}"),
        add(
            "--mask-seeds",
            "--seeds",
            type=int,
            nargs="+",
            default=[0],
            help=f"Each draws other stations and members. {SHOWN}",
        ),
        add(
            "--most-invalid",
            type=float,
            default=100,
            metavar="PERCENT",
            help="Drop cases with more missing cells (the paper: 5). Default: mask them.",
        ),
        add(
            "--thresholds",
            type=float,
            nargs="+",
            default=(),
            help="In degC or mm, for the Brier score. Default: each case's 90th percentile.",
        ),
    ]


def load_models(arguments: argparse.Namespace) -> tuple[dict[str, Downscaler], Variable]:
    models = {
        name: load_model(name, arguments.device) for name in arguments.model or ["temperature"]
    }
    variable, *others = {model.model.variable for model in models.values()}
    if others:
        raise InputError("The models are of different variables. Evaluate each on its own.")
    return models, variable


def open_real_inputs(
    arguments: argparse.Namespace,
    variable: Variable,
    stations: pd.DataFrame | None = None,
    settings: Settings | None = None,
) -> Inputs:
    """As `finefield downscale` does, except that one date may stand for the first and the last."""
    if arguments.dates and len(arguments.dates) == 1:
        arguments.dates = 2 * arguments.dates
    if (opened := inputs.open_inputs(arguments, variable, stations, settings)) is None:
        raise InputError("Stations need --terrain.")
    inputs.print_read_as(opened.read_as)
    return opened


def _stated_statistic(arguments: argparse.Namespace) -> dict[str, str]:
    return {"cell_methods": f"time: {arguments.statistic}"} if arguments.statistic else {}


def _real_testbed(arguments: argparse.Namespace, variable: Variable) -> Testbed:
    if not arguments.truth:
        raise InputError("--coarse needs something to be scored against. Give --truth.")
    if arguments.factor is not None:
        raise InputError("--factor is for a coarse field made from the truth. Leave it out.")
    opened = open_real_inputs(arguments, variable)
    coarse = opened.coarse.assign_attrs(_stated_statistic(arguments))
    return RealTestbed.of_inputs(replace(opened, coarse=coarse))


def _made_testbed(arguments: argparse.Namespace, variable: Variable, word: str | None) -> Testbed:
    """`word` is what was given in place of a climatology's file."""
    files = inputs.files(arguments)
    unused = [role for role in files if role not in ("truth", "terrain", "climatology")]
    unused += [n for n, usual in vars(Preparation()).items() if getattr(arguments, n) != usual]
    if unused := [name for name in unused if name != "dates"]:
        raise InputError(
            f"--{unused[0].replace('_', '-')} needs a real coarse field. Give --coarse."
        )
    if ("truth" in files) != ("terrain" in files):
        raise InputError("--truth and --terrain go together. Give both, or neither for the sample.")
    truth = files.pop("truth", None)
    opened = open_files(files, variable)
    inputs.print_read_as({role: describe(field) for role, field in opened.items()})
    if truth:
        paths = expand(truth.paths)
        distinct = len({path.stem for path in paths}) == len(paths)
        series = {}
        for path in paths:  # each file is a series of its own
            field = open_grid(replace(truth, paths=(path,)), variable.name, "truth")
            values = times.with_periods(fields.canonical(field, str(path)))
            inputs.print_read_as({"truth": describe(field, values=values)})
            series[path.stem if distinct else str(path)] = field
        testbed = Testbed.of(series, opened["terrain"], variable=variable)
    else:
        testbed = load_sample(variable.name)
    truths = {k: v.assign_attrs(_stated_statistic(arguments)) for k, v in testbed.truths.items()}
    usual = CLIMATOLOGY_WORDS[word] if word else opened.get("climatology", testbed.usual)
    factor = testbed.factor if arguments.factor is None else arguments.factor
    return replace(testbed, truths=truths, factor=factor, usual=usual)


def regions_of(arguments: argparse.Namespace) -> dict[str, Region]:
    regions: dict[str, Any] = {"region": arguments.region} if arguments.region else {}
    for text in arguments.regions:
        name, _, edges = text.partition("=")
        if text == "benchmark":
            regions |= BENCHMARK_REGIONS
        elif edges or name in REGIONS:
            regions[name] = edges.split(",") if edges else REGIONS[name]
        else:
            raise InputError(
                f"There is no region {text!r}. Choose {', '.join(REGIONS)}, or give NAME=W,S,E,N."
            )
    regions = {name: Settings(region=box).region for name, box in regions.items()}
    return regions


def write_table(table: pd.DataFrame, path: Path, digits: int = 5) -> None:
    """Names stay text in a spreadsheet, even if they look like formulas."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    texts = table.select_dtypes(exclude="number").map(as_text)
    with replacing(path) as draft:
        table.assign(**texts).to_csv(draft, index=False, float_format=f"%.{digits}g")


def _testbed(arguments: argparse.Namespace, variable: Variable, word: str | None) -> Testbed:
    if not arguments.coarse:
        testbed = _made_testbed(arguments, variable, word)
    elif word == "other-days":
        raise InputError("With --coarse, give a file as --climatology, or an --archive.")
    else:
        testbed = _real_testbed(arguments, variable)
    error = Testbed.coarse_error if arguments.coarse_error is None else arguments.coarse_error
    return replace(testbed, coarse_error=error)


def run_study(
    arguments: argparse.Namespace, runs: Sequence[Run], outputs: Sequence[str]
) -> tuple[Study, pd.DataFrame]:
    """Runs what the folder lacks, and writes scores.csv there. The caller writes `outputs`.

    Gives the first model's study, and all the runs. Each further model has a subfolder, and runs
    only the ensemble methods.
    """
    word = None
    if arguments.climatology and str(arguments.climatology[0]) in CLIMATOLOGY_WORDS:
        word, arguments.climatology = str(arguments.climatology[0]), None
    for name in ("protocol.json", "scores.csv", *outputs):
        inputs.check_apart(arguments.out / name, arguments)
    models, variable = load_models(arguments)
    testbed = _testbed(arguments, variable, word)
    if arguments.members is None:
        arguments.members = Protocol.members
    arguments.estimate_coarse_error |= testbed.is_real and arguments.coarse_error is None
    first, *others = models.values()
    study = Study(first, testbed, flags.read_fields(arguments, Protocol), arguments.out)
    dates = [] if testbed.is_real else arguments.dates or []
    regions = regions_of(arguments) or testbed.tiles()
    cases = list(study.cases(regions, dates, arguments.most_invalid / 100))
    tables = [study.run(cases, runs)]
    if runs := [run for run in runs if METHODS[run.method].is_ensemble]:
        for number, model in enumerate(others, start=2):
            own = replace(study, downscaler=model, folder=study.folder / f"model-{number}")
            tables.append(own.run(cases, runs))
    table = pd.concat(tables, ignore_index=True)
    tidy = table.drop(columns=["run", "part", "model"]).rename(columns={"fingerprint": "model"})
    with resumable():
        write_table(tidy, study.folder / "scores.csv")
    return study, table.assign(method=method_labels(table))
