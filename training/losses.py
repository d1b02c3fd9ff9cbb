"""What each network minimises."""

import math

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
NOISE_MARGIN = 32  # cells beyond a crop, so that its noise does not wrap around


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


def _stratified(count: int, generator: torch.Generator) -> Tensor:
    """One number from each of `count` equal parts of 0 to 1."""
    return (torch.arange(count) + torch.rand(count, generator=generator)) / count


def denoiser_loss(model: Model, batch: Example, stage: Stage, generator: torch.Generator) -> Tensor:
    """EDM's loss, with one noise level from each of `batch` equally likely ranges."""
    present, clean = batch.target.isfinite(), batch.target.nan_to_num()
    normal = torch.special.ndtri(_stratified(len(clean), generator).clamp(0.002, 0.999))
    sigma = (LOG_SIGMA_MEAN + LOG_SIGMA_SPREAD * normal).exp().to(clean.device)
    noise = torch.randn(clean.shape, generator=generator).to(clean.device)
    context = model.denoiser.encode(batch.inputs)
    estimate = model.denoiser(clean + sigma[:, None, None] * noise, sigma, context, batch.scalars)
    squares = (1 + sigma[:, None, None] ** -2) * (estimate - clean) ** 2
    return (squares * present).sum() / present.sum().clamp(min=1)


def correlated_noise(shares: Tensor, lengths: Tensor, aspect: Tensor, seed: int) -> Tensor:
    """(batch, y, x) from the covariance whose maps are (batch, term, y, x), the nugget's last."""
    side = shares.shape[-1]
    torus = side + NOISE_MARGIN
    steps = torch.fft.fftfreq(torus, 1 / torus, device=shares.device).square()
    apart = (steps[:, None] / aspect[:, None, None] + steps * aspect[:, None, None]).sqrt()
    correlations = matern(apart[:, None], lengths[:, None, None])
    spectra = torch.fft.rfft2(correlations).real.relu()
    generator = torch.Generator(shares.device).manual_seed(seed)
    white = torch.randn(*shares.shape[:2], torus, torus, generator=generator, device=shares.device)
    white[:, :-1] = torch.fft.irfft2(torch.fft.rfft2(white[:, :-1]) * spectra.sqrt())
    return (shares * white[..., :side, :side]).sum(1)


def _roughness(maps: Tensor) -> Tensor:
    """(batch, y, x): the squared differences from the next cell along both axes."""
    down, across = maps.diff(dim=1, append=maps[:, -1:]), maps.diff(dim=2, append=maps[..., -1:])
    return down**2 + across**2


def flow_loss(model: Model, batch: Example, stage: Stage, generator: torch.Generator) -> Tensor:
    """A denoiser's loss under noise of covariance σ²C, with atan σ uniform.

    That noise is mostly broad, so the error's roughness counts too, or texture would be ignored.
    Cells are weighted as for the background, so that millimetres count and not ratios.
    """
    assert model.flow and isinstance(model.background, BackgroundNetwork)
    present, clean = batch.target.isfinite(), batch.target.nan_to_num()
    first, lengths = len(model.config.channels), model.background.lengths
    shares = batch.inputs[:, first : first + len(lengths) + 1] / 2
    noise = correlated_noise(shares, lengths, batch.aspect, generator.initial_seed()) * present
    angles = _stratified(len(clean), generator) * math.pi / 2
    sigma = angles.tan().clamp(0.02, 80).to(clean.device)
    context = model.flow.encode(batch.inputs)
    estimate = model.flow(clean + sigma[:, None, None] * noise, sigma, context, batch.scalars)
    error = (1 + sigma[:, None, None] ** -2).sqrt() * (estimate - clean) * present
    usual = _roughness(noise).sum((1, 2)) / present.sum((1, 2)).clamp(min=1) + 1e-3
    deviation = batch.inputs[:, first + len(lengths) + 1].exp()
    weight = deviation * model.background.scale(batch.inputs) * present
    squares = error**2 + _roughness(error) / usual[:, None, None]
    return (weight * squares).sum() / weight.sum().clamp(min=1e-6)
