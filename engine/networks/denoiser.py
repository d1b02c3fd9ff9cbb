"""The diffusion network, preconditioned as in EDM (Karras et al. 2022, arXiv:2206.00364).

It works on `u = (x - mean) / deviation`, whose variance is one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from finefield.conditioning import CHANNELS, SCALARS
from finefield.networks.background import Prediction
from finefield.networks.unet import UNet, channels_last
from finefield.runtime import fast_precision

NOISE_FREQUENCIES = 4


def denoiser_inputs(channels: Tensor, prediction: Prediction) -> Tensor:
    """(batch, channel, y, x): the conditioning, and each covariance term's share of the spread."""
    deviation = prediction.deviation[:, None]
    shares = torch.cat([prediction.amplitudes, prediction.nugget[:, None]], dim=1) / deviation
    mask = channels[:, CHANNELS.index("mask"), None]
    return torch.cat([channels, 2 * shares * mask, deviation.log() * mask], dim=1)


class DenoiserNetwork(nn.Module):
    """Runs on 2 x 2 patches, since every member passes through it at every step."""

    def __init__(self, widths: Sequence[int], terms: int) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.context = nn.Conv2d(len(CHANNELS) + terms + 2, widths[0], 2, stride=2)
        self.stem = nn.Conv2d(4, widths[0], 1, bias=False)
        self.unet = UNet(widths, len(SCALARS) + 2 * NOISE_FREQUENCIES)
        self.head = nn.Conv2d(widths[0], 4, 1)

    def encode(self, inputs: Tensor) -> Tensor:
        """The work on `denoiser_inputs` that all members and steps share."""
        return self.context(channels_last(inputs))

    def forward(self, noisy: Tensor, sigma: Tensor, context: Tensor, scalars: Tensor) -> Tensor:
        """The clean estimate, (batch, y, x). The other arguments may have a batch of one."""
        phase = sigma.log()[:, None] * torch.arange(1, NOISE_FREQUENCIES + 1).to(sigma) / 3
        scalars = torch.cat([scalars, phase.sin(), phase.cos()], dim=1)
        sigma = sigma[:, None, None]
        c_in = (sigma**2 + 1).rsqrt()
        patches = channels_last(functional.pixel_unshuffle((c_in * noisy)[:, None], 2))
        with fast_precision(noisy.device):
            hidden = self.unet(self.stem(patches).add_(context), scalars)
        estimate = functional.pixel_shuffle(self.head(hidden.float()), 2)[:, 0]
        return c_in**2 * noisy + sigma * c_in * estimate
