"""A denoiser guided by observations, with the same signature as a plain one.

Every scheme adds σ² Jᵀ Hᵀ w to the clean estimate D(x), where J is the denoiser's Jacobian and H
picks the observed cells. They differ in the weights w that they give to the misfit y - H D(x).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from finefield.core.graphs import replayed
from finefield.core.observations import Observations

RUNAWAY = 1e4  # a diverging state is held here, so that its artefacts can still be drawn
MMPS_ITERATIONS = 4
TINY = 1e-20
# The share of λ that acts at a noise level σ.
SCHEDULES: dict[str, Callable[[Tensor], Tensor]] = {
    "constant": torch.ones_like,
    "rising": lambda sigma: 1 / (1 + sigma**2),
    "falling": lambda sigma: sigma**2 / (1 + sigma**2),
}


class Step(NamedTuple):
    """What a scheme knows at one noise level."""

    seen: Observations
    misfit: Tensor  # (member, station): y - H D(x)
    spread: Callable[[Tensor], Tensor]  # σ² Jᵀ Hᵀ, from (member, station) to (member, y, x)
    strength: Tensor  # λ
    inflation: Tensor  # γ σ²


Rule = Callable[[Step], Tensor]  # gives what is added to the clean estimate


def likelihood(step: Step) -> Tensor:
    """The score gains λ ∇ log N(y; H D(x), R + γ σ²). Avireddy et al. (2026), arXiv:2609.09247."""
    return step.spread(step.strength * step.misfit / (step.seen.variance + step.inflation))


def normalised(step: Step) -> Tensor:
    """DPS of Chung et al. (2023), arXiv:2209.14687: the score gains -ζ ∇ ‖y - H D(x)‖.

    ζ is λ times the root of the number of stations, so that each pulls as hard among few as many.
    """
    size = step.misfit.square().mean(1, keepdim=True).add(TINY).sqrt()
    return step.spread(step.strength * step.misfit / size)


def moment_matching(step: Step) -> Tensor:
    """MMPS of Rozet et al. (2024), arXiv:2405.13712: w solves (R / λ + σ² H Jᵀ Hᵀ) w = y - H D(x).

    A network's Jacobian is not symmetric, so each iteration minimises the residual, in place of
    the paper's conjugate gradients. It costs one backward pass.
    """
    residual, noise = step.misfit, step.seen.variance / step.strength
    earlier: list[tuple[Tensor, Tensor]] = []  # orthonormal products, and their maps
    parts = []
    for _ in range(min(MMPS_ITERATIONS, len(step.seen))):
        maps = step.spread(residual)
        product = noise * residual + step.seen.pick(maps)
        for other, other_maps in earlier:
            overlap = (product * other).sum(1, keepdim=True)
            product, maps = product - overlap * other, maps - overlap[..., None] * other_maps
        size = product.square().sum(1, keepdim=True).add(TINY).sqrt()
        product, maps = product / size, maps / size[..., None]
        earlier.append((product, maps))
        length = (residual * product).sum(1, keepdim=True)
        residual = residual - length * product
        parts.append(length[..., None] * maps)
    return torch.stack(parts).sum(0)


@dataclass(frozen=True, eq=False)
class GuidedDenoiser:
    denoiser: Callable[[Tensor, Tensor], Tensor]  # of the state, and of σ as (1,)
    observations: Observations
    rule: Rule
    strength: float
    gamma: float = 0.0
    schedule: str = "constant"

    def __call__(self, noisy: Tensor, sigma: float) -> Tensor:
        return replayed(self._guided, noisy, noisy.new_full((1,), sigma))

    def _guided(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        seen = self.observations
        with torch.enable_grad():
            noisy = noisy.detach().requires_grad_()
            estimate = self.denoiser(noisy, sigma)
        clean = estimate.detach()

        def spread(weights: Tensor) -> Tensor:
            pull = torch.zeros_like(clean)
            pull[:, *seen.cells.T] = sigma**2 * weights
            return torch.autograd.grad(estimate, noisy, pull, retain_graph=True)[0]

        strength = self.strength * SCHEDULES[self.schedule](sigma)
        step = Step(seen, seen.misfit(clean), spread, strength, self.gamma * sigma**2)
        return (clean + self.rule(step)).nan_to_num_().clamp_(-RUNAWAY, RUNAWAY)
