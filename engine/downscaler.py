"""The door between labelled arrays and the numerical core."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.checkpoint import Model, load_checkpoint
from finefield.data.inputs import Inputs
from finefield.data.results import to_dataset
from finefield.data.scene import Scene
from finefield.data.stations import checked_table, observe
from finefield.errors import InputError
from finefield.methods import solve
from finefield.problem import Problem
from finefield.runtime import best_device, reuse_freed_memory
from finefield.settings import Preparation, Region, Settings
from finefield.validation import leave_one_out, summarise

MOST_VALUES = 1_000_000_000  # members x times x cells, 4 GB


def asset(name: str) -> Path:
    return Path(str(resources.files("finefield.assets") / name))


def load_model(name: str | Path = "temperature") -> "Downscaler":
    """A shipped model by its name, or any other by the path of its checkpoint."""
    shipped = {path.stem: path for path in asset("").glob("*.safetensors")}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"There is no model {name}. Give a checkpoint, or {' or '.join(shipped)}.")
    return Downscaler(load_checkpoint(path), str(name))


class Downscaler:
    def __init__(self, model: Model, name: str = "") -> None:
        reuse_freed_memory()
        self.name = name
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
        archive: xr.DataArray | None = None,
        land: xr.DataArray | None = None,
        coarse_land: xr.DataArray | None = None,
        covariates: Sequence[xr.DataArray] = (),
        scores: bool = False,
        progress: Callable[[float], Any] = lambda _: None,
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
        return self.run(inputs, settings, observations, scores=scores, progress=progress)

    def run(
        self,
        inputs: Inputs,
        settings: Settings,
        observations: pd.DataFrame | None = None,
        *,
        scores: bool = False,
        progress: Callable[[float], Any] = lambda _: None,
    ) -> xr.Dataset:
        """`downscale`, for inputs that are already open."""
        scene = Scene.of(inputs, region=settings.region, stride=self.stride)
        if (size := settings.members * scene.steps * scene.inside.size) > MOST_VALUES:
            raise InputError(
                f"The ensemble would hold {size:,} values, and the limit is {MOST_VALUES:,}. "
                "Take fewer times or members at once."
            )
        table = checked_table(observations, scene, settings)
        fates, rows_of = table["fate"].to_numpy(copy=True), table.groupby("step").indices
        estimates, errors = [], []
        for step in range(scene.steps):
            case, rows = scene.case(self.model, settings, step), rows_of.get(step, [])
            seen, fates[rows] = observe(
                table.iloc[rows], scene, case, settings.obs_error, check=settings.check_stations
            )

            def report(share: float, step: int = step) -> None:
                progress((step + share) / scene.steps)

            problem = Problem(case, seen)
            estimates.append(solve(problem, settings, report))
            if scores:
                errors.append(leave_one_out(problem))
        progress(1.0)
        result = to_dataset(estimates, fates, scene, settings, self, table)
        if len(summary := summarise(errors)):
            result.attrs["leave_one_out"] = summary.to_json(orient="index", double_precision=4)
        return result
