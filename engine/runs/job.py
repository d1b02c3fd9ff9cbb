"""A model, its inputs and its settings, with the tiles that they are computed in."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from finefield.core.checkpoint import Model
from finefield.data.domain import Domain, shape_of
from finefield.data.inputs import Inputs
from finefield.data.scene import MOST_CELLS, Scene
from finefield.errors import InputError
from finefield.methods import METHODS, Method
from finefield.runs.tiling.layout import LARGEST_TILE, SMALLEST_TILE, TILE, Tile, lay_out
from finefield.settings import Settings, check_number

if TYPE_CHECKING:
    from finefield.downscaler import Downscaler


@dataclass(frozen=True, eq=False)
class Job:
    downscaler: "Downscaler"
    inputs: Inputs
    settings: Settings
    tile: int = TILE
    scores: bool = False

    def __post_init__(self) -> None:
        check_number("tile, in cells,", self.tile, SMALLEST_TILE, LARGEST_TILE, whole=True)

    @property
    def model(self) -> Model:
        return self.downscaler.model

    @property
    def method(self) -> Method:
        return METHODS[self.settings.method]

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.inputs, region=self.settings.region, stride=self.downscaler.stride)

    @cached_property
    def scene(self) -> Scene:
        """The domain in one piece."""
        whole = self.domain
        return Scene.cut(whole, whole.region, whole.maps, whole.surroundings)

    @cached_property
    def _layout(self) -> tuple[tuple[int, int], list[Tile]]:
        if not (self.method.watched and self.model.config.architecture.denoiser == "attention"):
            return lay_out(self.domain, self.tile)
        if self.domain.cells > MOST_CELLS:
            raise InputError(
                "This model's denoiser sees the whole map at once, so tiles would show seams. "
                f"Choose a region of at most {MOST_CELLS:,} cells, not {self.domain.cells:,}."
            )
        return lay_out(self.domain, LARGEST_TILE)

    @property
    def chunk(self) -> tuple[int, int]:
        return self._layout[0]

    @property
    def tiles(self) -> list[Tile]:
        return self._layout[1]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the members, the mean and the spread."""
        maps = self.domain.steps, *shape_of(self.domain.region)
        return [(self.settings.members if self.method.is_ensemble else 1, *maps), maps, maps]
