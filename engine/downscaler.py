"""Loading a model, and downscaling with it from Python."""

import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.core.checkpoint import load_checkpoint
from finefield.data.extreme_inputs import arguments_for
from finefield.data.grid_file import GridFile
from finefield.data.input_files import DOWNSCALING_ROLES, OWN, ROLES, matched
from finefield.data.inputs import Inputs
from finefield.data.members import members_of
from finefield.data.reading import expand, from_dataset, open_grid
from finefield.data.record_file import open_record
from finefield.data.tables import read_points, read_stations
from finefield.errors import InputError
from finefield.progress import Progress, no_progress, part_of
from finefield.runs import pooling
from finefield.runs.extremes import both_in_memory
from finefield.runs.job import Job, LoadedModel
from finefield.runs.learning import learn
from finefield.runs.memory import in_memory
from finefield.runs.tiling.layout import TILE
from finefield.settings import Preparation, Region, Settings
from finefield.variables import Variable
from finefield.zones.reading import Zones, read_zones

Field = xr.DataArray | xr.Dataset | str | Path | list[str | Path]


def asset(name: str) -> Path:
    return Path(str(resources.files("finefield.assets") / name))


def model_path(name: str | Path) -> Path:
    shipped = {path.stem: path for path in asset("").glob("*.safetensors")}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"There is no model {name}. Give a checkpoint, or {' or '.join(shipped)}.")
    return path


def load_model(name: str | Path = "temperature", device: str = "auto") -> Downscaler:
    """A shipped model by its name, or any other by the path of its checkpoint.

    `device` is "cpu", "cuda" or "cuda:N". With "auto" it is a GPU, if there is one that works.
    """
    return Downscaler(load_checkpoint(model_path(name)), str(name), device)


def as_field(given: Field, role: str, variable: Variable) -> xr.DataArray:
    quantity = variable.name if ROLES[role].quantity == OWN else ROLES[role].quantity
    if isinstance(given, xr.Dataset):
        return from_dataset(given, quantity, role)
    if isinstance(given, str | Path | list):
        return open_grid(GridFile(tuple(expand(given))), quantity, role)
    return given


