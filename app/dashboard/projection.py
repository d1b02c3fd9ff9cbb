"""The projection that a server offers, and its assessment over named periods or warming levels."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from finefield.app.dashboard.runner import Runner, Ticket
from finefield.data.inputs import Inputs
from finefield.downscaler import Downscaler, load_model
from finefield.errors import InputError
from finefield.progress import Progress
from finefield.projections import periods as dating
from finefield.projections import sample
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period
from finefield.projections.run import project

LEVELS = (1.5, 2.0, 3.0, 4.0)  # K, as in the IPCC's Sixth Assessment Report
PREVIEW_TIMES = {"years": 3, "days": 36}  # of each period; days must sample every season
Members = Mapping[str, Inputs]  # of a coarse ensemble, by name; often there is one


@dataclass(frozen=True, eq=False)
class ServedProjection:
    scenarios: dict[str, Callable[[], Members]]  # each is opened when it is needed
    downscaler: Callable[[], Downscaler]
    periods: tuple[Period, ...]  # the first is the reference
    about: str
    warming: pd.Series | None = None  # of the globe, by year
    baseline: tuple[int, int] = dating.PREINDUSTRIAL
    levels: tuple[float, ...] = LEVELS
    every: int = 1
    highest: str = "Hottest year"
    is_ensemble: bool = False

    @property
    def choices(self) -> list[str]:
        """What the reference can be compared with."""
        return [period.name for period in self.periods[1:]] + [*map(dating.level_name, self.levels)]

    @property
    def opening_choice(self) -> str:
        return self.periods[-1].name if self.periods[1:] else self.choices[0]

    @property
    def diagnostics(self) -> dict[str, str]:
        """By label."""
        usual = {"Change signal": "Change signal", self.highest: "Hottest year"}
        others = ["Mean correction", "Members"] if self.is_ensemble else ["Mean correction"]
        return usual | {name: name for name in others}


def _sample(scenario: str) -> Members:
    return {"": sample.load_projection(scenario)}


# The sample is of temperature, whatever model the server was started with.
SAMPLE = ServedProjection(
    {name: functools.partial(_sample, name) for name in sample.SCENARIOS},
    load_model,
    sample.PERIODS,
    sample.NOTE,
)


class ProjectionRequest(NamedTuple):
    scenario: str
    periods: tuple[Period, ...]


class Projected(NamedTuple):
    request: ProjectionRequest
    assessment: Assessment
    is_preview: bool


def periods_with(
    served: ServedProjection, chosen: str, warming: pd.Series | None
) -> tuple[Period, ...]:
    """The named periods if `chosen` is one, or else the reference and the levels reached."""
    named = served.periods
    if warming is not None:
        named = tuple(dating.with_warming(period, warming) for period in named)
    if chosen in [period.name for period in named]:
        return named
    if warming is None:
        raise InputError(
            "A warming level is dated by the global mean of the model that drove the projection. "
            "Drop its table under “Global mean”, or choose years."
        )
    reached = []
    for level in served.levels:
        try:
            reached.append(dating.at_level(warming, level))
        except InputError:
            if dating.level_name(level) == chosen:
                raise
    return named[0], *reached


def _held(members: Members, periods: tuple[Period, ...], every: int) -> list[Period]:
    """The reference, and those that the projection has whole. Warming levels often lie in gaps."""
    held = [periods[0]]
    for period in periods[1:]:
        with contextlib.suppress(InputError):
            for inputs in members.values():
                dating.steps_of([periods[0], period], inputs.coarse, every)
            held.append(period)
    return held


def projected(
    served: ServedProjection, runner: Runner, request: ProjectionRequest, ticket: Ticket
) -> Iterator[Projected]:
    """A preview from a few times first, unless the whole is known."""

    def assess(every: int, periods: list[Period], progress: Progress) -> Assessment:
        return project(served.downscaler(), members, periods, every=every, progress=progress)

    members, key = served.scenarios[request.scenario](), ("projection", request)
    coarse, held = (
        next(iter(members.values())).coarse,
        _held(members, request.periods, served.every),
    )
    periods = held if len(held) > 1 else list(request.periods)  # or the refusal names the cause
    count = len(dating.steps_of(periods, coarse, 1)[0])
    sparse = math.ceil(count / PREVIEW_TIMES["days" if count > 100 else "years"])
    is_worthwhile = sparse > 2 * served.every and not runner.cached((*key, served.every))
    if is_worthwhile and _held(members, request.periods, sparse) == periods:
        work = functools.partial(assess, sparse, periods)
        yield Projected(request, runner.get((*key, sparse), work, "slow", ticket), True)
    work = functools.partial(assess, served.every, periods)
    yield Projected(request, runner.get((*key, served.every), work, "slow", ticket), False)
