"""Solvers of the reverse diffusion. A denoiser maps (member, y, x) and σ to a clean estimate."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor

Denoiser = Callable[[Tensor, float], Tensor]
RHO = 7
# S_tmin, S_tmax and S_noise of Karras et al.'s table 5, for ImageNet.
CHURN_LEVELS, CHURN_EXCESS = (0.05, 50.0), 1.003


def noise_levels(highest: float, lowest: float, count: int) -> list[float]:
    """Equation 5 of Karras et al. (2022), arXiv:2206.00364."""
    top, bottom = highest ** (1 / RHO), lowest ** (1 / RHO)
    return [(top + (bottom - top) * i / max(count - 1, 1)) ** RHO for i in range(count)]


def _heun_step(denoise: Denoiser, state: Tensor, sigma: float, following: float) -> Tensor:
    slope = (state - denoise(state, sigma)) / sigma
    proposal = state + (following - sigma) * slope
    second_slope = (proposal - denoise(proposal, following)) / following
    return state + (following - sigma) * (slope + second_slope) / 2


def heun(
    denoise: Denoiser,
    state: Tensor,
    levels: Sequence[float],
    white: Callable[[int], Tensor],
    churn: float = 0.0,
) -> Tensor:
    """Their algorithm 2: two passes a level, and one for the last step to no noise.

    With `churn`, the fresh noise `white(step)` raises the noise level again before each step.
    """
    growth = min(1 + churn / len(levels), math.sqrt(2))
    for step, (sigma, following) in enumerate(pairwise(levels)):
        if churn and CHURN_LEVELS[0] <= sigma <= CHURN_LEVELS[1]:
            state = state + CHURN_EXCESS * sigma * math.sqrt(growth**2 - 1) * white(step)
            sigma *= growth
        state = _heun_step(denoise, state, sigma, following)
    return denoise(state, levels[-1])


def dpm_solver(denoise: Denoiser, state: Tensor, levels: Sequence[float]) -> Tensor:
    """DPM-Solver++(2M) of Lu et al. (2022), arXiv:2211.01095: one pass a level."""
    earlier: tuple[Tensor, float] | None = None
    for sigma, following in pairwise(levels):
        clean, step = denoise(state, sigma), math.log(sigma / following)
        target = (
            clean if earlier is None else clean + (clean - earlier[0]) * step / (2 * earlier[1])
        )
        state = target + (following / sigma) * (state - target)
        earlier = clean, step
    return denoise(state, levels[-1])
