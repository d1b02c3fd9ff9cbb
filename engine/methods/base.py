"""What a method takes and gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.diffusion import Diffusion
from finefield.core.graphs import forget_graphs
from finefield.core.noise import Noise
from finefield.core.points import PointEstimate
from finefield.core.problem import Posterior, Problem
from finefield.core.samplers import Denoiser
from finefield.core.stations import Stations
from finefield.core.threads import parallel_map
from finefield.errors import InputError
from finefield.progress import Progress, no_progress
from finefield.settings import Settings

Watch = Callable[[Diffusion, Denoiser], Denoiser]  # wraps the denoiser that a sampler calls
Draw = Callable[[Noise], Tensor]  # gives members of the prior
# (noise, the prior's members, their weights, the Gaussian posterior's members) -> final members
Refine = Callable[[Noise, Tensor, Tensor, Tensor], Tensor]
# Predicts the first station of each (group, n) from the rest, which are its nearest in order.
LeftOut = Callable[[Stations, Tensor], Tensor]
POSING = ("obs_error", "coarse_error", "statistic", "represents", "persistence", "check_stations")
BATCH_CELLS = {"cuda": 1 << 21}  # members x cells, by the kind of device
WARNINGS = {
    "diverged": (
        "The sampler diverged: the pull toward the stations overshot at each step and grew into "
        "spots and stripes. These are artefacts, not weather. Lower λ, or use kalman-sda, which "
        "cannot overshoot."
    ),
    "worse than no stations": (
        "This run is worse than no stations: the pull toward them overshot, and the members vary "
        "far more than the stations or the prior allow. Lower λ, or use kalman-sda, which cannot "
        "overshoot."
    ),
}


def unwatched(diffusion: Diffusion, denoiser: Denoiser) -> Denoiser:
    return denoiser


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedProblem(Problem):
    """A problem as a job poses it from a table of stations."""

    fates: np.ndarray  # of the table's rows
    weights: np.ndarray  # the same; NaN for a row that gave no reading
    settings: Settings
    pose_again: Callable[[dict[str, Any]], PosedProblem]  # with some settings changed

    def under(self, settings: Settings) -> PosedProblem:
        """Posed again if `settings` state something else. Itself, with its work, if not."""
        stated = {n: v for n in POSING if (v := getattr(settings, n)) != getattr(Settings, n)}
        changes = {n: v for n, v in stated.items() if v != getattr(self.settings, n)}
        return self.pose_again(changes) if changes else self


@dataclass(frozen=True, eq=False)
class Estimate:
    """Maps of the region, on the CPU."""

    mean: Tensor  # (y, x)
    members: Tensor  # (member, y, x); a baseline's one member is its mean
    guidance: float | None = None  # the λ used, if the method has one
    coarse_error: float | None = None  # as assumed or estimated, if the method uses it
    diverged: bool = False
    points: PointEstimate | None = None  # if the problem has points
    deviation: Tensor | None = None  # (y, x): the posterior's own, where that is Gaussian
    worse_than_prior: bool = False  # short of diverging, guidance did more harm than good

    @property
    def fault(self) -> str:
        """A key of `WARNINGS`, or nothing if the run is sound."""
        if self.diverged:
            return "diverged"
        return "worse than no stations" if self.worse_than_prior else ""

    @property
    def warning(self) -> str:
        return WARNINGS.get(self.fault, "")

    @property
    def spread(self) -> Tensor:
        """The posterior's deviation, or else the members', which is missing for only one."""
        if self.deviation is not None:
            return self.deviation
        departures = self.members - self.members.mean(0)  # `std` along this axis is far slower
        return (departures.square_().sum(0) / (len(self.members) - 1)).sqrt()


@dataclass(frozen=True)
class Method:
    summary: str
    run: Callable[[Problem, Settings, Progress], Estimate]
    is_ensemble: bool = False
    guided: bool = False  # whether λ matters to it
    alone: bool = True  # whether it works from stations alone, without a coarse field
    # The same mean without the members, where there is a closed form for it.
    mean_only: Callable[[Problem, Settings, Progress], Estimate] | None = None
    # `run` again, where it diffuses and lets its steps be watched.
    watched: Callable[[Problem, Settings, Progress, Watch], Estimate] | None = None
    left_out: LeftOut | None = None  # for leave-one-out scores
    options: tuple[str, ...] = ()  # the sampler's settings that matter to it, such as "steps"
    # The parts of `run` that let stations act across tiles.
    # The λ of the Gaussian posterior that it uses, from the stations and their density.
    strength: Callable[[Stations, float, Settings], float] | None = None
    prior: Callable[[Posterior], Draw] | None = None  # the members that a Kalman update starts from
    refine: Callable[[Posterior, Settings], Refine | None] | None = None  # what follows that update
    presolve: Callable[[Stations], dict[str, Tensor]] | None = None  # a baseline's `Problem.solved`


def in_batches[Result](
    work: Callable[[Noise], Result],
    case: Case,
    settings: Settings,
    progress: Progress = no_progress,
) -> list[Result]:
    """`work` on the noise of each batch of members. Batches halve if a GPU's memory runs out."""
    count, done = settings.members, list[Result]()
    # On a CPU one member at a time is quickest, as its maps stay in the cache.
    size = max(1, min(count, BATCH_CELLS.get(case.device.type, 0) // case.mean.numel()))
    statistic = case.conditioning.statistic
    with_minima = (settings.extremes_correlation or 0.0) if statistic == "maximum" else 0.0

    def batch(first: int) -> Result:
        members = range(first, min(first + size, count))
        when = case.minute, case.device, case.persistence
        return work(Noise(settings.seed, members, *when, statistic, with_minima))

    each: Callable[..., Iterable[Result]] = parallel_map if case.device.type == "cpu" else map
    while size:
        try:
            progress(0.0)
            for result in each(batch, range(0, count, size)):
                done.append(result)
                progress(min(1, len(done) * size / count))
            return done
        except torch.OutOfMemoryError:
            size, done = size // 2, []
            forget_graphs()
    raise InputError("The GPU has no room for even one member. Choose a smaller tile or region.")
