"""A recipe: the design, the data and the stages that make a model. It is a TOML file."""

import datetime
import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from finefield.core.config import Design, Strict
from finefield.data.grid_file import GridFile
from finefield.data.input_files import FACTS
from finefield.data.tables import Hints
from finefield.downscaler import load_model
from finefield.errors import InputError, Option
from finefield.settings import Preparation

Box = tuple[float, float, float, float]  # west, south, east, north
Share = Annotated[float, Field(ge=0, le=1)]
Factor = Annotated[float, Field(ge=2, le=64)]
Ascending = pydantic.AfterValidator(lambda values: tuple(sorted(values)))
LARGEST_RECIPE = 16 << 20
FILES = ("truth", "terrain", "land", "coarse", "coarse_terrain", "coarse_land")


class Days(Strict, frozen=True):
    """A selection of days: those that meet every condition given."""

    first: datetime.date = datetime.date.min
    last: datetime.date = datetime.date.max
    days_of_month: tuple[int, int] = (1, 31)
    dates: tuple[datetime.date, ...] = ()

    def among(self, days: np.ndarray) -> np.ndarray:
        """Which of `days` are selected. They are text, such as 2020-02-30, to suit any calendar."""
        of_month = np.array([int(day[-2:]) for day in days])
        chosen = (days >= str(self.first)) & (days <= str(self.last))
        chosen &= (of_month >= self.days_of_month[0]) & (of_month <= self.days_of_month[1])
        return chosen & np.isin(days, list(map(str, self.dates))) if self.dates else chosen


class TrainingSource(Strict, frozen=True):
    """A series of fine fields, a table of stations, or both. Paths start from the data folder."""

    truth: GridFile | None = None
    stations: Path | None = None
    station_places: Path | None = None
    hints: Hints = Hints()  # from the keys such as `station-units`
    terrain: GridFile
    land: GridFile | None = None
    coarse: GridFile | None = None  # real coarse fields, in place of the truth's block means
    coarse_terrain: GridFile | None = None
    coarse_land: GridFile | None = None
    preparation: Preparation = Preparation()
    weight: PositiveFloat = 1.0  # how often it is drawn, whatever its number of days
    statistic: Literal["mean", "maximum", "minimum", "point", "sum"] | None = None
    climatology: Literal["other-days", "month-hour", "none"] | None = None
    training: Days = Days()  # less the validation days
    validation: Days | None = None
    validation_box: Box | None = None  # its stations validate, and are not trained on

    @pydantic.model_validator(mode="before")
    @classmethod
    def _gather_files(cls, keys: Any) -> Any:
        """Keys are spelt as the flags are: `truth = "a.tif"` and `truth-units = "degC"`."""
        if not isinstance(keys, dict):
            return keys
        keys = {key.replace("-", "_"): value for key, value in keys.items()}
        for role in FILES:
            if isinstance(paths := keys.get(role), str | list):
                given = [fact for fact in FACTS if f"{role}_{fact}" in keys]
                # Facts are text, though TOML may have read one as a date or a number.
                keys[role] = {fact: str(keys.pop(f"{role}_{fact}")) for fact in given}
                keys[role]["paths"] = [paths] if isinstance(paths, str) else paths
        facts = [fact for fact in Hints.__dataclass_fields__ if f"station_{fact}" in keys]
        if facts:
            keys["hints"] = {fact: keys.pop(f"station_{fact}") for fact in facts}
        if not (keys.get("truth") or keys.get("stations")):
            raise ValueError("a source needs a truth or stations")
        return keys

    @pydantic.field_validator(*FILES)
    @classmethod
    def _has_paths(cls, file: GridFile | None) -> GridFile | None:
        if file and not file.paths:
            raise ValueError("it names no file")
        return file

    def trains(self, network: str) -> bool:
        return bool(self.stations if network == "stations" else self.truth)

    @property
    def files(self) -> dict[str, GridFile]:
        return {role: file for role in FILES if (file := getattr(self, role))}


def as_key(option: Option) -> Option | str:
    """An option as the key that supplies it in a recipe's source, if there is one."""
    if option.input == "stations":
        key = f"station-{option.name}".replace("_", "-")
    elif (option.input or option.name) in TrainingSource.model_fields:
        key = f"{option.input}-{option.name}".strip("-").replace("_", "-")
    elif hasattr(Preparation, option.name) and not option.input:
        key = f"preparation.{option.name}"
    else:
        return option
    setting = f'{key} = "{option.value}"' if option.value else key
    return f"the recipe's key `{setting}`"


