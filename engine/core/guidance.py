"""A denoiser guided by observations, with the same signature as a plain one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.graphs import replayed
from finefield.core.observations import Observations

GAMMA = 0.001  # Avireddy et al. (2026), appendix A.1
RUNAWAY = 1e4  # a diverging state is held here, so that its artefacts can still be drawn


@dataclass(frozen=True, eq=False)
class LikelihoodGuidance:
    """Score-based data assimilation: the score gains λ ∇ log N(y; H D(x), error² + γ σ²)."""

    denoiser: Callable[[Tensor, Tensor], Tensor]  # of the state, and of σ as (1,)
    observations: Observations
    strength: float

    def __call__(self, noisy: Tensor, sigma: float) -> Tensor:
        return replayed(self._guided, noisy, noisy.new_full((1,), sigma))

    def _guided(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        seen = self.observations
        with torch.enable_grad():
            noisy = noisy.detach().requires_grad_()
            estimate = self.denoiser(noisy, sigma)
        clean = estimate.detach()
        pull = torch.zeros_like(clean)  # the log likelihood's gradient in the clean estimate
        pull[:, *seen.cells.T] = seen.misfit(clean) / (seen.variance + GAMMA * sigma**2)
        (score,) = torch.autograd.grad(estimate, noisy, pull)
        guided = clean.addcmul(score, self.strength * sigma**2)
        return guided.nan_to_num_().clamp_(-RUNAWAY, RUNAWAY)
