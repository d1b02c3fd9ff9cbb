"""`finefield evaluate`: scores at withheld stations, or against fine fields."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from finefield.app.commands import inputs, station_flags, studies
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.studies import SHOWN
from finefield.app.reports import evaluation, withheld
from finefield.data.record_file import open_record
from finefield.diagnostics.comparison import macro_scores
from finefield.errors import InputError
from finefield.experiments.study import DENSITIES, plan
from finefield.experiments.withheld import (
    METHODS_SCORED,
    Withholding,
    pooled_scores,
    score_at_stations,
)
from finefield.files import check_writable, resumable
from finefield.methods import METHODS
from finefield.methods.sda import SCHEMES
from finefield.settings import Settings
from finefield.variables import Variable

# One slow sampler is enough.
GRID_METHODS = [name for name in METHODS if name == "sda" or name not in SCHEMES]
RAIN_MEMBERS = 20  # its intervals come from the members, and 90% needs at least 19
STATION_OUTPUTS = ("scores.csv", "predictions.csv", "report.html")


def configure(parser: argparse.ArgumentParser) -> None:
    studies.add_flags(parser, ["auto"])
    station_flags.add_flags(parser)
    add = parser.add_argument_group("at withheld stations").add_argument
    only_at_stations = [
        add("--folds", type=int, default=Withholding.folds, help=f"Each is withheld once. {SHOWN}"),
        add(
            "--given", type=int, metavar="N", help="Give N stations, drawn --folds times, instead."
        ),
        add("--seed", type=int, default=Settings.seed, help=f"Of the folds and members. {SHOWN}"),
        add("--time-window", type=float, default=Settings.time_window, help=f"In minutes. {SHOWN}"),
        add("--learn", action="store_true", help="Use the given stations' errors at other times."),
        add("--record", type=Path, metavar="FILE", help="Or those that `finefield learn` saved."),
        add("--overwrite", action="store_true", help="Replace the files in --out."),
    ]
    only_on_grids = studies.add_grid_flags(parser, DENSITIES, noise=0.0)
    parser.set_defaults(only_at_stations=only_at_stations, only_on_grids=only_on_grids)


def _refuse(arguments: argparse.Namespace, flags: Sequence[argparse.Action], why: str) -> None:
    for flag in flags:
        if getattr(arguments, flag.dest) != flag.default:
            raise InputError(f"{flag.option_strings[0]} {why}")


def _on_grids(arguments: argparse.Namespace) -> None:
    _refuse(
        arguments, arguments.only_at_stations, "is for real stations. Leave it out, or give them."
    )
    methods = arguments.methods or GRID_METHODS
    runs = plan(methods, arguments.densities, arguments.guidance, arguments.mask_seeds)
    study, table = studies.run_study(arguments, runs, ["report.html"])
    with resumable():
        evaluation.write_report(study, table, arguments.most_invalid)
    shown = ["crps", "fair_rmse", "rmse", "mae", "spread_skill", "diverged", "worse_than_prior"]
    summary = macro_scores(table).filter([*shown, "runs"])  # older studies lack some
    print(summary.to_string(float_format="{:.3f}".format, na_rep=""))
    if table["model"].nunique() > 1:
        reference = evaluation.first_models_method(table)
        print(f"Against {reference}: RMSE ratio; cases won; mean gain [95% interval]")
        print(evaluation.comparison(table, reference).to_string())
    print(f"Wrote scores.csv and report.html in {study.folder}")


def _settings(arguments: argparse.Namespace, variable: Variable) -> Settings:
    regions = list(studies.regions_of(arguments).values())
    if len(regions) > 1 or len(arguments.guidance) > 1:
        raise InputError("Stations are scored in one region, at one λ. Run the others apart.")
    members = RAIN_MEMBERS if variable.accumulates else Settings.members
    stated = ("seed", "obs_error", "coarse_error", "statistic", "time_window", "learn")
    return Settings(
        members=members if arguments.members is None else arguments.members,
        guidance=arguments.guidance[0],
        region=regions[0] if regions else None,
        **{name: getattr(arguments, name) for name in stated},
    )


def _at_stations(arguments: argparse.Namespace) -> None:
    if arguments.truth:
        raise InputError("Give --stations or --truth to score against, not both.")
    _refuse(arguments, arguments.only_on_grids, "is for scores against --truth. Leave it out.")
    scores_file, predictions_file, report = paths = [arguments.out / n for n in STATION_OUTPUTS]
    for path in paths:
        inputs.check_apart(path, arguments)
        check_writable(path, overwrite=arguments.overwrite)
    withholding = Withholding(arguments.folds, arguments.given, arguments.seed)
    models, variable = studies.load_models(arguments)
    settings, stations = _settings(arguments, variable), station_flags.read(arguments, variable)
    assert stations is not None
    opened = studies.open_real_inputs(arguments, variable, stations, settings)
    methods = arguments.methods or METHODS_SCORED
    record = open_record(arguments.record) if arguments.record else None
    with progress_bar() as progress:
        scores = score_at_stations(
            models,
            opened,
            stations,
            settings,
            methods,
            withholding,
            record=record,
            progress=progress,
        )
    pooled = pooled_scores(scores)
    studies.write_table(scores, predictions_file, digits=7)
    studies.write_table(pooled.reset_index(), scores_file)
    withheld.write_report(report, scores, models, opened, settings, withholding)
    print(f"At withheld stations, in {variable.difference_units}; ratios are to the first RMSE:")
    print(pooled.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep=""))
    print(f"Wrote {', '.join(STATION_OUTPUTS)} in {arguments.out}")


def run(arguments: argparse.Namespace) -> None:
    if any(value for name, value in vars(arguments).items() if name.startswith("station")):
        _at_stations(arguments)
    else:
        _on_grids(arguments)
