"""`finefield sweep`: scores over λ and density."""

import argparse

from finefield.app.commands import studies
from finefield.app.reports.figures import sweep_figure
from finefield.core.stations import USUAL_ERROR
from finefield.diagnostics.comparison import best_guidance, macro_scores
from finefield.experiments.study import (
    SWEEP_BASELINES,
    SWEEP_DENSITIES,
    SWEEP_METHODS,
    SWEEP_STRENGTHS,
)
from finefield.files import replacing, resumable


def configure(parser: argparse.ArgumentParser) -> None:
    studies.add_flags(parser, SWEEP_STRENGTHS)
    studies.add_grid_flags(parser, SWEEP_DENSITIES, noise=USUAL_ERROR)
    parser.add_argument("--score", choices=["rmse", "crps", "misfit"], default="rmse")
    parser.add_argument("--format", choices=["svg", "pdf", "png"], default="svg")


def run(arguments: argparse.Namespace) -> None:
    methods = arguments.methods or [*SWEEP_METHODS, *SWEEP_BASELINES]
    study, table = studies.run_study(arguments, methods, f"sweep.{arguments.format}")
    path = study.folder / f"sweep.{arguments.format}"
    with resumable(), replacing(path) as draft:
        sweep_figure(study, table, arguments.score).savefig(draft, dpi=200)
    best = best_guidance(macro_scores(table).reset_index(), arguments.score)
    columns = ["method", "density", "guidance", arguments.score]
    print(best[columns].to_string(index=False, float_format="{:.3g}".format))
    print(f"Wrote scores.csv and {path.name} in {study.folder}")
