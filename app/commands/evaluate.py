"""`finefield evaluate`: the papers' protocols on any fine fields."""

import argparse

from finefield.app.commands import studies
from finefield.app.reports.evaluation import write_report
from finefield.diagnostics.comparison import macro_scores
from finefield.experiments.study import DENSITIES
from finefield.files import resumable
from finefield.methods import METHODS


def configure(parser: argparse.ArgumentParser) -> None:
    methods = [name for name in METHODS if name != "edm"]  # one slow sampler is enough
    studies.add_flags(parser, methods=methods, densities=DENSITIES, strengths=["auto"], noise=0.0)


def run(arguments: argparse.Namespace) -> None:
    study, table = studies.run_study(arguments, "report.html")
    with resumable():
        write_report(study, table, arguments.most_invalid)
    summary = macro_scores(table)[["rmse", "mae", "crps", "spread_skill", "diverged", "runs"]]
    print(summary.to_string(float_format="{:.3f}".format, na_rep=""))
    print(f"Wrote scores.csv and report.html in {study.folder}")
