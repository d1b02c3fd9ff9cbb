"""A model on disk: safetensors weights, with a versioned JSON config in the metadata."""

import json
from pathlib import Path

import pydantic
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from finefield.core.config import FORMAT_VERSION, ModelConfig
from finefield.core.networks.background import BackgroundNetwork, FixedBackground, Prediction
from finefield.core.networks.denoiser import DENOISERS, light_denoiser
from finefield.core.networks.stations import StationNetwork
from finefield.errors import InputError
from finefield.files import replacing
from finefield.variables import VARIABLES, Variable


class Model(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        shape = config.architecture
        self.background = (
            BackgroundNetwork(config.channels, shape.background_widths, shape.lengths)
            if config.has_background
            else FixedBackground(config.deviation)
        )
        inputs = len(config.channels) + self.background.extra_inputs
        self.denoiser = DENOISERS[shape.denoiser](inputs, shape)
        self.stations = StationNetwork(config.station_network) if config.station_network else None
        flow = config.flow_network
        self.flow = light_denoiser(inputs + 1, flow.widths) if flow else None
        for weights in self.flow.head.parameters() if self.flow else ():
            nn.init.zeros_(weights)  # so that it starts as the Gaussian's denoiser
        self.to(memory_format=torch.channels_last)

    @property
    def variable(self) -> Variable:
        return VARIABLES[self.config.variable]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def denoiser_inputs(self, network: str, channels: Tensor, prior: Prediction) -> Tensor:
        """(batch, channel, y, x) for the `denoiser` or the `flow`, given the prior's whole mean.

        The flow is also told how many deviations an amount lies from being dry.
        """
        inputs = self.background.denoiser_inputs(channels, prior)
        if network == "denoiser":
            return inputs
        wetness = (prior.correction / prior.deviation).asinh().nan_to_num()
        return torch.cat([inputs, wetness[:, None] * self.config.space.is_amount / 2], dim=1)


def save_checkpoint(model: Model, path: Path) -> None:
    weights = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    config = model.config.model_copy(update={"format_version": FORMAT_VERSION})
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(weights, {"finefield": config.model_dump_json()}))


def _from_format_1(config: ModelConfig) -> ModelConfig:
    """It did not record its statistics, but its recipe may name each source's."""
    trained = [
        source.get("statistic") or source.get("preparation", {}).get("daily")
        for source in config.recipe.get("sources", ())
    ]
    return config.model_copy(update={"statistics": config.statistics_from(trained)})


def load_checkpoint(path: Path) -> Model:
    try:
        with safetensors.safe_open(path, "pt") as file:
            config = json.loads((file.metadata() or {})["finefield"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is not a whole checkpoint ({error}). Copy or train it again."
        ) from None
    except KeyError, ValueError:
        raise InputError(
            f"{path} has no Finefield config. Use one that Finefield trained."
        ) from None
    if config.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} is in checkpoint format {config.get('format_version')}, and this release "
            f"reads up to format {FORMAT_VERSION}. Upgrade Finefield."
        )
    try:
        checked = ModelConfig(**config)
        if checked.fewest_weights > sum(tensor.numel() for tensor in weights.values()):
            raise RuntimeError  # before a network of any size is built for it
        model = Model(_from_format_1(checked) if checked.format_version == 1 else checked)
        model.load_state_dict(weights)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path} needs what this release lacks ({fault['loc']}: {fault['msg']}). "
            "Upgrade Finefield."
        ) from None
    except RuntimeError:
        raise InputError(f"The weights in {path} do not fit its config. Train it again.") from None
    return model
