"""A recipe: the data, the architecture and the stages that make a model. It is a TOML file."""

import datetime
import tomllib
from importlib import resources
from pathlib import Path
from typing import Literal

import pydantic
from pydantic import PositiveFloat, PositiveInt

from finefield.config import Architecture
from finefield.errors import InputError

Box = tuple[float, float, float, float]  # west, south, east, north


class Source(pydantic.BaseModel, frozen=True, extra="forbid"):
    """One file of fine fields. Paths are relative to the data folder."""

    fields: str
    terrain: str
    weight: PositiveFloat = 1.0  # how often it is drawn, whatever its number of days
    statistic: Literal["mean", "maximum", "minimum", "point"] | None = None
    days_of_month: tuple[int, int] = (1, 31)
    validation: tuple[datetime.date, ...] = ()


class Stage(pydantic.BaseModel, frozen=True, extra="forbid"):
    network: Literal["background", "denoiser"]
    steps: PositiveInt
    learning_rate: PositiveFloat = 0.007
    batch: PositiveInt = 8
    refit: bool = False  # train on the validation days and the held-out box too


class Recipe(pydantic.BaseModel, frozen=True, extra="forbid"):
    sources: tuple[Source, ...] = pydantic.Field(min_length=1)
    stages: tuple[Stage, ...] = pydantic.Field(min_length=1)
    architecture: Architecture = Architecture()
    held_out_box: Box | None = None
    guidance: tuple[tuple[PositiveFloat, PositiveFloat], ...] = ()
    seed: pydantic.NonNegativeInt = 0


def load_recipe(name: str) -> Recipe:
    """A shipped recipe by its name, or any other by its path."""
    shipped = Path(str(resources.files("finefield.training") / "recipes" / f"{name}.toml"))
    path = shipped if shipped.is_file() else Path(name)
    try:
        return Recipe(**tomllib.loads(path.read_text("utf-8-sig")))
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"The recipe {path} is not valid. {'; '.join(faults)}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the recipe {path}: {error}") from None
