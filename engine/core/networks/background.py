"""The network that corrects the first guess and predicts the covariance of what remains."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from finefield.core.config import SCALARS
from finefield.core.networks.unet import UNet, channels_last, pad_to_multiple
from finefield.core.runtime import fast_precision

ERROR_LENGTHS = (14.0, 48.0)  # cells; where the coarse error's two smooth terms start
ERROR_TERMS = len(ERROR_LENGTHS) + 1  # the last is an offset over the whole domain
SMALLEST_NUGGET = 0.01
MULTIPLIERS = ("relief", "departure")


class Prediction(NamedTuple):
    """In the model's space: kelvins, for temperature."""

    correction: Tensor  # (batch, y, x)
    amplitudes: Tensor  # (batch, term, y, x); the last ERROR_TERMS are the coarse error's
    nugget: Tensor  # (batch, y, x)

    @property
    def deviation(self) -> Tensor:
        return (self.amplitudes.square().sum(1) + self.nugget.square()).sqrt()

    def times(self, scale: Tensor) -> Prediction:
        """`scale` is (batch, y, x)."""
        return Prediction(
            self.correction * scale, self.amplitudes * scale[:, None], self.nugget * scale
        )


class BackgroundNetwork(nn.Module):
    def __init__(
        self, channels: Sequence[str], widths: Sequence[int], lengths: Sequence[float]
    ) -> None:
        super().__init__()
        self.channels, self.extra_inputs = channels, len(lengths) + ERROR_TERMS + 2
        self.stride = 2 ** (len(widths) - 1)
        self.stem = nn.Conv2d(len(channels), widths[0], 3, padding=1)
        self.unet = UNet(widths, len(SCALARS))
        # Each map is a + b relief + c departure: products are slow for convolutions to learn.
        self.heads = nn.ModuleList(nn.Conv2d(widths[0], len(lengths) + 2, 1) for _ in range(3))
        self.log_lengths = nn.Parameter(torch.tensor([*lengths, *ERROR_LENGTHS]).log())
        self.error_shares = nn.Parameter(torch.tensor([0.5, 0.8, 0.3]))

    @property
    def lengths(self) -> Tensor:
        """(term,): correlation lengths in cells. The offset's is infinite."""
        return functional.pad(self.log_lengths.exp(), (0, 1), value=math.inf)

    def forward(self, channels: Tensor, scalars: Tensor) -> Prediction:
        """(batch, channel, y, x) and (batch, SCALARS); the sides are multiples of `stride`."""
        with fast_precision(channels.device):
            hidden = self.unet(self.stem(channels_last(channels)), scalars)
        # All heads as one matrix product, which takes a third of the time of their convolutions.
        heads = cast(list[Any], self.heads)
        weights = torch.cat([head.weight for head in heads]).flatten(1).expand(len(hidden), -1, -1)
        biases = torch.cat([head.bias for head in heads])[:, None]
        flat = torch.baddbmm(biases, weights, hidden.float().flatten(2))
        maps, *slopes = flat.unflatten(2, hidden.shape[2:]).chunk(len(heads), 1)
        for slope, name in zip(slopes, MULTIPLIERS, strict=True):
            maps = maps.addcmul(slope, channels[:, self.channels.index(name), None])
        correction, nugget, amplitudes = maps.split([1, 1, maps.shape[1] - 2], dim=1)
        error = scalars[:, SCALARS.index("coarse_error"), None] * self.error_shares
        error_maps = error[:, :, None, None].expand(-1, -1, *maps.shape[2:])
        prediction = Prediction(
            correction=0.5 * correction[:, 0],
            amplitudes=torch.cat([0.25 * amplitudes, error_maps], dim=1),
            nugget=0.1 * functional.softplus(nugget[:, 0]) + SMALLEST_NUGGET,
        )
        return prediction.times(self.scale(channels)) if "scale" in self.channels else prediction

    @torch.no_grad()
    def widen(self, factor: float) -> None:
        """Multiply every correlated term's amplitude."""
        for weights in self.heads.parameters():
            weights[2:] *= factor
        self.error_shares.mul_(factor)

    def scale(self, channels: Tensor) -> Tensor:
        """(batch, y, x): the unit of the outputs, so that a downpour is a shower writ large."""
        if "scale" not in self.channels:
            return torch.ones_like(channels[:, 0])
        return channels[:, self.channels.index("scale")].exp()

    def denoiser_inputs(self, channels: Tensor, prediction: Prediction) -> Tensor:
        """(batch, channel, y, x): the conditioning, and each term's share of the spread."""
        deviation = prediction.deviation[:, None]
        shares = torch.cat([prediction.amplitudes, prediction.nugget[:, None]], dim=1) / deviation
        mask = channels[:, self.channels.index("mask"), None]
        return torch.cat([channels, 2 * shares * mask, deviation.log() * mask], dim=1)


class FixedBackground(nn.Module):
    """No correction and one deviation: the diffusion generates the whole residual."""

    stride, extra_inputs, lengths = 1, 0, torch.zeros(0)

    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, channels: Tensor, scalars: Tensor) -> Prediction:
        zeros = torch.zeros_like(channels[:, 0])
        return Prediction(zeros, channels[:, :0], zeros + self.deviation)

    def denoiser_inputs(self, channels: Tensor, prediction: Prediction) -> Tensor:
        return channels


@torch.no_grad()
def predict(
    network: BackgroundNetwork | FixedBackground, channels: Tensor, scalars: Tensor
) -> Prediction:
    """The prediction, with a batch of one, for (channel, y, x) of any size."""
    height, width = channels.shape[1:]
    padded = network(pad_to_multiple(channels[None], network.stride), scalars[None])
    return Prediction(*(maps[..., :height, :width] for maps in padded))
