"""A model, its inputs and its settings: the one way to a `Problem`, and so to a result."""

import hashlib
import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from finefield.core.case import Case
from finefield.core.checkpoint import Model
from finefield.core.covariance import Term
from finefield.core.observations import Window
from finefield.core.problem import Problem
from finefield.core.runtime import device_named, reuse_freed_memory
from finefield.core.stations import Sites, Stations
from finefield.data import times
from finefield.data.domain import Domain, shape_of
from finefield.data.inputs import Inputs
from finefield.data.points import checked_points
from finefield.data.readings import Readings, places_of
from finefield.data.record_file import describe_record
from finefield.data.scene import MOST_CELLS, Scene
from finefield.data.stations import checked_table
from finefield.errors import InputError, Option
from finefield.methods import Estimate, Method, method_named, solve, validation, with_method
from finefield.methods.base import PosedProblem
from finefield.methods.kalman import without_members
from finefield.progress import Progress
from finefield.runs import identity
from finefield.runs.correction import Correction
from finefield.runs.tiling.layout import LARGEST_TILE, SMALLEST_TILE, TILE, Tile, lay_out
from finefield.settings import Settings, check_number

TOLERATED = 1.25  # how far outside a trained range, as a ratio, passes without a note
MOST_POINT_VALUES = 500_000_000  # they are held in memory, even for a Zarr store
ONLY = ("mean", "points")  # the maps of the mean and the spread; or no maps at all
MOMENT = "The coarse values are taken as those of a moment"
SEE_STATISTIC = "See the settings daily and statistic."


class LoadedModel:
    """A checkpoint on a device, ready to sample from."""

    def __init__(self, model: Model, name: str = "", device: str = "auto") -> None:
        reuse_freed_memory()
        self.name, self.device_name = name, device
        self.model = model.to(device_named(device)).eval().requires_grad_(False)
        self.stride = math.lcm(model.background.stride, model.denoiser.stride)

    @cached_property
    def fingerprint(self) -> str:
        """Ties results to the weights that made them."""
        digest = hashlib.sha256()
        for _, weights in sorted(self.model.state_dict().items()):
            digest.update(weights.cpu().contiguous().numpy())
        return digest.hexdigest()[:12]

    @property
    def identity(self) -> dict[str, str]:
        config = identity.digest(self.model.config.model_dump_json(exclude={"format_version"}))
        return {"model": self.fingerprint, "model config": config, "release": identity.of_code()}


