"""What a method takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.case import Case
from finefield.diffusion import Diffusion
from finefield.noise import Noise
from finefield.problem import Posterior, Problem
from finefield.samplers import Denoiser
from finefield.settings import Settings

Progress = Callable[[float], None]  # is told the share that is done; it may raise to stop the run
Watch = Callable[[Diffusion, Denoiser], Denoiser]  # wraps the denoiser that a sampler calls
Draw = Callable[[Noise], Tensor]  # gives members of the prior
CUDA_BATCH_CELLS = 1 << 21


def unwatched(diffusion: Diffusion, denoiser: Denoiser) -> Denoiser:
    return denoiser


@dataclass(frozen=True, eq=False)
class Estimate:
    """Maps of the region, on the CPU."""

    mean: Tensor  # (y, x)
    members: Tensor  # (member, y, x); a baseline's one member is its mean
    guidance: float | None = None  # the λ used, if the method has one
    coarse_error: float | None = None  # as assumed or estimated, if the method uses it
    diverged: bool = False

    @property
    def spread(self) -> Tensor:
        """One member has no spread to speak of, so it is missing."""
        return self.members.std(0) if len(self.members) > 1 else self.mean * torch.nan


@dataclass(frozen=True)
class Method:
    summary: str
    run: Callable[[Problem, Settings, Progress], Estimate]
    is_ensemble: bool = False
    guided: bool = False  # whether λ matters to it
    # The same mean without the members, where there is a closed form for it.
    mean_only: Callable[[Problem, Settings, Progress], Estimate] | None = None
    # `run` again, where it diffuses and lets its steps be watched.
    watched: Callable[[Problem, Settings, Progress, Watch], Estimate] | None = None
    # The parts of `run` that let stations act across tiles: the members that a Kalman update
    # starts from, or the map that a baseline makes of the stations' residuals.
    prior: Callable[[Posterior], Draw] | None = None
    interpolate: Callable[[Problem, Tensor], Tensor] | None = None


def member_batches(case: Case, settings: Settings, progress: Progress) -> Iterator[Noise]:
    """On a CPU one member at a time is quickest, as its maps stay in the cache."""
    size = max(1, CUDA_BATCH_CELLS // case.mean.numel()) if case.device.type == "cuda" else 1
    for first in range(0, settings.members, size):
        progress(first / settings.members)
        members = range(first, min(first + size, settings.members))
        yield Noise(settings.seed, members, case.minute, case.device, case.persistence)
