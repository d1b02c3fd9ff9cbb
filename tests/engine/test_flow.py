"""The sampler that diffuses under the learned covariance, against priors whose answer is known."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from finefield.core.kernels import matern
from finefield.downscaler import Downscaler
from finefield.training.losses import correlated_noise

EXACT = {"represents": "analysis", "obs_error": 0.01, "members": 4}


class Narrower(torch.nn.Module):
    """The exact denoiser if the field's covariance is `scale`² C, while the noise's is C."""

    stride = 1

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def encode(self, inputs):
        return inputs

    def forward(self, noisy, sigma, context, scalars):
        return noisy * self.scale**2 / (self.scale**2 + sigma**2)


def with_flow(model, network):
    changed = copy.deepcopy(model.model)
    changed.flow = network
    return Downscaler(changed, "changed")


@pytest.fixture(scope="module")
def window():
    return slice(304, 352), slice(384, 448)


def test_without_its_network_it_gives_the_gaussian_posterior(model, coarse, terrain, stations):
    ours, gaussian = (
        with_flow(model, None).downscale(coarse, terrain, observations=stations, method=name)
        for name in ("kalman-flow", "kalman")
    )
    np.testing.assert_array_equal(ours.ensemble, gaussian.ensemble)


@pytest.mark.parametrize("scale", [0.6, 1.5])
@pytest.mark.parametrize("count", [0, 3, 30, 100])
def test_it_finds_the_posterior_of_a_prior_that_is_not_the_noises(
    model, coarse, terrain, stations, scale, count
):
    """With exact stations, scaling the prior scales each member's departure from the same mean."""
    options = {"observations": stations[:count], **EXACT}
    gaussian = model.downscale(coarse, terrain, method="kalman", **options)
    ours = with_flow(model, Narrower(scale)).downscale(
        coarse, terrain, method="kalman-flow", steps=6, **options
    )
    found, wanted = (
        (result.ensemble - gaussian.posterior_mean).values for result in (ours, gaussian)
    )
    assert found.std() == pytest.approx(scale * wanted.std(), rel=0.05)
    # This depends on the seed: up to 0.18 in 90 of them. Unmoved members would give 0.4 or more.
    assert (found - scale * wanted).std() < 0.2 * wanted.std()


@settings(max_examples=5)
@given(power=st.floats(-1, 6), steps=st.integers(1, 12))
def test_no_guidance_blows_it_up_or_loses_the_stations(model, sample, window, power, steps):
    truth = sample.truth(0)[window]
    cells = truth[2::9, 3::9]
    table = cells.drop_vars("time").to_dataframe("value").reset_index()
    coarse = truth.coarsen(lat=16, lon=16).mean(keep_attrs=True)
    options = {"method": "kalman-flow", "guidance": 10**power, "steps": steps, **EXACT}
    members = model.downscale(
        coarse, sample.terrain[window], observations=table, **options
    ).ensemble
    assert abs(members - truth).max() < 10
    assert abs(members - cells).max() < 0.3


def test_its_training_noise_has_the_covariance_that_it_is_sampled_under():
    shares = torch.tensor([0.8, 0.6])[None, :, None, None].expand(64, -1, 64, 64)
    noise = correlated_noise(shares, torch.tensor([2.0]), torch.full((64,), 0.64), seed=0)
    down, across = (noise[:, 2:] * noise[:, :-2]).mean(), (noise[..., 2:] * noise[..., :-2]).mean()
    wanted = 0.64 * matern(torch.tensor([2 / 0.8, 2 * 0.8]), 2.0)
    np.testing.assert_allclose([noise.var(), down, across], [1, *wanted], atol=0.02)
