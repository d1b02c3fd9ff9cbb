"""The door between labelled arrays and the numerical core."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.core.checkpoint import load_checkpoint
from finefield.data.inputs import Inputs
from finefield.errors import InputError
from finefield.progress import Progress, no_progress
from finefield.runs.job import Job, LoadedModel
from finefield.runs.memory import in_memory
from finefield.runs.tiling.layout import TILE
from finefield.settings import Preparation, Region, Settings


def asset(name: str) -> Path:
    return Path(str(resources.files("finefield.assets") / name))


def model_path(name: str | Path) -> Path:
    shipped = {path.stem: path for path in asset("").glob("*.safetensors")}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"There is no model {name}. Give a checkpoint, or {' or '.join(shipped)}.")
    return path


def load_model(name: str | Path = "temperature") -> "Downscaler":
    """A shipped model by its name, or any other by the path of its checkpoint."""
    return Downscaler(load_checkpoint(model_path(name)), str(name))


class Downscaler(LoadedModel):
    """A model, from `load_model`."""

    def downscale(
        self,
        coarse: xr.DataArray,
        terrain: xr.DataArray,
        region: Region | None = None,
        observations: pd.DataFrame | None = None,
        climatology: xr.DataArray | None = None,
        coarse_terrain: xr.DataArray | None = None,
        *,
        archive: xr.DataArray | None = None,
        land: xr.DataArray | None = None,
        coarse_land: xr.DataArray | None = None,
        covariates: Sequence[xr.DataArray] = (),
        scores: bool = False,
        tile: int = TILE,
        progress: Progress = no_progress,
        **options: Any,
    ) -> xr.Dataset:
        """An ensemble on the terrain's grid: `ensemble`, `posterior_mean` and `spread`.

        Every field may be on a grid of its own: regular, projected, rotated or curvilinear.

        Args:
            coarse: the model's variable, with units, at one time or many.
            terrain: heights, with units. Its missing cells stay missing.
            region: (west, south, east, north) in degrees; the cells whose centres lie inside.
            observations: columns lon, lat and value (degC or mm), and optionally time,
                elevation (m), error and name.
            climatology: the usual fine field: one map, twelve months, or one per coarse time.
            coarse_terrain: the coarse model's own orography; by default the terrain's block means.
            archive: fine fields of other dates, to build the climatology from.
            land: 1 on land and 0 at sea, which is left out.
            coarse_land: the coarse model's own share of land.
            covariates: further rasters, whose effect is fitted to the stations.
            scores: whether to add leave-one-out scores at the stations, as an attribute.
            tile: the most cells along a side of the tiles that a large domain is computed in.
            progress: is called with the share of the work that is done.
            options: any field of `Settings` or `Preparation`.

        Raises:
            InputError: with the cause and the remedy.
        """
        known = [*Settings.__dataclass_fields__, *Preparation.__dataclass_fields__]
        if unknown := options.keys() - known:
            raise InputError(
                f"There is no setting {min(unknown)!r}. The settings are {', '.join(known)}."
            )
        steps = {n: options.pop(n) for n in Preparation.__dataclass_fields__ if n in options}
        settings = Settings(region=region, **options)
        inputs = Inputs.of(
            coarse,
            terrain,
            variable=self.model.variable,
            preparation=Preparation(**steps),
            climatology=climatology,
            archive=archive,
            coarse_terrain=coarse_terrain,
            coarse_land=coarse_land,
            land=land,
            covariates=covariates,
        )
        return self.run(inputs, settings, observations, scores=scores, tile=tile, progress=progress)

    def run(
        self,
        inputs: Inputs,
        settings: Settings,
        observations: pd.DataFrame | None = None,
        *,
        scores: bool = False,
        tile: int = TILE,
        progress: Progress = no_progress,
    ) -> xr.Dataset:
        """`downscale`, for inputs that are already open."""
        return in_memory(Job(self, inputs, settings, tile, scores), observations, progress)
