"""The passes over one date's tiles, and the two steps between them that see every station.

    survey (tiles) -> fit -> draw (tiles) -> weigh -> finish (tiles)

Each leaves its work in the scratch folder for the next, and does nothing if it is already there.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from finefield.core.case import Case, relative
from finefield.core.networks.background import Prediction
from finefield.core.noise import Noise
from finefield.core.observations import inside
from finefield.core.problem import Problem
from finefield.core.stations import Fit, Sites, Stations
from finefield.data.readings import Readings
from finefield.data.scene import EmptyError
from finefield.methods import Estimate
from finefield.methods.base import in_batches
from finefield.methods.kalman import ensemble, posterior_of
from finefield.progress import Progress
from finefield.runs.job import Job
from finefield.runs.tiling import resident
from finefield.runs.tiling.layout import Tile
from finefield.runs.tiling.scratch import Scratch


@dataclass(frozen=True)
class Passes:
    job: Job
    step: int
    scratch: Scratch

    def _load(self, name: str) -> Any:
        return self.scratch.load(name, self.job.model.device)

    def _key(self, tile: Tile) -> tuple[Scratch, int]:
        return self.scratch, tile.number

    def _keep(self, tile: Tile, case: Case, members: Tensor | None = None) -> None:
        """What a later pass would otherwise compute again."""
        if case.device.type == "cuda":
            resident.keep(self.job, self._key(tile), resident.Resident(case, members))
        elif members is None:
            self.scratch[f"prediction-{tile.number}"] = tuple(case.prediction)
        else:
            self.scratch[f"members-{tile.number}"] = members

    def _members(self, tile: Tile) -> Tensor | None:
        if kept := resident.find(self.job, self._key(tile)):
            return kept.members
        return self._load(name) if (name := f"members-{tile.number}") in self.scratch else None

    def case(self, tile: Tile) -> Case | None:
        """None if the tile is all sea, or off the coarse grid."""
        if kept := resident.find(self.job, self._key(tile)):
            return kept.case
        try:
            case = self.job.case(self.step, tile)
        except EmptyError:
            return None
        if (name := f"prediction-{tile.number}") in self.scratch:
            return replace(case, predicted=Prediction(*self._load(name)))
        return case

    def survey(self, tile: Tile, cells: Tensor, elevations: Tensor) -> None:
        """Counts the tile's cells, and finds the prior at the readings that it owns."""
        if (name := f"survey-{tile.number}") in self.scratch:
            return
        count, found = 0, None
        if case := self.case(tile):
            count = int(case.conditioning.guess[relative(tile.core, case.window)].isfinite().sum())
            if tile.owns(cells).any():
                found = vars(case.sites(cells, elevations, tile.owned)), case.terms
                self._keep(tile, case)
        self.scratch[name] = count, found

    def fit(self, readings: Readings) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """Fits the covariance. Gives the rows' fates and weights, and the scores."""
        job = self.job
        counts, surveys = zip(*(self._load(f"survey-{t.number}") for t in job.tiles), strict=True)
        if not (surveys := tuple(found for found in surveys if found and len(found[0]["mean"]))):
            return *readings.report(torch.zeros(0, dtype=torch.long), torch.zeros(0)), {}
        sites = Sites.joined([Sites(**found[0]) for found in surveys])
        stations = job.stations(readings, sites.take(sites.number.argsort()), surveys[0][1])
        observed = stations.sound.covariance.cells.unique(dim=0)
        self.scratch["stations"] = {
            "terms": stations.terms,
            "sites": vars(stations.sites),
            "readings": (stations.values, stations.errors),
            "level": stations.level,
            "fit": tuple(stations.fit),
            "density": 100 * int(inside(observed, job.domain.region).sum()) / max(1, sum(counts)),
        }
        scores = job.leave_one_out(stations, self.step)
        return *readings.report(stations.sites.number, stations.fit.weights), scores

    @cached_property
    def _whole(self) -> tuple[Stations, float]:
        """The whole domain's stations, and their density."""
        kept, config = self._load("stations"), self.job.model.config
        sites, (values, errors), fit = Sites(**kept["sites"]), kept["readings"], Fit(*kept["fit"])
        stations = Stations(config, kept["terms"], sites, values, errors, level=kept["level"])
        return replace(stations, known_fit=fit), kept["density"]

    @property
    def updates_members(self) -> bool:
        """Whether the members need a pass of their own, as their misfits enter the weights."""
        guided = self.job.settings.guidance == "auto" or self.job.settings.guidance >= 1e-12
        draws = self.job.method.prior is not None and not self.job.skips_members
        return draws and guided and "stations" in self.scratch

    def draw(self, tile: Tile) -> None:
        """The members of the prior, and their misfits at the stations that the tile owns."""
        job, (stations, density) = self.job, self._whole
        owned = tile.owns(stations.covariance.cells)
        if (name := f"misfits-{tile.number}") in self.scratch or not owned.any():
            return
        case = self.case(tile)
        assert case and job.method.prior
        problem = Problem(case.raised(stations.level), stations.take(owned), None, density)
        posterior = posterior_of(problem, job.settings)
        draw = job.method.prior(posterior)

        def with_misfits(noise: Noise) -> tuple[Tensor, Tensor]:
            return (drawn := draw(noise)), posterior.misfit(drawn, noise)

        members, misfits = zip(*in_batches(with_misfits, problem.case, job.settings), strict=True)
        self._keep(tile, case, torch.cat(members))
        self.scratch[name] = torch.cat(misfits)

    def weigh(self) -> None:
        """Solves the stations' system, once for the mean and once for each member."""
        if "solved" in self.scratch or "stations" not in self.scratch:
            return
        method, (stations, density) = self.job.method, self._whole
        if method.presolve:
            self.scratch["solved"] = method.presolve(stations.sound)
        elif method.strength and (
            strength := method.strength(stations, density, self.job.settings)
        ):
            misfits = stations.innovations.new_zeros(1 + self.job.settings.members, len(stations))
            misfits[0] = stations.innovations
            for tile in self.job.tiles:
                if (name := f"misfits-{tile.number}") in self.scratch:
                    misfits[1:, tile.owns(stations.covariance.cells)] = self._load(name)
            wanted = misfits if self.updates_members else misfits[:1]
            self.scratch["solved"] = {"weights": stations.solver(strength)(wanted)}

    def finish(self, tile: Tile, case: Case, progress: Progress) -> tuple[Problem, Estimate]:
        """The estimate covers the case's region, which is the tile's core and a margin."""
        job = self.job
        if "stations" not in self.scratch:
            problem: Problem = job.problem(case, job.table(None), tile.core)
        else:
            stations, density = self._whole
            case = case.raised(stations.level)
            solved = self._load("solved") if "solved" in self.scratch else None
            problem = Problem(case, stations, job.points_in(case, tile.core), density, solved)
        if (drawn := self._members(tile)) is None:
            return problem, job.solve(problem, progress)
        posterior = posterior_of(problem, job.settings)
        refine = job.method.refine(posterior, job.settings) if job.method.refine else None
        estimate = ensemble(posterior, lambda n: drawn[n.members], job.settings, progress, refine)
        return problem, estimate

    def release(self, tile: Tile) -> None:
        """Frees a tile's space, once its maps are written."""
        resident.drop(self.job, self._key(tile))
        for name in ("prediction", "members"):
            self.scratch.discard(f"{name}-{tile.number}")
