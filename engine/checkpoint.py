"""A model on disk: safetensors weights, with a versioned JSON config in the metadata."""

import json
from pathlib import Path
from typing import Any

import pydantic
import safetensors
import safetensors.torch
import torch
from torch import nn

from finefield.conditioning import CHANNELS, SCALARS
from finefield.errors import InputError
from finefield.files import replacing
from finefield.networks.background import ERROR_TERMS, BackgroundNetwork
from finefield.networks.denoiser import DenoiserNetwork
from finefield.variables import TEMPERATURE, Variable

FORMAT_VERSION = 1
NORMALISATION = "fixed scales per channel; the denoiser sees (x - mean) / deviation"


class Architecture(pydantic.BaseModel, frozen=True, extra="forbid"):
    background_widths: tuple[pydantic.PositiveInt, ...] = (24, 48, 64, 96)
    denoiser_widths: tuple[pydantic.PositiveInt, ...] = (24, 32, 32, 48)
    lengths: tuple[pydantic.PositiveFloat, ...] = (1.5, 2, 3, 4, 6, 8, 12, 16, 28)  # at the start


class ModelConfig(pydantic.BaseModel, frozen=True, extra="forbid"):
    format_version: int = FORMAT_VERSION
    units: str = "degC"
    channels: tuple[str, ...] = CHANNELS
    scalars: tuple[str, ...] = SCALARS
    normalisation: str = NORMALISATION
    architecture: Architecture = Architecture()
    coarse_error: float = 0.8  # K; assumed where neither the user nor the stations say
    guidance: tuple[tuple[float, float], ...] = ()  # (density in %, best λ for sda), ascending
    training_data: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}


class Model(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        shape = config.architecture
        self.background = BackgroundNetwork(shape.background_widths, shape.lengths)
        self.denoiser = DenoiserNetwork(shape.denoiser_widths, len(shape.lengths) + ERROR_TERMS)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def variable(self) -> Variable:
        return TEMPERATURE

    @property
    def device(self) -> torch.device:
        return self.background.log_lengths.device


def save_checkpoint(model: Model, path: Path) -> None:
    weights = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    with replacing(path) as draft:
        metadata = {"finefield": model.config.model_dump_json()}
        draft.write_bytes(safetensors.torch.save(weights, metadata))


def load_checkpoint(path: Path) -> Model:
    try:
        with safetensors.safe_open(path, "pt") as file:
            config = json.loads((file.metadata() or {})["finefield"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is not a whole checkpoint ({error}). Copy or train it again."
        ) from None
    except (KeyError, ValueError):
        raise InputError(f"{path} has no Finefield config. Use `finefield train`.") from None
    if config.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} is in checkpoint format {config.get('format_version')}, and this release "
            f"reads format {FORMAT_VERSION}. Upgrade Finefield."
        )
    try:
        model = Model(ModelConfig(**config))
        model.load_state_dict(weights)
    except (pydantic.ValidationError, RuntimeError):
        raise InputError(f"The weights in {path} do not fit its config. Train it again.") from None
    if (model.config.channels, model.config.scalars) != (CHANNELS, SCALARS):
        raise InputError(f"{path} needs inputs that this release lacks. Upgrade Finefield.")
    return model
