"""What `evaluate` and `sweep` share: their flags, and running the study."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from finefield.app.commands import flags, inputs
from finefield.data import fields, times
from finefield.data.description import describe
from finefield.data.input_files import open_files
from finefield.data.reading import expand, open_grid
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.sample import BENCHMARK_REGIONS, REGIONS, load_sample
from finefield.experiments.study import Protocol, Study, plan
from finefield.experiments.testbed import Testbed
from finefield.files import replacing, resumable
from finefield.methods import METHODS
from finefield.settings import Region, Settings
from finefield.variables import Variable

CLIMATOLOGY_WORDS: dict[str, Any] = {"none": None, "other-days": "other-days"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def add_flags(
    parser: argparse.ArgumentParser,
    *,
    methods: Sequence[str],
    densities: Sequence[float],
    strengths: Sequence[float | str],
    noise: float,
) -> None:
    add, shown = parser.add_argument, "Default: %(default)s."
    add("--out", type=Path, required=True, metavar="FOLDER", help="A rerun into it resumes.")
    flags.add_model(parser)
    inputs.add_files(parser, ["truth", "terrain", "climatology"])
    parser.epilog = (
        "Without --truth and --terrain, the sample is used. --climatology also takes other-days "
        "or none; by default only the sample has one."
    )
    flags.add_statistic(parser)
    add("--dates", nargs="+", default=(), help="Only these, written as 2011-09-30.")
    add(
        "--regions",
        nargs="+",
        help=f"Of {', '.join(REGIONS)}; 'benchmark' for the first four; or NAME=W,S,E,N. "
        "Default: tiles of 256 x 256 cells.",
    )
    add(
        "--most-invalid",
        type=float,
        default=100,
        metavar="PERCENT",
        help="Drop cases with more missing cells (the paper: 5). Default: mask them.",
    )
    add("--factor", type=int, help="Fine cells per coarse cell. Default: 16, or the sample's.")
    add("--coarse-error", type=float, default=Testbed.coarse_error, help=f"Added to it. {shown}")
    add("--estimate-coarse-error", action="store_true", help="Do not tell the methods its size.")
    add("--methods", nargs="+", choices=METHODS, default=methods, metavar="METHOD", help=shown)
    add("--densities", type=float, nargs="+", default=densities, help=f"In percent. {shown}")
    add("--guidance", type=flags.guidance, nargs="+", default=strengths, help=f"λ. {shown}")
    add("--members", type=int, default=Protocol.members, help=f"For every sampler. {shown}")
    add("--layout", choices=LAYOUTS, default=Protocol.layout, help=f"Of the stations. {shown}")
    add("--noise", type=float, default=noise, help=f"Added to the stations, in K or mm. {shown}")
    add(
        "--obs-error",
        type=float,
        help="Assumed. Default: the noise; if none, 0.05 (sda and edm: 0.5).",
    )
    add("--mask-seeds", type=int, nargs="+", default=[0], help=shown)
    add(
        "--thresholds",
        type=float,
        nargs="+",
        default=(),
        help="In degC or mm, for the Brier score. Default: each case's 90th percentile.",
    )


def _testbed(arguments: argparse.Namespace, variable: Variable, word: str | None) -> Testbed:
    """`word` is what was given in place of a climatology's file."""
    files = inputs.files(arguments)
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
    if arguments.statistic:
        stated = {"cell_methods": f"time: {arguments.statistic}"}
        testbed = replace(
            testbed, truths={k: v.assign_attrs(stated) for k, v in testbed.truths.items()}
        )
    usual = CLIMATOLOGY_WORDS[word] if word else opened.get("climatology", testbed.usual)
    factor = testbed.factor if arguments.factor is None else arguments.factor
    return replace(testbed, factor=factor, coarse_error=arguments.coarse_error, usual=usual)


def _regions(texts: Sequence[str]) -> dict[str, Region]:
    regions: dict[str, Region] = {}
    for text in texts:
        name, _, edges = text.partition("=")
        if text == "benchmark":
            regions |= BENCHMARK_REGIONS
        elif region := Settings(region=edges.split(",") if edges else REGIONS.get(name)).region:  # type: ignore[arg-type]
            regions[name] = region
        else:
            raise InputError(
                f"There is no region {text!r}. Choose {', '.join(REGIONS)}, or give NAME=W,S,E,N."
            )
    return regions


def write_table(table: pd.DataFrame, path: Path) -> None:
    """File and region names stay text in a spreadsheet."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    with replacing(path) as draft:
        table.map(as_text).to_csv(draft, index=False, float_format="%.5g")


def run_study(arguments: argparse.Namespace, output: str) -> tuple[Study, pd.DataFrame]:
    """Runs what the folder lacks, and writes scores.csv there. The caller writes `output`."""
    word = str(arguments.climatology[0]) if arguments.climatology else None
    if word in CLIMATOLOGY_WORDS:
        arguments.climatology = None
    for name in ("protocol.json", "scores.csv", output):
        inputs.check_apart(arguments.out / name, arguments)
    runs = plan(arguments.methods, arguments.densities, arguments.guidance, arguments.mask_seeds)
    downscaler = load_model(arguments.model)
    testbed = _testbed(
        arguments, downscaler.model.variable, None if arguments.climatology else word
    )
    study = Study(downscaler, testbed, flags.read_fields(arguments, Protocol), arguments.out)
    regions = _regions(arguments.regions) if arguments.regions else testbed.tiles()
    table = study.run(
        list(study.cases(regions, arguments.dates, arguments.most_invalid / 100)), runs
    )
    tidy = table.drop(columns="part").assign(model=downscaler.fingerprint)
    with resumable():
        write_table(tidy, study.folder / "scores.csv")
    return study, table
