"""The door between labelled arrays and the numerical core."""

import hashlib
import math
from collections.abc import Callable
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.checkpoint import Model, load_checkpoint
from finefield.data.results import to_dataset
from finefield.data.scene import Scene
from finefield.data.stations import Fate, checked_table, observe
from finefield.errors import InputError
from finefield.methods import solve
from finefield.problem import Problem
from finefield.runtime import best_device, reuse_freed_memory
from finefield.settings import Region, Settings

MOST_VALUES = 1_000_000_000  # members x times x cells, 4 GB


def asset(name: str) -> Path:
    return Path(str(resources.files("finefield.assets") / name))


def load_model(name: str | Path = "temperature") -> "Downscaler":
    """A shipped model by its name, or any other by the path of its checkpoint."""
    shipped = {path.stem: path for path in asset("").glob("*.safetensors")}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"There is no model {name}. Give a checkpoint, or {' or '.join(shipped)}.")
    return Downscaler(load_checkpoint(path))


class Downscaler:
    def __init__(self, model: Model) -> None:
        reuse_freed_memory()
        self.model = model.to(best_device()).eval().requires_grad_(False)
        self.stride = math.lcm(model.background.stride, model.denoiser.stride)

    @cached_property
    def fingerprint(self) -> str:
        """Ties results to the weights that made them."""
        digest = hashlib.sha256()
        for _, weights in sorted(self.model.state_dict().items()):
            digest.update(weights.cpu().contiguous().numpy())
        return digest.hexdigest()[:12]

    def downscale(
        self,
        coarse: xr.DataArray,
        terrain: xr.DataArray,
        region: Region | None = None,
        observations: pd.DataFrame | None = None,
        climatology: xr.DataArray | None = None,
        coarse_terrain: xr.DataArray | None = None,
        *,
        progress: Callable[[float], Any] = lambda _: None,
        **options: Any,
    ) -> xr.Dataset:
        """An ensemble on the terrain's grid: `ensemble`, `posterior_mean` and `spread`.

        Args:
            coarse: temperature on a latitude-longitude grid, with units, at one time or many.
            terrain: heights, with units. Its missing cells stay missing.
            region: (west, south, east, north) in degrees; the cells whose centres lie inside.
            observations: columns lon, lat, value (degC), and optionally time and elevation (m).
            climatology: the usual field for this season and hour, on the terrain's grid.
            coarse_terrain: the coarse model's own orography; by default the terrain's block means.
            progress: is called with the share of the work that is done.
            options: any of `Settings`: statistic, method, members, guidance, seed, obs_error
                and coarse_error.

        Raises:
            InputError: with the cause and the remedy.
        """
        if unknown := options.keys() - Settings.__dataclass_fields__.keys():
            known = ", ".join(Settings.__dataclass_fields__)
            raise InputError(f"There is no setting {min(unknown)!r}. The settings are {known}.")
        settings = Settings(region=region, **options)
        scene = Scene.of(
            coarse,
            terrain,
            region=settings.region,
            stride=self.stride,
            climatology=climatology,
            coarse_terrain=coarse_terrain,
        )
        if (
            size := settings.members * scene.steps * scene.terrain[scene.region].size
        ) > MOST_VALUES:
            raise InputError(
                f"The ensemble would hold {size:,} values, and the limit is {MOST_VALUES:,}. "
                "Take fewer times or members at once."
            )
        table = checked_table(observations, scene)
        estimates, fates = [], np.full(len(table), Fate.AT_ANOTHER_TIME, np.int8)
        for step in range(scene.steps):
            case = scene.case(self.model, settings, step)
            seen, fates_now = observe(table, scene, case, settings.obs_error)
            fates = np.minimum(fates, fates_now)

            def report(share: float, step: int = step) -> None:
                progress((step + share) / scene.steps)

            estimates.append(solve(Problem(case, seen), settings, report))
        progress(1.0)
        return to_dataset(estimates, fates, scene, terrain, settings, self.fingerprint)
