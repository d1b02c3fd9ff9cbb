"""The flags that give `finefield serve` a projection, a global mean and zones."""

import argparse
from dataclasses import replace
from typing import Any

from finefield.app.commands import adjust, inputs, period_flags, zone_flags
from finefield.app.dashboard import limits
from finefield.app.dashboard.projection import SAMPLE, ServedProjection
from finefield.data.input_files import FACTS, PROJECTION_ROLES, ROLES
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.projections import bias
from finefield.projections.periods import Period, parse_years
from finefield.projections.run import check_members, step_name
from finefield.settings import Preparation

SHARED_ROLES = ("terrain", "land")  # the other files go with the coarse field


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--projection-members", metavar="DIMENSION", help="As `project --coarse-members`.")
    add("--every", type=int, default=1, metavar="N", help="Project only every Nth time.")
    adjust.add_years(parser)
    period_flags.add_flags(parser)
    zone_flags.add_zones(parser)


def _without(values: dict[str, Any], roles: list[str]) -> dict[str, Any]:
    names = [*roles, *(f"{role}_{fact}" for role in roles for fact in FACTS)]
    return values | dict.fromkeys(names)


def for_the_maps(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags' values for the other tabs. With only a projection, those show the sample."""
    is_alone = arguments.projection and not (arguments.coarse or arguments.stations)
    values = _without(vars(arguments), [*PROJECTION_ROLES, *(SHARED_ROLES if is_alone else ())])
    return values | {"resolution": None} if is_alone else values


def _as_project_takes(arguments: argparse.Namespace) -> argparse.Namespace:
    """With the projection as the coarse field. Of its preparation only the resolution holds."""
    given, kept = vars(arguments), (*SHARED_ROLES, "reference")
    values = _without(given, [role for role in ROLES if role not in kept])
    values |= {f"coarse_{fact}": given[f"projection_{fact}"] for fact in FACTS}
    values |= {"coarse": arguments.projection, "coarse_members": arguments.projection_members}
    values |= vars(Preparation(resolution=arguments.resolution))
    return argparse.Namespace(**values)


def _own_projection(arguments: argparse.Namespace, periods: list[Period]) -> ServedProjection:
    if not periods or not (periods[1:] or arguments.global_mean):
        raise InputError("Give --projection two --periods, or the reference's and a --global-mean.")
    own, downscaler, raw = _as_project_takes(arguments), load_model(arguments.model), {}
    for label, flags in inputs.members(own).items():
        opened = inputs.open_inputs(flags, downscaler.model.variable)
        assert opened is not None
        limits.check_region(opened.grid.shape)
        inputs.print_read_as({"projection": opened.read_as["coarse"]})
        raw[label] = opened
    if periods[1:]:
        check_members(list(raw.values()), periods, arguments.every)
    scenarios = {"Unadjusted": raw}
    if arguments.reference:
        print("Adjusting the projection's bias.", flush=True)
        reference = inputs.files(own)["reference"], adjust.years_of(own)
        adjusted = {label: bias.adjusted(each, *reference) for label, each in raw.items()}
        scenarios = {"Adjusted": adjusted} | scenarios
    first = next(iter(raw.values()))
    return ServedProjection(
        {name: members.copy for name, members in scenarios.items()},
        lambda: downscaler,
        tuple(periods),
        about=" ".join(each.read_as["coarse"] for each in list(raw.values())[:3]),
        highest=f"{first.variable.superlative.capitalize()} {step_name(first.coarse)}",
        is_ensemble=len(raw) > 1,
    )


def open_projection(arguments: argparse.Namespace) -> ServedProjection:
    periods, served = [Period.parse(text) for text in arguments.periods], SAMPLE
    warming = period_flags.read_warming(arguments)
    if arguments.projection:
        served = _own_projection(arguments, periods)
    elif periods or arguments.reference or arguments.projection_members:
        raise InputError("Those flags need a projection to go with: give --projection.")
    return replace(
        served,
        warming=warming,
        baseline=parse_years(arguments.baseline),
        levels=tuple(dict.fromkeys(arguments.levels)) or served.levels,
        every=arguments.every,
    )