class Downscaler(LoadedModel):
    """A model that is ready to downscale, as `load_model` returns it."""

    def __repr__(self) -> str:
        return f"<Downscaler {self.name!r}: {self.model.variable.name}, weights {self.fingerprint}>"

    def downscale(
        self,
        coarse: Field | None,
        terrain: Field,
        region: Region | None = None,
        observations: pd.DataFrame | str | Path | None = None,
        climatology: Field | None = None,
        coarse_terrain: Field | None = None,
        *,
        method: str = Settings.method,
        members: int = Settings.members,
        seed: int = Settings.seed,
        obs_error: float | None = None,
        represents: str = Settings.represents,
        points: pd.DataFrame | str | Path | None = None,
        archive: Field | None = None,
        land: Field | None = None,
        coarse_land: Field | None = None,
        covariates: Sequence[Field] = (),
        record: xr.Dataset | str | Path | None = None,
        only: str | None = None,
        scores: bool = False,
        tile: int = TILE,
        progress: Progress = no_progress,
        **options: Any,
    ) -> xr.Dataset:
        """An ensemble on the terrain's grid: `ensemble`, `posterior_mean` and `spread`.

        Every field is a DataArray, a Dataset, a path or a list of paths, and may be on a grid of
        its own: regular, projected, rotated or curvilinear.

        Args:
            coarse: the model's variable, with units, at one time or many. With None,
                temperature is mapped from the stations alone, at each of their times.
            terrain: heights, with units. Its missing cells stay missing.
            region: (west, south, east, north) in degrees; the cells whose centres lie inside.
            observations: a file of stations, or a table with the columns lon, lat and value
                (degC or mm), and optionally time, elevation (m), error and name.
            climatology: the usual fine field: one map, twelve months, or one per coarse time.
            coarse_terrain: the coarse model's own orography; by default the terrain's block means.
            method: how the fine field is made; see `finefield.methods.METHODS`.
            members: how many equally likely fields to draw.
            seed: the same seed gives the same members.
            obs_error: a station's own error, as a deviation in K or mm; by default estimated.
            represents: "air", which thermometers read, or "analysis", which is smoother.
            points: a file or a table of places: lon, lat, and optionally elevation (m) and name.
                The result gains `point_mean`, `point_spread` and `point_ensemble`, which are what
                a thermometer there would read.
            archive: fine fields of other dates, to build the climatology from.
            land: 1 on land and 0 at sea, which is left out.
            coarse_land: the coarse model's own share of land.
            covariates: further rasters, whose effect is fitted to the stations.
            record: past errors at stations, from `learn`, whose lasting part corrects this run.
            only: keeps less, which is quicker: "mean" for the maps of the mean and the spread,
                or "points" for no maps at all.
            scores: whether to add leave-one-out scores at the stations, as an attribute.
            tile: the most cells along a side of the tiles that a large domain is computed in.
            progress: is called with the share of the work that is done.
            options: any other field of `Settings` or `Preparation`.

        Raises:
            InputError: with the cause and the remedy.
        """
        job, table = self._job(
            coarse=coarse,
            terrain=terrain,
            region=region,
            observations=observations,
            climatology=climatology,
            coarse_terrain=coarse_terrain,
            method=method,
            members=members,
            seed=seed,
            obs_error=obs_error,
            represents=represents,
            points=points,
            archive=archive,
            land=land,
            coarse_land=coarse_land,
            covariates=covariates,
            record=record,
            only=only,
            scores=scores,
            tile=tile,
            **options,
        )
        return in_memory(job, table, progress)

    def learn(
        self,
        coarse: Field | None,
        terrain: Field,
        *,
        observations: pd.DataFrame | str | Path,
        progress: Progress = no_progress,
        **options: Any,
    ) -> xr.Dataset:
        """The errors at the stations over a period, for `downscale` to take as its `record`.

        Save it with `to_netcdf`. The arguments are those of `downscale`, and the run that uses the
        record must have the same statistic, cells and kinds of input.
        """
        job, table = self._job(coarse=coarse, terrain=terrain, observations=observations, **options)
        return learn(job, job.table(table), progress)

    def downscale_extremes(
        self,
        coarse: Field | None,
        terrain: Field,
        *,
        minimum: Mapping[str, Any] | None = None,
        maximum: Mapping[str, Any] | None = None,
        progress: Progress = no_progress,
        **options: Any,
    ) -> xr.Dataset:
        """Each day's minimum and maximum together, with the members as `tasmin` and `tasmax`.

        Args:
            coarse: hours, or days of both extremes, such as a file with tasmin and tasmax.
            terrain: as for `downscale`, and so are the `options`. The `observations` are hourly,
                or have a column for each extreme, such as tmin and tmax.
            minimum: arguments of `downscale` for the minima alone, such as {"day_start": -15}.
            maximum: the same for the maxima.
            progress: is called with the share of the work that is done.
        """
        jobs, tables = {}, {}
        for statistic, own in {"minimum": minimum or {}, "maximum": maximum or {}}.items():
            given = {"coarse": coarse, "terrain": terrain} | options | dict(own)
            job, tables[statistic] = self._job(**arguments_for(given, statistic, own.keys()))
            jobs[statistic] = job
        return both_in_memory(
            jobs, lambda name, report: in_memory(jobs[name], tables[name], report), progress
        )

    def downscale_ensemble(
        self,
        coarse: Mapping[str, Field] | Field,
        terrain: Field,
        coarse_members: str | None = None,
        *,
        progress: Progress = no_progress,
        **options: Any,
    ) -> xr.Dataset:
        """Each member of a coarse ensemble downscaled, and pooled: their spread adds to ours.

        The coordinate `coarse_member` says where each member came from, and `coarse_spread` is
        the coarse members' part of `spread`.

        Args:
            coarse: each member's field by its name, or one field that holds them all.
            coarse_members: the dimension of that one field along which the members lie.
            options: as for `downscale`. `members` are drawn for each coarse member.
        """
        jobs = {}
        for number, (label, field) in enumerate(members_of(coarse, coarse_members).items()):
            if isinstance(field, GridFile):
                field = open_grid(field, self.model.variable.name, "coarse")
            job, table = self._job(coarse=field, terrain=terrain, **options)
            jobs[label] = pooling.member_job(job, number)
        pooling.check_poolable(jobs, in_memory=True)
        results = [
            in_memory(job, table, part_of(progress, number / len(jobs), 1 / len(jobs)))
            for number, job in enumerate(jobs.values())
        ]
        return pooling.pooled(list(jobs), results)

    def downscale_zones(
        self,
        coarse: Field | None,
        terrain: Field,
        zones: Zones | str | Path,
        *,
        progress: Progress = no_progress,
        **options: Any,
    ) -> pd.DataFrame:
        """The `zone_table` of what `downscale` would give, without ever holding its maps."""
        from finefield.zones.run import zones_only  # Zarr and Dask are slow to import

        zones = zones if isinstance(zones, Zones) else read_zones(zones)
        job, table = self._job(coarse=coarse, terrain=terrain, **options)
        with tempfile.TemporaryDirectory(prefix="finefield-") as folder:
            return zones_only(job, zones, table, Path(folder), progress)[0]

    def _job(
        self,
        *,
        observations: pd.DataFrame | str | Path | None = None,
        points: pd.DataFrame | str | Path | None = None,
        covariates: Any = (),
        record: xr.Dataset | str | Path | None = None,
        only: str | None = None,
        scores: bool = False,
        tile: int = TILE,
        **options: Any,
    ) -> tuple[Job, pd.DataFrame | None]:
        """From the arguments of `downscale`, with its stations."""
        variable = self.model.variable
        given = {role: options.pop(role) for role in DOWNSCALING_ROLES if role in options}
        known = [*Settings.__dataclass_fields__, *Preparation.__dataclass_fields__]
        if unknown := options.keys() - known:
            raise InputError(
                f"There is no setting {min(unknown)!r}. The settings are {', '.join(known)}."
            )
        steps = {n: options.pop(n) for n in Preparation.__dataclass_fields__ if n in options}
        settings = Settings(**options)
        grids: dict[str, Any] = {
            role: as_field(field, role, variable)
            for role, field in given.items()
            if field is not None
        }
        rasters = covariates if isinstance(covariates, list | tuple) else [covariates]
        grids["covariates"] = [as_field(raster, "covariates", variable) for raster in rasters]
        if isinstance(observations, str | Path):
            observations = read_stations(Path(observations), variable=variable)
        if isinstance(points, str | Path):
            points = read_points(Path(points))
        inputs = matched(grids, variable, Preparation(**steps), observations, settings)
        past = None if record is None else open_record(record)
        return Job(self, inputs, settings, tile, scores, points, past, only), observations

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
