"""What `evaluate` and `sweep` share: their flags, and running the study."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from finefield.app.commands import flags
from finefield.data.reading import open_field
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.sample import BENCHMARK_REGIONS, REGIONS, load_sample
from finefield.experiments.study import Protocol, Study, plan
from finefield.experiments.testbed import Testbed
from finefield.files import replacing
from finefield.methods import METHODS
from finefield.settings import Region, Settings
from finefield.variables import Variable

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
    add("--truth", type=Path, nargs="+", metavar="FILE", help="Fine fields. Default: the sample.")
    add("--terrain", type=Path, metavar="FILE", help="Heights on the truth's grid.")
    add(
        "--climatology", help="A file, 'other-days' or 'none'. Default: none, but the sample's own."
    )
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


def _testbed(arguments: argparse.Namespace, variable: Variable) -> Testbed:
    if bool(arguments.truth) != bool(arguments.terrain):
        raise InputError("--truth and --terrain go together. Give both, or neither for the sample.")
    if arguments.truth:
        stems = [path.stem for path in arguments.truth]
        names = stems if len(set(stems)) == len(stems) else map(str, arguments.truth)
        opened = (open_field(path, variable.name) for path in arguments.truth)
        terrain = open_field(arguments.terrain, "height")
        testbed = Testbed.of(dict(zip(names, opened, strict=True)), terrain, variable=variable)
    else:
        testbed = load_sample(variable.name)
    words = {None: testbed.usual, "none": None, "other-days": "other-days"}
    choice = arguments.climatology
    usual = words[choice] if choice in words else open_field(choice, variable.name)
    factor = testbed.factor if arguments.factor is None else arguments.factor
    return dataclasses.replace(
        testbed, factor=factor, coarse_error=arguments.coarse_error, usual=usual
    )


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


def run_study(arguments: argparse.Namespace) -> tuple[Study, pd.DataFrame]:
    """Runs what the folder lacks, and writes scores.csv there."""
    runs = plan(arguments.methods, arguments.densities, arguments.guidance, arguments.mask_seeds)
    options = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Protocol)}
    downscaler = load_model(arguments.model)
    testbed = _testbed(arguments, downscaler.model.variable)
    study = Study(downscaler, testbed, Protocol(**options), arguments.out)
    regions = _regions(arguments.regions) if arguments.regions else study.testbed.tiles()
    table = study.run(
        list(study.cases(regions, arguments.dates, arguments.most_invalid / 100)), runs
    )
    tidy = table.drop(columns="part").assign(model=study.downscaler.fingerprint)
    write_table(tidy, study.folder / "scores.csv")
    return study, table
