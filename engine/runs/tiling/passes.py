"""The passes over one date's tiles, and the two steps between them that see every station.

    survey (tiles) -> fit -> draw (tiles) -> weigh -> finish (tiles)

Each leaves its work in the scratch folder for the next, and does nothing if it is already there.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.case import Case, relative
from finefield.core.kriging import Kriging
from finefield.core.networks.background import Prediction
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.problem import Problem
from finefield.data.scene import EmptyError
from finefield.data.station_report import Fate
from finefield.data.stations import observe_at
from finefield.methods import Estimate, solve
from finefield.methods.base import in_batches
from finefield.methods.baselines import single
from finefield.methods.drift_kriging import drift_kriging, fit_drift, fitted_drift
from finefield.methods.kalman import ensemble, posterior_of
from finefield.methods.sda import automatic_guidance
from finefield.methods.validation import leave_one_out, summarise
from finefield.progress import Progress
from finefield.runs.job import Job
from finefield.runs.tiling.layout import Tile, inside
from finefield.runs.tiling.scratch import Scratch
from finefield.runs.tiling.survey import gathered, scattered_case, survey
from finefield.runs.tiling.tiled import Fit, TileCase, TileProblem, Weights


def scores_of(problem: Problem) -> dict[str, dict[str, float]]:
    return summarise([leave_one_out(problem)]).to_dict("index")


def _in_a_row(count: int) -> Tensor:
    return torch.stack([torch.zeros(count, dtype=torch.long), torch.arange(count)], dim=1)


@dataclass(frozen=True)
class Passes:
    job: Job
    step: int
    scratch: Scratch

    def _case(self, tile: Tile) -> tuple[Case, Tensor] | None:
        """With the heights of its maps. None if the tile is all sea, or off the coarse grid."""
        job = self.job
        try:
            exact = job.settings.coarse_error == 0
            scene = tile.scene(job.domain, job.downscaler.stride, exact=exact)
            case = scene.case(job.model, job.settings, self.step)
        except EmptyError:
            return None
        known = None
        if (name := f"prediction-{tile.number}") in self.scratch:
            known = Prediction(*(part.to(case.device) for part in self.scratch[name]))
        heights = torch.from_numpy(scene.heights_in(scene.maps))
        return TileCase(**vars(case), predicted=known), heights

    def _fit(self) -> Fit:
        if "fit" in self.scratch:
            return Fit(**self.scratch["fit"])
        none = torch.zeros(0)
        return Fit(torch.zeros(0, 2, dtype=torch.long), none, none, none, density=0.0)

    def survey(self, tile: Tile, places: Tensor) -> None:
        """The maps at the `places` that the tile owns, and how many cells it has."""
        if (name := f"survey-{tile.number}") in self.scratch:
            return
        count, found = 0, None
        if posed := self._case(tile):
            case, heights = posed
            count = int(_cut(case.conditioning.guess, case, tile).isfinite().sum())
            if len(places):
                found = survey(case, heights, places - torch.tensor(case.origin))
                self.scratch[f"prediction-{tile.number}"] = tuple(case.prediction)
        self.scratch[name] = count, found

    def fit(self, rows: pd.DataFrame, places: Tensor) -> tuple[np.ndarray, dict[str, Any]]:
        """Screens the stations and fits the covariance. Gives the rows' fates, and the scores.

        The `column` of each row is its index among the `places`.
        """
        job, settings = self.job, self.job.settings
        counts, found = zip(*(self.scratch[f"survey-{t.number}"] for t in job.tiles), strict=True)
        parts = [(t.owns(places), part) for t, part in zip(job.tiles, found, strict=True) if part]
        if not parts:
            fates = rows["fate"].to_numpy()
            return np.where(fates == Fate.USED, Fate.ON_A_MISSING_CELL, fates), {}
        whole = gathered(parts, len(places))
        case = scattered_case(job, self.step, whole, places)
        heights, check = whole["heights"][None].numpy(), settings.check_stations
        seen, fates = observe_at(rows, heights, case, settings.obs_error, check=check)
        if not seen:
            return fates, {}
        used = seen.cells[:, 1].cpu()
        self.scratch["stations"] = {name: values[..., used] for name, values in whole.items()}
        fit = Fit(
            places[used],
            seen.values.cpu(),
            seen.variance.cpu(),
            seen.misfit(case.conditioning.guess).cpu(),
            density=100 * int(inside(places[used], job.domain.region).sum()) / max(1, sum(counts)),
        )
        problem = self._scattered(fit)
        if job.method.guided and job.model.config.has_background:
            fit = dataclasses.replace(fit, scales=problem.scales.cpu())
        if job.method.interpolate is drift_kriging:
            fit = dataclasses.replace(fit, drift=fit_drift(problem, fit.residuals.to(case.device)))
        self.scratch["fit"] = vars(fit)
        return fates, scores_of(problem) if job.scores else {}

    def _scattered(self, fit: Fit) -> TileProblem:
        case = scattered_case(self.job, self.step, self.scratch["stations"], fit.places)
        seen = dataclasses.replace(fit.on(case), cells=_in_a_row(len(fit.places)).to(case.device))
        return TileProblem(case, seen, fit, None)

    @property
    def updates_members(self) -> bool:
        """Whether the members need a pass of their own, as their misfits enter the weights."""
        guided = self.job.settings.guidance == "auto" or self.job.settings.guidance >= 1e-12
        return bool(self.job.method.prior) and guided and "fit" in self.scratch

    def draw(self, tile: Tile) -> None:
        """The members of the prior, and their misfits at the stations that the tile owns."""
        job, fit = self.job, self._fit()
        mine = tile.owns(fit.places)
        if (name := f"misfits-{tile.number}") in self.scratch or not mine.any():
            return
        posed = self._case(tile)
        assert posed and job.method.prior
        case, seen = posed[0], fit.on(posed[0])
        seen = Observations(seen.cells[mine], seen.values[mine], seen.variance[mine])
        posterior = posterior_of(TileProblem(case, seen, fit, None), job.settings)
        draw = job.method.prior(posterior)

        def with_misfits(noise: Noise) -> tuple[Tensor, Tensor]:
            return (drawn := draw(noise)), posterior.misfit(drawn, noise)

        members, misfits = zip(*in_batches(with_misfits, case, job.settings), strict=True)
        self.scratch[f"members-{tile.number}"] = members
        self.scratch[name] = torch.cat(misfits)

    def weigh(self) -> None:
        """Solves the stations' system, once for the mean and once for each member."""
        job, fit = self.job, self._fit()
        if "weights" in self.scratch or (fit.scales is None and fit.drift is None):
            return
        problem = self._scattered(fit)
        case, seen = problem.case, problem.modelled
        if fit.drift is not None:
            covariance = fitted_drift(case, fit.drift)
            misfits, noise = fit.residuals[None], fit.variance
        else:
            if job.method.prior:
                posterior = posterior_of(problem, job.settings)
            else:  # the papers' samplers ask the posterior only where gauges have made it rain
                asked = job.settings.guidance
                strength = automatic_guidance(problem) if asked == "auto" else asked
                posterior = problem.posterior(strength * job.model.config.space.has_depth)
            if not posterior.strength:
                return
            covariance, noise = posterior.covariance, seen.variance / posterior.strength
            misfits = torch.cat([seen.misfit(case.mean)[None].cpu(), self._misfits(fit)])
        solver = Kriging(covariance, seen.cells, problem.groups).solver(noise.to(case.device))
        weights = solver(misfits.to(case.device))
        solved = Weights(weights, covariance.amplitudes[:, 0], covariance.nugget[0])
        self.scratch["weights"] = vars(solved)

    def _misfits(self, fit: Fit) -> Tensor:
        """(member, station)."""
        misfits = torch.zeros(self.job.settings.members * self.updates_members, len(fit.places))
        for tile in self.job.tiles:
            if (name := f"misfits-{tile.number}") in self.scratch:
                misfits[:, tile.owns(fit.places)] = self.scratch[name]
        return misfits

    def finish(self, tile: Tile, progress: Progress) -> Estimate | None:
        """The maps of the tile's core."""
        if not (posed := self._case(tile)):
            return None
        case, fit, settings = posed[0], self._fit(), self.job.settings
        weights = Weights(**self.scratch["weights"]) if "weights" in self.scratch else None
        problem = TileProblem.of(case, fit, weights)
        if self.job.method.interpolate and len(fit.places):
            estimate = single(problem, case.conditioning.guess + self._interpolated(problem))
        elif (name := f"members-{tile.number}") in self.scratch:
            drawn = torch.cat(self.scratch[name]).to(case.device)
            posterior = posterior_of(problem, settings)
            estimate = ensemble(posterior, lambda noise: drawn[noise.members], settings, progress)
        else:
            estimate = solve(problem, settings, progress)
        corner = [start + axis.start for start, axis in zip(case.origin, case.region, strict=True)]
        core = relative(tile.core, (slice(corner[0], None), slice(corner[1], None)))
        mean, members = estimate.mean[core], estimate.members[:, *core]
        return dataclasses.replace(estimate, mean=mean, members=members)

    def _interpolated(self, problem: TileProblem) -> Tensor:
        """A baseline's map of the residuals of all the domain's stations."""
        case, fit, interpolate = problem.case, problem.fit, self.job.method.interpolate
        if fit.drift is not None and problem.weights is not None:
            return problem.weights.increments(fitted_drift(case, fit.drift), fit.on(case).cells)[0]
        assert interpolate
        return interpolate(Problem(case, fit.on(case)), fit.residuals.to(case.device))

    def release(self, tile: Tile) -> None:
        """Frees the room that a tile took, once its maps are safe."""
        for name in ("prediction", "members"):
            self.scratch.discard(f"{name}-{tile.number}")


def _cut(field: Tensor, case: Case, tile: Tile) -> Tensor:
    top, left = case.origin
    return field[relative(tile.core, (slice(top, None), slice(left, None)))]