class Coarsening(Strict, frozen=True):
    """How fine fields are coarsened. Each `Share` is a fraction of all pairs."""

    factors: Annotated[tuple[Factor, Factor, Factor], Ascending] = (4, 16, 32)  # least, usual, most
    exact: Share = 0.35  # without a coarse error
    flat: Share = 0.04  # without terrain, as some users have no DEM
    with_climatology: Share = 0.4
    flips: bool = True
    gain: Annotated[float, Field(ge=1, le=100)] = 1  # amounts are scaled up or down by up to this


class Stage(Strict, frozen=True):
    network: Literal["background", "denoiser", "flow", "stations"]
    steps: PositiveInt
    learning_rate: PositiveFloat = 0.007
    optimiser: Literal["muon", "adamw"] = "muon"
    batch: PositiveInt = 8  # per process
    crop: int = Field(default=64, ge=64, multiple_of=32)
    jitter: NonNegativeFloat = 0.04  # keeps smooth plains from dominating the likelihood
    validations: PositiveInt = 6
    refit: bool = False  # train on the validation days and the held-out box too


class Recipe(Design, frozen=True):
    start: str | None = None  # a model to fine-tune
    sources: tuple[TrainingSource, ...] = Field(min_length=1)
    pairs: Coarsening = Coarsening()
    stages: tuple[Stage, ...] = Field(min_length=1)
    held_out_box: Box | None = None
    validation_cases: PositiveInt = 24
    seed: pydantic.NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _has_each_stages_network(self) -> Recipe:
        if not self.has_background and any(s.network == "background" for s in self.stages):
            raise ValueError(f"the {self.target} target has no background network to train")
        for stage in self.stages:
            if not any(source.trains(stage.network) for source in self.sources):
                raise ValueError(f"no source has the data for the stage {stage.network}")
            if stage.network == "stations" and not self.station_network:
                raise ValueError("the stage stations needs `station_network = {}`")
            if stage.network == "flow" and not self.flow_network:
                raise ValueError("the stage flow needs `flow_network = {}`")
        return self

    @property
    def needs_climatology(self) -> bool:
        return self.target == "anomaly" or any(c.startswith("climatology") for c in self.channels)

    def climatology_of(self, source: TrainingSource) -> str:
        return source.climatology or ("month-hour" if self.needs_climatology else "other-days")


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("finefield.training") / "recipes"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(name: str) -> dict[str, Any]:
    """The keys of a shipped recipe, by its name, or of any other, by its path."""
    shipped = shipped_recipes()
    path = shipped.get(name, Path(name))
    try:
        if path.stat().st_size > LARGEST_RECIPE:
            raise ValueError(f"it is over {LARGEST_RECIPE >> 20} MiB")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the recipe {path}: {error}. Give a TOML file, or {', '.join(shipped)}."
        ) from None


def _fine_tuning(keys: dict[str, Any]) -> dict[str, Any]:
    """The stages of `fine-tune` that the sources have data for, and the network that they need."""
    sources = keys["sources"] if isinstance(keys["sources"], list) else []
    given = {key for source in sources if isinstance(source, dict) for key in source}
    stages = [
        stage
        for stage in read_recipe("fine-tune")["stages"]
        if ("stations" if stage["network"] == "stations" else "truth") in given
        and (stage["network"] != "flow" or keys.get("flow_network"))
    ]
    if "stations" in given and not keys.get("station_network"):
        return {"stages": stages, "station_network": {}}
    return {"stages": stages}


def load_recipe(name: str, *, steps: int | None = None, **changes: Any) -> Recipe:
    """A validated recipe. `changes` replace its keys, and `steps` sets every stage's length.

    A recipe that starts from a model inherits its design; for another variable, only the
    architecture.
    """
    keys = read_recipe(name) | changes
    if "sources" not in keys:
        raise InputError(
            f"The recipe {name} names no data. Give ",
            Option("terrain"),
            " with ",
            Option("truth"),
            " or ",
            Option("stations"),
            ".",
        )
    if isinstance(start := keys.get("start"), str):
        config = load_model(start).model.config
        same = keys.get("variable", config.variable) == config.variable
        design = config.model_dump(include=set(Design.model_fields) if same else {"architecture"})
        keys = design | keys
        if name == "fine-tune" or "stages" not in keys:
            keys |= _fine_tuning(keys)
    try:
        recipe = Recipe.model_validate(keys)
        if steps is not None:
            stages = [stage.model_dump() | {"steps": steps} for stage in recipe.stages]
            recipe = Recipe.model_validate(keys | {"stages": stages})
    except pydantic.ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc']))}: {e['msg']}".removeprefix(": ")
            for e in error.errors()
            if e["type"] != "default_factory_not_called"
        )
        raise InputError(f"The recipe {name} is not valid. {'; '.join(faults)}.") from None
    return recipe
