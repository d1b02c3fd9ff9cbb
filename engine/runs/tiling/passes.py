"""The passes over one date's tiles, and the two steps between them that see every station.

    survey (tiles) -> fit -> draw (tiles) -> weigh -> finish (tiles)

Each leaves its work in the scratch folder for the next, and does nothing if it is already there.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.case import relative
from finefield.core.kriging import Kriging
from finefield.core.networks.background import Prediction
from finefield.core.noise import Noise
from finefield.core.problem import Problem
from finefield.data.scene import EmptyError
from finefield.data.station_report import Fate
from finefield.methods import Estimate, solve, validation
from finefield.methods.base import in_batches
from finefield.methods.baselines import single
from finefield.methods.kalman import ensemble, posterior_of
from finefield.progress import Progress
from finefield.runs.job import Job
from finefield.runs.tiling.layout import Tile, inside
from finefield.runs.tiling.scattered import scattered_case, survey
from finefield.runs.tiling.scratch import Scratch
from finefield.runs.tiling.tiled import Fit, TileCase, TileProblem, Weights, only


@dataclass(frozen=True)
class Passes:
    job: Job
    step: int
    scratch: Scratch

    def case(self, tile: Tile) -> TileCase | None:
        """None if the tile is all sea, or off the coarse grid."""
        try:
            scene = self.job.scene_of(tile)
            case = scene.case(self.job.model, self.job.settings, self.step)
        except EmptyError:
            return None
        known = None
        if (name := f"prediction-{tile.number}") in self.scratch:
            known = Prediction(*(part.to(case.device) for part in self.scratch[name]))
        heights = torch.from_numpy(scene.heights_in(scene.maps))
        return TileCase(**vars(case), predicted=known, terrain=heights)

    def survey(self, tile: Tile, places: Tensor) -> None:
        """Counts the tile's cells, and reads its maps at the `places` that it owns."""
        if (name := f"survey-{tile.number}") in self.scratch:
            return
        count, found = 0, {}
        if case := self.case(tile):
            top, left = case.origin
            core = relative(tile.core, (slice(top, None), slice(left, None)))
            count = int(case.conditioning.guess[core].isfinite().sum())
            if len(places):
                found = survey(case, places - torch.tensor(case.origin))
                self.scratch[f"prediction-{tile.number}"] = tuple(case.prediction)
        self.scratch[name] = count, found

    def fit(self, rows: pd.DataFrame, places: Tensor) -> tuple[np.ndarray, dict[str, Any]]:
        """Screens the stations and fits the covariance. Gives the rows' fates, and the scores.

        The `column` of each row is its index among the `places`.
        """
        job, cells, maps = self.job, 0, dict[str, Tensor]()
        for tile in job.tiles:
            count, found = self.scratch[f"survey-{tile.number}"]
            cells += count
            for name, values in found.items():
                if name not in maps:
                    maps[name] = torch.full((*values.shape[:-1], len(places)), torch.nan)
                maps[name][..., tile.owns(places)] = values
        if not maps:
            fates = rows["fate"].to_numpy()
            return np.where(fates == Fate.USED, Fate.ON_A_MISSING_CELL, fates), {}
        case = scattered_case(job, self.step, maps, places)
        problem = job.problem(case, rows, case.terrain.cpu().numpy())
        if not (seen := problem.observations):
            return problem.fates, {}
        used = seen.cells[:, 1].cpu()
        self.scratch["stations"] = {name: values[..., used] for name, values in maps.items()}
        density = 100 * int(inside(places[used], job.domain.region).sum()) / max(1, cells)
        residuals = seen.misfit(case.conditioning.guess)
        fit = Fit(vars(replace(seen, cells=places[used])), residuals, density)
        among = self._among_stations(fit)
        if job.method.kriged:
            fit = replace(fit, parameters=job.method.kriged.fit(among, residuals))
        elif job.method.guided and job.model.config.has_background:
            fit = replace(fit, scales=among.scales)
        self.scratch["fit"] = vars(fit)
        return problem.fates, validation.scores(among).to_dict("index") if job.scores else {}

    def _among_stations(self, fit: Fit) -> TileProblem:
        """The whole domain's problem, on maps that are one row of its stations."""
        case = scattered_case(self.job, self.step, self.scratch["stations"], fit.places)
        index = torch.arange(len(fit.places), device=case.device)
        cells = torch.stack([torch.zeros_like(index), index], dim=1)
        return TileProblem(case, replace(fit.on(case), cells=cells), fit, None)

    @property
    def updates_members(self) -> bool:
        """Whether the members need a pass of their own, as their misfits enter the weights."""
        guided = self.job.settings.guidance == "auto" or self.job.settings.guidance >= 1e-12
        return bool(self.job.method.prior) and guided and "fit" in self.scratch

    def draw(self, tile: Tile) -> None:
        """The members of the prior, and their misfits at the stations that the tile owns."""
        job, fit = self.job, Fit(**self.scratch["fit"])
        owned = tile.owns(fit.places)
        if (name := f"misfits-{tile.number}") in self.scratch or not owned.any():
            return
        case = self.case(tile)
        assert case and job.method.prior
        problem = TileProblem(case, only(fit.on(case), owned), fit, None)
        posterior = posterior_of(problem, job.settings)
        draw = job.method.prior(posterior)

        def with_misfits(noise: Noise) -> tuple[Tensor, Tensor]:
            return (drawn := draw(noise)), posterior.misfit(drawn, noise)

        members, misfits = zip(*in_batches(with_misfits, case, job.settings), strict=True)
        self.scratch[f"members-{tile.number}"] = members
        self.scratch[name] = torch.cat(misfits)

    def weigh(self) -> None:
        """Solves the stations' system, once for the mean and once for each member."""
        if "weights" in self.scratch or "fit" not in self.scratch:
            return
        method, fit = self.job.method, Fit(**self.scratch["fit"])
        problem = self._among_stations(fit)
        case, seen = problem.case, problem.modelled
        if method.kriged:
            covariance = method.kriged.covariance(case, fit.parameters)
            misfits, noise = fit.residuals[None], problem.observations.variance
        elif method.posterior and (found := method.posterior(problem, self.job.settings)).strength:
            covariance, noise = found.covariance, seen.variance / found.strength
            misfits = torch.cat([seen.misfit(case.mean)[None].cpu(), self._member_misfits(fit)])
        else:
            return
        solver = Kriging(covariance, seen.cells, problem.groups).solver(noise)
        weights = solver(misfits.to(case.device))
        solved = Weights(weights, covariance.amplitudes[:, 0], covariance.nugget[0])
        self.scratch["weights"] = vars(solved)

    def _member_misfits(self, fit: Fit) -> Tensor:
        """(member, station); no members if they are not updated."""
        members = self.job.settings.members if self.updates_members else 0
        misfits = torch.zeros(members, len(fit.places))
        for tile in self.job.tiles:
            if (name := f"misfits-{tile.number}") in self.scratch:
                misfits[:, tile.owns(fit.places)] = self.scratch[name]
        return misfits

    def finish(self, tile: Tile, case: TileCase, progress: Progress) -> Estimate:
        """The maps of the case's region, which is the tile's core and a margin."""
        method, settings = self.job.method, self.job.settings
        if "fit" not in self.scratch:
            problem = self.job.problem(case, self.job.table(None), case.terrain.numpy())
            return solve(problem, settings, progress)
        fit = Fit(**self.scratch["fit"])
        weights = Weights(**self.scratch["weights"]) if "weights" in self.scratch else None
        local, everywhere = TileProblem.of(case, fit, weights), fit.on(case)
        if method.kriged and weights:
            covariance = method.kriged.covariance(case, fit.parameters)
            increment = weights.increments(covariance, everywhere.cells)[0]
            return single(local, case.conditioning.guess + increment)
        if method.interpolate:
            increment = method.interpolate(Problem(case, everywhere), fit.residuals.to(case.device))
            return single(local, case.conditioning.guess + increment)
        if (name := f"members-{tile.number}") in self.scratch:
            drawn = torch.cat(self.scratch[name]).to(case.device)
            posterior = posterior_of(local, settings)
            return ensemble(posterior, lambda noise: drawn[noise.members], settings, progress)
        return solve(local, settings, progress)

    def release(self, tile: Tile) -> None:
        """Frees a tile's disk space, once its maps are written."""
        for name in ("prediction", "members"):
            self.scratch.discard(f"{name}-{tile.number}")
