"""What each network minimises."""

import torch
from torch import Tensor

from finefield.core.checkpoint import Model
from finefield.core.kernels import distances, matern
from finefield.core.networks.background import BackgroundNetwork, Prediction
from finefield.training.batches import Example
from finefield.training.recipe import Stage

GROUP = 48  # cells whose joint likelihood is taken
WINDOWS = (64,) * 8 + (32,) * 6 + (20,) * 3 + (12,) * 3  # a group's side: 1% to 33% of its cells
MARGINAL_WEIGHT = 0.25
LOG_SIGMA_MEAN, LOG_SIGMA_SPREAD = -0.6, 1.7  # wider than EDM's, as sda starts from σ = 80


def _random_groups(crop: int, generator: torch.Generator) -> Tensor:
    """(group, GROUP, 2): rows and columns of distinct cells, each group within one window."""
    groups = []
    for side in WINDOWS:
        cells = torch.randperm(side * side, generator=generator)[:GROUP]
        corner = torch.randint(crop - side + 1, (2,), generator=generator)
        groups.append(corner + torch.stack([cells // side, cells % side], dim=-1))
    return torch.stack(groups)


def joint_loss(
    prediction: Prediction,
    error: Tensor,
    importance: Tensor,
    lengths: Tensor,
    cells: Tensor,
    aspect: float,
    jitter: float,
) -> Tensor:
    """The Gaussian negative log likelihood of groups of cells, per cell.

    Each group is weighted by its own typical error, so that kelvins count and not ratios, and by
    its mean `importance`. The gradient comes from its closed form, ½ (C⁻¹ - α αᵀ) with α = C⁻¹ e,
    which skips the costly backward pass of the factorisation.
    """
    rows, columns = cells.unbind(-1)
    error = error[:, rows, columns]  # (batch, group, cell)
    present, error = error.isfinite(), error.nan_to_num()
    amplitudes = (prediction.amplitudes[:, :, rows, columns] * present[:, None]).permute(1, 2, 0, 3)
    variance = (prediction.nugget[:, rows, columns] ** 2 + jitter**2).where(present, 1)
    # (term, group, cell, cell)
    correlations = matern(distances(cells, aspect), lengths[:, None, None, None])

    covariance = torch.diag_embed(variance)
    for phi, correlation in zip(amplitudes.transpose(1, 2), correlations, strict=True):
        covariance = covariance.addcmul(phi[..., None] * phi[..., None, :], correlation)
    with torch.no_grad():
        factor = torch.linalg.cholesky(covariance)
        inverse = torch.cholesky_inverse(factor)
        alpha = (inverse @ error[..., None])[..., 0]
        log_root = factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        weight = (log_root / present.sum(-1).clamp(min=1)).exp().sqrt() / present.sum().clamp(min=1)
        weight = weight * importance[:, rows, columns].mean(-1)
        value = (weight * (log_root + 0.5 * (alpha * error).sum(-1))).sum()
        slope = 0.5 * (inverse - alpha[..., None] * alpha[..., None, :])
    surrogate = (weight * ((slope * covariance).sum((-1, -2)) + (alpha * error).sum(-1))).sum()
    return value + surrogate - surrogate.detach()


def background_loss(
    model: Model, batch: Example, stage: Stage, generator: torch.Generator
) -> Tensor:
    assert isinstance(model.background, BackgroundNetwork)
    prediction = model.background(batch.inputs, batch.scalars)
    present = batch.target.isfinite()
    error = batch.target.nan_to_num() - prediction.correction
    deviation = prediction.deviation
    importance = model.background.scale(batch.inputs)  # an error in heavy rain is more millimetres
    # Weighting by the detached deviation is β-NLL (Seitzer et al. 2022) with β = 1/2.
    marginal = (deviation.log() + 0.5 * (error / deviation) ** 2) * deviation.detach() * importance
    joint = joint_loss(
        prediction,
        error.where(present, torch.nan),
        importance,
        model.background.lengths,
        _random_groups(stage.crop, generator).to(error.device),
        float(batch.aspect.mean()),
        stage.jitter,
    )
    return MARGINAL_WEIGHT * (marginal * present).sum() / present.sum().clamp(min=1) + joint


def denoiser_loss(model: Model, batch: Example, stage: Stage, generator: torch.Generator) -> Tensor:
    """EDM's loss, with one noise level from each of `batch` equally likely ranges."""
    present, clean = batch.target.isfinite(), batch.target.nan_to_num()
    count = len(clean)
    quantiles = (torch.arange(count) + torch.rand(count, generator=generator)) / count
    normal = torch.special.ndtri(quantiles.clamp(0.002, 0.999))
    sigma = (LOG_SIGMA_MEAN + LOG_SIGMA_SPREAD * normal).exp().to(clean.device)
    noise = torch.randn(clean.shape, generator=generator).to(clean.device)
    context = model.denoiser.encode(batch.inputs)
    estimate = model.denoiser(clean + sigma[:, None, None] * noise, sigma, context, batch.scalars)
    squares = (1 + sigma[:, None, None] ** -2) * (estimate - clean) ** 2
    return (squares * present).sum() / present.sum().clamp(min=1)
