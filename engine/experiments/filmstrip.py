"""The steps of one member's reverse diffusion."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from finefield.core.diffusion import Diffusion
from finefield.core.problem import Problem
from finefield.core.samplers import Denoiser
from finefield.methods import METHODS, Estimate
from finefield.progress import Progress
from finefield.settings import Settings

FRAMES = 6


@dataclass(frozen=True, eq=False)
class Filmstrip:
    """Maps are (frame, y, x). The first two are in the denoiser's units, of variance one."""

    sigmas: list[float]
    noisy: np.ndarray  # over √(1 + σ²), as the network sees it
    clean: np.ndarray
    fields: np.ndarray  # `clean`, in the variable's units
    finished: Estimate  # the member, after all that the method does beyond its last step

    @property
    def nbytes(self) -> int:
        return 3 * self.fields.nbytes + 2 * self.finished.members.nbytes


def filmstrip(problem: Problem, settings: Settings, progress: Progress) -> Filmstrip:
    """Up to `FRAMES` evenly spaced noise levels of the first member of a method that diffuses."""
    case, watched = problem.case, METHODS[settings.method].watched
    assert watched is not None
    steps: dict[float, tuple[Diffusion, Tensor, Tensor]] = {}

    def watch(diffusion: Diffusion, denoiser: Denoiser) -> Denoiser:
        def denoise(noisy: Tensor, sigma: float) -> Tensor:
            clean = denoiser(noisy, sigma)
            steps[sigma] = diffusion, noisy / (1 + sigma**2) ** 0.5, clean
            return clean

        return denoise

    def on_region(diffusion: Diffusion, u: Tensor) -> Tensor:
        maps = torch.zeros_like(case.mean)
        height, width = maps[diffusion.window].shape
        maps[diffusion.window] = u[0, :height, :width]
        return maps.where(case.mean.isfinite(), torch.nan)[case.region].cpu()

    space = case.model.config.space
    finished = watched(problem, replace(settings, members=1), progress, watch)
    places = np.unique(np.linspace(0, len(steps) - 1, FRAMES).round()).astype(int)
    sigmas = [list(steps)[place] for place in places]
    frames = [
        (
            on_region(diffusion, noisy),
            on_region(diffusion, clean),
            case.finish(space.decode(diffusion.decode(clean, case.mean)[0])),
        )
        for diffusion, noisy, clean in map(steps.__getitem__, sigmas)
    ]
    noisy, clean, fields = (torch.stack(maps).numpy() for maps in zip(*frames, strict=True))
    return Filmstrip(sigmas, noisy, clean, fields, finished)