@dataclass(frozen=True, eq=False)
class Job:
    loaded: LoadedModel
    inputs: Inputs
    settings: Settings
    tile: int = TILE  # the most cells along a tile's side
    scores: bool = False  # whether to add leave-one-out scores
    points: pd.DataFrame | None = None  # lon, lat, and perhaps elevation and name
    record: xr.Dataset | None = None  # of past errors at stations, from `runs.learning`
    only: str | None = None  # one of ONLY, if the result is to hold less

    def __post_init__(self) -> None:
        check_number("tile, in cells,", self.tile, SMALLEST_TILE, LARGEST_TILE, whole=True)
        object.__setattr__(self, "settings", with_method(self.settings, self.model.config))
        method_named(self.settings.method)
        if self.only not in (None, *ONLY):
            raise InputError(Option("only"), f" must be {' or '.join(ONLY)}, not {self.only!r}.")
        if self.only == "points" and self.points is None:
            raise InputError("A result of points alone needs places. Give ", Option("points"), ".")
        if self.inputs.variable != self.model.variable:
            raise InputError(
                f"The model is not one of {self.inputs.variable.name}. Choose another."
            )
        if not self.inputs.has_coarse:
            self._check_stations_suffice()
        trained = self.model.config.statistics
        if trained and (statistic := self.domain.statistic(self.settings)) not in trained:
            raise InputError(
                f"The model was trained on the statistic {' and '.join(trained)}, and this "
                f"run's is {statistic}. Choose another ",
                Option("model"),
                ", or correct the run's with ",
                Option("statistic"),
                ".",
            )

    def _check_stations_suffice(self) -> None:
        lack = None
        if self.model.stations is None:
            lack = "This model was not trained on stations, so it"
        elif not self.method.alone:
            lack = f"The method {self.settings.method}"
        elif self.settings.coarse_error is not None:
            lack = "A coarse error"
        if lack:
            raise InputError(f"{lack} needs a coarse field. Give ", Option("coarse"), ".")

    @property
    def model(self) -> Model:
        return self.loaded.model

    @property
    def method(self) -> Method:
        return method_named(self.settings.method)

    @property
    def is_gaussian(self) -> bool:
        """Whether the mean and the spread are closed forms, which need no members."""
        return self.method.mean_only is not None and self.model.config.space.is_linear

    @property
    def skips_members(self) -> bool:
        """Other methods need members for their mean and spread, even if none are kept."""
        return self.only is not None and self.is_gaussian

    @property
    def members_kept(self) -> int:
        """In the result: on the maps, or else at the points, whose interval may need them."""
        if self.skips_members or (self.only and self.points is None):
            return 0
        return self.settings.members if self.method.is_ensemble else 1

    @property
    def options(self) -> dict[str, Any]:
        """Every field of its `Settings` and its `Preparation`."""
        return asdict(self.settings) | asdict(self.inputs.preparation)

    @property
    def identity(self) -> dict[str, str]:
        """All that its result depends on, apart from the inputs' values and the stations."""
        options = self.options | {"tile": self.tile, "scores": self.scores}
        if self.only:
            options["only"] = self.only
        if self.checked_points is not None:
            options["points"] = identity.of_table(self.checked_points)
        if self.record is not None and not self.settings.learn:  # or else the stations decide it
            options["record"] = identity.of_record(self.record)
        return self.loaded.identity | {name: str(value) for name, value in options.items()}

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.inputs, region=self.settings.region, stride=self.loaded.stride)

    @cached_property
    def scene(self) -> Scene:
        """The domain in one piece."""
        whole = self.domain
        return Scene.cut(whole, whole.region, whole.maps, whole.surroundings, self.model.device)

    def scene_of(self, tile: Tile) -> Scene:
        if len(self.tiles) == 1:
            return self.scene
        exact = self.settings.coarse_error == 0
        return tile.scene(self.domain, self.loaded.stride, self.model.device, exact=exact)

    @cached_property
    def tiles(self) -> list[Tile]:
        if not (self.method.watched and self.model.config.architecture.denoiser == "attention"):
            return lay_out(self.domain, self.tile)
        if self.domain.cells > MOST_CELLS:
            raise InputError(
                "This model's denoiser sees the whole map at once, so tiles would show seams. "
                f"Choose a region of at most {MOST_CELLS:,} cells, not {self.domain.cells:,}."
            )
        return lay_out(self.domain, LARGEST_TILE)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the result's maps: ([member], time, y, x)."""
        maps = self.domain.steps, *shape_of(self.domain.region)
        shapes: dict[str, tuple[int, ...]] = {"posterior_mean": maps, "spread": maps}
        if self.only:
            return shapes if self.only == "mean" else {}
        shapes = {"ensemble": (self.members_kept, *maps), **shapes}
        return shapes if self.inputs.variable.accumulates else shapes | {"lapse_rate": maps}

    def with_(self, **settings: Any) -> Job:
        """Under other settings. It shares the terrain that was read, unless the region changes."""
        job = replace(self, settings=replace(self.settings, **settings))
        if job.settings.region == self.settings.region:
            vars(job).update(domain=self.domain, scene=self.scene)
        return job

    def table(self, observations: pd.DataFrame | None) -> pd.DataFrame:
        """The stations, with each row's cell, time step and fate so far."""
        table = checked_table(observations, self.domain, self.settings)
        if observations is not None and "read_as" in observations.attrs:
            table.attrs["read_as"] = observations.attrs["read_as"]
        return table

    @cached_property
    def correction(self) -> Correction | None:
        if self.record is None:
            return None
        model = self.model.config, self.loaded.fingerprint
        return Correction.of(self.record, self.domain, self.settings, *model)

    @cached_property
    def _first_case(self) -> Case:
        return self.scene.case(self.model, self.settings, 0)

    def case(self, step: int = 0, tile: Tile | None = None) -> Case:
        """One date of a tile, or of the domain in one piece."""
        scene = self.scene if tile is None else self.scene_of(tile)
        case = scene.case(self.model, self.settings, step)
        if not self.inputs.has_coarse and self.domain.steps > 1 and len(self.tiles) == 1:
            case = case.reusing(self._first_case)
        return self.correction.applied(case) if self.correction else case

    def leave_one_out(self, stations: Stations, step: int) -> dict[Any, dict[Any, Any]]:
        """Each method's scores, if they are wanted. They do without the record, which holds each
        station's own past."""
        if not self.scores:
            return {}
        plain = self.correction.undone(stations, step) if self.correction else stations
        return validation.scores(plain).to_dict("index")

    def stations(self, readings: Readings, sites: Sites, terms: tuple[Term, ...]) -> Stations:
        """Where a date's readings meet the prior at their sites, on every route."""
        values, errors = (
            n.to(sites.mean)[sites.number] for n in (readings.values, readings.errors)
        )
        check = self.settings.check_stations
        stations = Stations(self.model.config, terms, sites, values, errors, check)
        if self.inputs.has_coarse:
            return stations
        if not stations:
            raise InputError(
                "No station lies on the terrain. Add some, or give ", Option("coarse"), "."
            )
        return stations.levelled()

    @cached_property
    def checked_points(self) -> pd.DataFrame | None:
        if self.points is None:
            return None
        table = checked_points(self.points, self.domain)
        if (size := len(table) * self.domain.steps * max(1, self.members_kept)) > MOST_POINT_VALUES:
            raise InputError(
                f"Points times dates times members make {size:,} values, and the limit is "
                f"{MOST_POINT_VALUES:,}. Choose fewer points, or a shorter period with ",
                Option("dates"),
                ".",
            )
        return table

    def points_in(self, case: Case, window: Window) -> Sites | None:
        """Those of its points that lie in a window of the region."""
        if (table := self.checked_points) is None:
            return None
        cells, elevations = places_of(table, self.domain)
        cells[~table["inside"].to_numpy()] = -1
        if not (sites := case.sites(cells, elevations, window)):
            return None
        if self.settings.obs_error is None:
            return sites
        return replace(sites, noise=torch.full_like(sites.noise, self.settings.obs_error))

    def problem(self, case: Case, rows: pd.DataFrame, core: Window | None = None) -> PosedProblem:
        """A case with the date's `rows` of `table`, and with the points in its region or `core`."""
        readings = Readings.of(rows, self.domain, case.step, self.settings.obs_error)
        sites = case.sites(readings.cells, readings.elevations, case.window)
        stations = self.stations(readings, sites, case.terms)
        fates, weights = readings.report(sites.number, stations.fit.weights)

        def pose_again(changes: dict[str, Any]) -> PosedProblem:
            job = self.with_(**changes)
            return job.problem(job.case(case.step), rows)

        case = case.raised(stations.level)
        return PosedProblem(
            case,
            stations,
            self.points_in(case, core or self.domain.region),
            fates=fates,
            weights=weights,
            settings=self.settings,
            pose_again=pose_again,
        )

    def solve(self, problem: Problem, progress: Progress) -> Estimate:
        if not self.skips_members:
            return solve(problem, self.settings, progress)
        settings = self.settings if self.method.guided else replace(self.settings, guidance=0.0)
        return without_members(problem, settings, maps=bool(self.shapes))

    @property
    def notes(self) -> list[str]:
        """A sentence for each way in which the job is unlike the model's training."""
        domain, config, hours = self.domain, self.model.config, []
        if "period" in domain.coarse.coords:
            hours = [float(np.median(domain.coarse["period"].values)) / times.HOUR]
        side = math.sqrt(math.prod(domain.fine.cell_km(domain.region)))
        cell_km, step_hours = config.cell_km, config.step_hours
        if self.model.stations and (
            self.settings.represents == "air" or not self.inputs.has_coarse
        ):
            cell_km, step_hours = config.station_cell_km, config.station_step_hours
        checks = [
            ("The cells are {} km wide", [side], cell_km),
            ("The time step is {} h", hours, step_hours),
        ]
        if self.inputs.has_coarse:
            checks.insert(
                0, ("The coarse cells are {} fine cells", [*domain.factor], config.factors)
            )
        notes = []
        for sentence, values, trained in checks:
            if trained and not all(
                trained[0] / TOLERATED <= v <= trained[1] * TOLERATED for v in values
            ):
                found = sentence.format(" x ".join(f"{v:.{4 if v > 999 else 3}g}" for v in values))
                span = " to ".join(f"{end:.3g}" for end in dict.fromkeys(trained))
                notes.append(f"{found}; the model was trained on {span}.")
        is_stated = self.settings.statistic or times.is_instant(domain.coarse)
        if self.inputs.has_coarse and domain.statistic(self.settings) == "point":
            if step_hours and step_hours[0] >= 24:
                notes.append(f"{MOMENT}; the model was trained on whole days. {SEE_STATISTIC}")
            elif not is_stated:
                notes.append(f"{MOMENT}, as the field does not say. {SEE_STATISTIC}")
        if self.record is not None and not self.method.is_ensemble:
            notes.append(f"The method {self.settings.method} does not use the record.")
        elif self.record is not None:
            notes.append(f"Corrected by a record of {describe_record(self.record)}.")
            if self.scores:
                notes[-1] += " Leave-one-out scores do without it."
        return notes
