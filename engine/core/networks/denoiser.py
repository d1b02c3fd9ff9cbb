"""The diffusion networks, preconditioned as in EDM (Karras et al. 2022, arXiv:2206.00364).

They work on `u = (x - mean) / deviation`, whose variance is one.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from finefield.core.config import SCALARS, Architecture
from finefield.core.networks.attention_unet import AttentionUNet
from finefield.core.networks.unet import UNet, channels_last
from finefield.core.runtime import fast_precision

NOISE_FREQUENCIES = 4
EMBEDDED = len(SCALARS) + 2 * NOISE_FREQUENCIES


class DenoiserNetwork(nn.Module):
    """A U-Net over patches of `patch` x `patch` cells."""

    def __init__(self, unet: nn.Module, inputs: int, widths: Sequence[int], patch: int) -> None:
        super().__init__()
        self.patch, self.stride = patch, patch * 2 ** (len(widths) - 1)
        self.context = nn.Conv2d(inputs, widths[0], patch, stride=patch)
        self.stem = nn.Conv2d(patch**2, widths[0], 1, bias=False)
        self.unet = unet
        self.head = nn.Conv2d(widths[0], patch**2, 1)

    def encode(self, inputs: Tensor) -> Tensor:
        """The work on the conditioning that all members and steps share."""
        with fast_precision(inputs.device):
            return self.context(channels_last(inputs))

    def forward(self, noisy: Tensor, sigma: Tensor, context: Tensor, scalars: Tensor) -> Tensor:
        """The clean estimate, (batch, y, x). The other arguments may have a batch of one."""
        frequencies = torch.arange(1, NOISE_FREQUENCIES + 1, device=sigma.device) / 3
        phase = sigma.log()[:, None] * frequencies
        scalars = torch.cat([scalars, phase.sin(), phase.cos()], dim=1)
        sigma = sigma[:, None, None]
        c_in = (sigma**2 + 1).rsqrt()
        patches = channels_last(functional.pixel_unshuffle((c_in * noisy)[:, None], self.patch))
        with fast_precision(noisy.device):
            hidden = self.unet(self.stem(patches).add_(context), scalars)
        estimate = functional.pixel_shuffle(self.head(hidden.float()), self.patch)[:, 0]
        return c_in**2 * noisy + sigma * c_in * estimate


def light_denoiser(inputs: int, widths: Sequence[int]) -> DenoiserNetwork:
    """On 2 x 2 patches, since every member passes through it at every step."""
    return DenoiserNetwork(UNet(widths, EMBEDDED), inputs, widths, patch=2)


def _attention(inputs: int, shape: Architecture) -> DenoiserNetwork:
    unet = AttentionUNet(shape.denoiser_widths, shape.blocks, EMBEDDED)
    return DenoiserNetwork(unet, inputs, shape.denoiser_widths, patch=1)


DENOISERS: dict[str, Callable[[int, Architecture], DenoiserNetwork]] = {
    "light": lambda inputs, shape: light_denoiser(inputs, shape.denoiser_widths),
    "attention": _attention,
}
