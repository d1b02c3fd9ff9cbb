"""A denoiser pulled toward observations. A sampler cannot tell it from a plain one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.observations import Observations
from finefield.samplers import Denoiser

GAMMA = 0.001  # Avireddy et al. (2026), appendix A.1
RUNAWAY = 1e4  # a diverging state is held here, so that its artefacts can still be drawn


@dataclass(frozen=True)
class LikelihoodGuidance:
    """Score-based data assimilation: the score gains λ ∇ log N(y; H D(x), error² + γ σ²)."""

    denoiser: Denoiser
    observations: Observations
    strength: float

    def __call__(self, noisy: Tensor, sigma: float) -> Tensor:
        with torch.enable_grad():
            noisy = noisy.detach().requires_grad_()
            clean = self.denoiser(noisy, sigma)
            variance = self.observations.variance + GAMMA * sigma**2
            log_likelihood = -(self.observations.misfit(clean) ** 2 / variance).sum() / 2
            (score,) = torch.autograd.grad(log_likelihood, noisy)
        guided = clean.detach() + self.strength * sigma**2 * score
        return guided.nan_to_num().clamp(-RUNAWAY, RUNAWAY)
