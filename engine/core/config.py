"""What a model is, apart from its weights."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, PositiveFloat, PositiveInt

from finefield.core.channels import CHANNELS, DEFAULT_CHANNELS
from finefield.core.space import TRANSFORMS, Space
from finefield.variables import VARIABLES

FORMAT_VERSION = 2
KNOWN_STATISTICS = ("mean", "maximum", "minimum")
SCALARS = ("coarse_error", "factor_y", "factor_x", "has_climatology", *KNOWN_STATISTICS)
BACKGROUND_CHANNELS = ("mask", "relief", "departure")  # the background network needs these
MOST_CELL_RATIO = 4  # as far as the growth of errors with the cell was measured
Range = tuple[float, float]  # the least and the most


def _key_of(table: dict[str, Any]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in table:
            raise ValueError(f"there is no {name!r}; choose from {', '.join(table)}")
        return name

    return AfterValidator(check)


class Strict(pydantic.BaseModel, frozen=True, extra="forbid"):
    """Immutable, and a misspelt key is an error."""


class Architecture(Strict, frozen=True):
    background_widths: tuple[PositiveInt, ...] = pydantic.Field(
        default=(24, 48, 64, 96), min_length=1
    )
    lengths: tuple[PositiveFloat, ...] = (1.5, 2, 3, 4, 6, 8, 12, 16, 28)  # at the start
    denoiser: Literal["light", "attention"] = "light"
    denoiser_widths: tuple[PositiveInt, ...] = pydantic.Field(
        default=(24, 32, 32, 48), min_length=1
    )
    blocks: PositiveInt = 2  # per level of the attention denoiser


class FlowArchitecture(Strict, frozen=True):
    widths: tuple[PositiveInt, ...] = pydantic.Field(default=(32, 48, 48, 64), min_length=1)


class StationTerm(Strict, frozen=True):
    """One term of the station network's covariance, as training starts."""

    km: PositiveFloat  # its correlation length
    rank: int = pydantic.Field(default=1, ge=1, le=64)  # how many maps it has
    wave_km: PositiveFloat | None = None  # the difference in height over which it turns by a radian


class StationArchitecture(Strict, frozen=True):
    width: int = pydantic.Field(default=32, ge=1, le=1024)
    terms: tuple[StationTerm, ...] = pydantic.Field(
        default=(
            StationTerm(km=800, rank=8),
            StationTerm(km=200, rank=2, wave_km=0.7),
            StationTerm(km=200, wave_km=0.26),
            StationTerm(km=55, rank=3),
            StationTerm(km=50, wave_km=0.35),
            StationTerm(km=4),
        ),
        min_length=1,
        max_length=64,
    )


class Design(Strict, frozen=True):
    """What a recipe chooses. The transform and the channels default to the variable's."""

    variable: Annotated[str, _key_of(VARIABLES)] = "temperature"
    transform: Annotated[str, _key_of(TRANSFORMS)] = pydantic.Field(
        default_factory=lambda chosen: VARIABLES[chosen["variable"]].transform
    )
    channels: tuple[Annotated[str, _key_of(CHANNELS)], ...] = pydantic.Field(
        default_factory=lambda chosen: DEFAULT_CHANNELS[VARIABLES[chosen["variable"]].accumulates],
        min_length=1,
    )
    # The diffusion generates the field less the background's mean, the bilinear interpolation
    # or the climatology.
    target: Literal["regression", "interpolation", "anomaly"] = "regression"
    architecture: Architecture = Architecture()
    station_network: StationArchitecture | None = None  # if it was trained on stations
    flow_network: FlowArchitecture | None = None  # if it has a denoiser of correlated noise
    guidance: tuple[tuple[PositiveFloat, PositiveFloat], ...] = ()  # (density in %, λ for sda)

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.has_background and not set(BACKGROUND_CHANNELS) <= set(self.channels):
            raise ValueError(f"the regression target needs the channels {BACKGROUND_CHANNELS}")
        if self.transform != "none" and not VARIABLES[self.variable].accumulates:
            raise ValueError(f"{self.variable} can be negative, so its transform must be 'none'")
        if self.station_network and not (self.has_background and self.space.is_linear):
            raise ValueError("stations need temperature and the regression target")
        if self.flow_network and not self.has_background:
            raise ValueError("the flow network needs the regression target")
        return self

    @property
    def has_background(self) -> bool:
        return self.target == "regression"

    @property
    def default_method(self) -> str:
        """The variable's, if the model has the networks for it."""
        if not self.has_background:
            return "sda"
        return VARIABLES[self.variable].method if self.flow_network else "kalman-sda"

    @property
    def fewest_weights(self) -> int:
        """A lower bound: each block has a convolution from its width to its width."""
        shape = self.architecture
        blocks = shape.blocks if shape.denoiser == "attention" else 1
        background = shape.background_widths if self.has_background else ()
        flow = self.flow_network.widths if self.flow_network else ()
        return sum(w**2 for w in background + flow) + blocks * sum(
            w**2 for w in shape.denoiser_widths
        )

    @property
    def space(self) -> Space:
        is_amount = VARIABLES[self.variable].accumulates
        return Space(self.transform, is_amount, has_depth=is_amount and self.has_background)

    def statistics_from(self, trained: Collection[str | None]) -> tuple[str, ...] | None:
        """What a model serves, given each training source's statistic or None where it is unknown.

        Means, maxima and minima together also serve instants. Amounts have no such kinds.
        """
        known = {statistic for statistic in trained if statistic is not None}
        if not known or None in trained or VARIABLES[self.variable].accumulates:
            return None
        if known >= set(KNOWN_STATISTICS):
            known.add("point")
        return tuple(sorted(known))


class ModelConfig(Design, frozen=True):
    """A design, and what training recorded about its data."""

    format_version: int = FORMAT_VERSION
    deviation: float = 1.0  # of the target, where there is no background network
    coarse_error: float = 0.8  # assumed where neither the user nor the stations say
    cell_km: Range | None = None  # of the training data: the geometric mean of a cell's sides
    step_hours: Range | None = None
    factors: Range | None = None
    station_cell_km: Range | None = None  # the same two for the station network
    station_step_hours: Range | None = None
    statistics: tuple[str, ...] | None = None  # those that it may be applied to; None if unknown
    training_data: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}

    def roughness(self, cell_km: float) -> float:
        """The factor that scales errors to cells of this size, which the network cannot see."""
        if not (self.cell_km and self.has_background):
            return 1.0
        ratio = cell_km / min(max(cell_km, self.cell_km[0]), self.cell_km[1])
        exponent = VARIABLES[self.variable].cell_exponent
        return min(max(ratio, 1 / MOST_CELL_RATIO), MOST_CELL_RATIO) ** exponent
