"""The trained denoiser, bound to one case."""

from functools import reduce
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.case import Case, widen
from finefield.core.covariance import GridCovariance
from finefield.core.graphs import replayed
from finefield.core.networks.background import Prediction
from finefield.core.networks.unet import pad_to_multiple
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.regrid import masked_like

# In cells. These networks run for every member, so they get less of a halo than the rest.
HALO = {"denoiser": 4, "flow": 12}
DETAIL = 5  # cells: what a mean over this side removes is fine detail
NEIGHBOURHOOD = 16  # cells: the side of the blocks over which detail's energy is compared


def _smooth(maps: Tensor, side: int) -> Tensor:
    """A box mean. Shifted sums along each axis are quicker than pooling."""
    total = functional.pad(maps, (side // 2,) * 4, "replicate")
    for axis in (-2, -1):
        total = reduce(torch.add, (total.narrow(axis, n, maps.shape[axis]) for n in range(side)))
    return total / side**2


def match_detail(fields: Tensor, reference: Tensor, weight: Tensor) -> Tensor:
    """Rescale the fine detail of (member, y, x) to the reference's energy, place by place.

    The denoiser draws a typical day's amount of detail, while the covariance has been fitted to
    this day's. `weight`, (y, x), turns the fields into the model's space.
    """
    both = torch.stack([fields, reference], dim=1)
    detail = both - _smooth(both, DETAIL)
    energy = _smooth(
        functional.avg_pool2d((weight * detail) ** 2, NEIGHBOURHOOD, ceil_mode=True), 3
    )
    gain = ((energy[:, 1:] + 1e-9) / (energy[:, :1] + 1e-9)).sqrt()
    gain = functional.interpolate(gain, scale_factor=NEIGHBOURHOOD, mode="bilinear")
    return fields + (gain[:, 0, : fields.shape[1], : fields.shape[2]] - 1) * detail[:, 0]


class Diffusion:
    """A denoiser of u = (x - mean) / deviation on a case's region; it also converts x and u."""

    def __init__(
        self,
        case: Case,
        covariance: GridCovariance,
        mean: Tensor | None = None,
        network: Literal["denoiser", "flow"] = "denoiser",
    ) -> None:
        """`mean` replaces the case's prior mean."""
        mean = case.mean if mean is None else mean
        self.case, self.network = case, getattr(case.model, network)
        # The case's own origin is on the stride, so this window's is too.
        self.window = widen(case.region, HALO[network], self.network.stride, case.mean.shape)
        self.origin = tuple(
            n + axis.start for n, axis in zip(case.origin, self.window, strict=True)
        )

        # The denoiser knows only the background network's terms, which come last.
        own = covariance.amplitudes[None, -1 - len(case.model.background.lengths) :]
        whole_prediction = mean[None], own[:, :-1], own[:, -1]
        prediction = Prediction(*(part[..., *self.window] for part in whole_prediction))
        self.mean, self.deviation = mean[self.window], prediction.deviation[0]
        channels = case.conditioning.channels[None, :, *self.window]
        inputs = case.model.denoiser_inputs(network, channels, prediction)
        self.context = self.network.encode(self._pad(inputs))

    def _pad(self, maps: Tensor) -> Tensor:
        return pad_to_multiple(maps, self.network.stride)

    def __call__(self, noisy: Tensor, sigma: float | Tensor) -> Tensor:
        level, scalars = noisy.new_ones(1) * sigma, self.case.conditioning.scalars[None]
        return replayed(self.network, noisy, level, self.context, scalars)

    def white(self, noise: Noise, purpose: str = "diffusion") -> Tensor:
        return noise.field(purpose, self.origin, tuple(self._pad(self.mean).shape))

    def encode(self, fields: Tensor) -> Tensor:
        """The case's maps, (member, y, x) in the model's space -> u, zero on missing cells."""
        return self.standardised(fields[:, *self.window] - self.mean)

    def standardised(self, departures: Tensor) -> Tensor:
        """Departures from the mean on the denoiser's window, (member, y, x) -> u."""
        return self._pad(masked_like(departures / self.deviation, self.mean).nan_to_num())

    def unstandardised(self, u: Tensor) -> Tensor:
        height, width = self.mean.shape
        return self.deviation * u[:, :height, :width]

    @property
    def weight(self) -> Tensor:
        """The size of one unit of u in the model's space; zero on missing cells."""
        return self._pad(self.deviation * self.mean.isfinite())

    def encode_observations(self, observations: Observations) -> Observations:
        return observations.within(self.window).standardised(self.mean, self.deviation)

    def decode(self, u: Tensor, around: Tensor) -> Tensor:
        """u -> the case's maps, which beyond the denoiser's window are those of `around`."""
        fields = around.expand(len(u), -1, -1).clone()
        fields[:, *self.window] = self.mean + self.unstandardised(u)
        return fields
