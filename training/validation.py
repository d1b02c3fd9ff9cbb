"""Scoring a model on the validation days, through the engine's own methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.checkpoint import Model
from finefield.core.diffusion import Diffusion
from finefield.core.problem import Problem
from finefield.core.samplers import dpm_solver, noise_levels
from finefield.core.stations import Stations
from finefield.diagnostics.skill import expected_squared_error, fair_crps
from finefield.methods import solve
from finefield.methods.base import in_batches
from finefield.methods.restoring import restorer
from finefield.settings import Settings
from finefield.training.pairs import Patch

SIDE = 128  # cells of a validation patch, unless the crops are larger
MEMBERS = 4
DENSITY = 0.01  # of the cells, revealed as stations
NEGLIGIBLE = 0.01  # a CRPS, in K or mm
MOST_WIDENING = 1.5
START = "the starting model"
FEW_DAYS = 10
QUICK_LEVELS = noise_levels(20.0, 0.02, 8)
METHOD_OF = {"background": "kalman", "flow": "kalman-flow"}
BASELINES = {False: ("bilinear", "first-guess"), True: ("nearest", "kriging", "drift-kriging")}


def _problem(model: Model, patch: Patch, number: int, *, stations: bool) -> Problem:
    whole = slice(0, patch.truth.shape[0]), slice(0, patch.truth.shape[1])
    case = Case(
        model=model,
        conditioning=patch.conditioning.cut(whole, model.device),
        grid=patch.grid.to(model.device),
        bilinear=patch.grid.interpolate(patch.conditioning.coarse, "bilinear").to(model.device),
        heights=torch.zeros_like(patch.truth, device=model.device),
        origin=(0, 0),
        region=whole,
        aspect=patch.aspect,
        time="",
        minute=number,
        coarse_error=patch.coarse_error,
    )
    cells = patch.truth.isfinite().nonzero()
    order = np.random.default_rng(number).permutation(len(cells))
    count = round(DENSITY * len(cells)) if stations else 0
    cells = cells[order[:count]]
    values = patch.truth[*cells.T]
    # As in `finefield evaluate`: the first paper's guidance needs its 0.5 to stay stable.
    error = torch.full_like(values, 0.05 if model.config.has_background else 0.5)
    sites = case.sites(cells, torch.full_like(values, torch.nan), case.window)
    values, error = (numbers.to(model.device)[sites.number] for numbers in (values, error))
    terms = case.covariance.terms
    return Problem(case, Stations(model.config, terms, sites, values, error, check=False))


def _crps(members: Tensor, patch: Patch, problem: Problem) -> float:
    hidden = patch.truth.isfinite()
    hidden[*problem.observations.cells.cpu().T] = False
    return fair_crps(members[:, hidden].numpy(), patch.truth[hidden].numpy())


def _diffused(problem: Problem) -> Tensor:
    """Members from pure noise, in few steps: they show what the denoiser alone has learned."""
    case, restore = problem.case, restorer(problem.posterior(0.0))
    diffusion = Diffusion(case, case.covariance)
    draws = in_batches(
        lambda noise: dpm_solver(diffusion, QUICK_LEVELS[0] * diffusion.white(noise), QUICK_LEVELS),
        case,
        Settings(members=MEMBERS),
    )
    return torch.stack([restore(field) for u in draws for field in diffusion.decode(u, case.mean)])


@dataclass(frozen=True)
class Validation:
    patches: Sequence[Patch]

    @torch.no_grad()
    def score(self, model: Model, network: str) -> tuple[float, list[Tensor]]:
        """The CRPS of what `network` makes, and the members for each patch.

        The Kalman methods get stations in every other patch, as the covariance counts too. The mean
        is geometric, or the luck of one downpour would choose the weights.
        """
        scores, ensembles = [], []
        for number, patch in enumerate(self.patches):
            method = METHOD_OF.get(network)
            problem = _problem(model, patch, number, stations=bool(method) and number % 2 == 1)
            members = (
                solve(problem, Settings(method, MEMBERS)).members if method else _diffused(problem)
            )
            scores.append(_crps(members, patch, problem))
            ensembles.append(members)
        return float(np.exp(np.log(np.add(scores, NEGLIGIBLE)).mean())) - NEGLIGIBLE, ensembles

    @torch.no_grad()
    def widening(self, model: Model) -> float:
        """The ratio of RMSE to spread without stations, by which the spread is too narrow."""
        spread = skill = 0.0
        for number, patch in enumerate(self.patches):
            problem, known = _problem(model, patch, number, stations=False), patch.truth.isfinite()
            members = solve(problem, Settings("kalman", 2 * MEMBERS)).members[:, known].numpy()
            spread += expected_squared_error(members).sum()
            skill += np.square(members.mean(0) - patch.truth[known].numpy()).sum()
        return float(np.clip((skill / (spread + 1e-9)) ** 0.5, 1, MOST_WIDENING))

    @torch.no_grad()
    def compare(self, model: Model, start: Model | None) -> pd.DataFrame:
        """The CRPS of the model, of the baselines, and of the model that it started from."""
        own, rows = model.config.default_method, []
        for number, patch in enumerate(self.patches):
            for stations, baselines in BASELINES.items():
                problem = _problem(model, patch, number, stations=stations)
                runs = [(method, method, problem) for method in (own, *baselines)]
                if start is not None:
                    runs.append((START, own, _problem(start, patch, number, stations=stations)))
                for name, method, posed in runs:
                    members = solve(posed, Settings(method, MEMBERS, guidance=1.0)).members
                    rows.append((number, stations, name, _crps(members, patch, posed)))
        return pd.DataFrame(rows, columns=["patch", "stations", "method", "crps"])


def against_start(crps: float, before: float) -> str:
    change = "improves on" if crps < before else "does NOT improve on"
    return f"It {change} {START}: {crps / before - 1:+.1%} in CRPS."


def rests_on(days: int) -> str:
    caution = " That is too few to rely on." if days < FEW_DAYS else ""
    return f"This rests on {days} validation day{'' if days == 1 else 's'}.{caution}"


def verdict(table: pd.DataFrame, units: str) -> str:
    """Whether the model, which comes first, beats the best baseline and its own start."""
    lines = []
    for stations, rows in table.groupby("stations"):
        scores = rows.pivot(index="patch", columns="method", values="crps")[rows["method"].unique()]
        means = scores.mean()
        own, rival = means.index[0], means.drop(START, errors="ignore").iloc[1:].idxmin()
        outcome = "beats the baselines" if means[own] < means[rival] else f"does NOT beat {rival}"
        given = f"With {DENSITY:.0%} of cells as stations" if stations else "Without stations"
        wins = f"{(scores[own] < scores[rival]).sum()} of {len(scores)} cases"
        listed = ", ".join(f"{name} {crps:.3f}" for name, crps in means.items())
        lines.append(f"{given}, the model {outcome}; it is ahead of {rival} in {wins}.")
        lines.append(f"  CRPS in {units}: {listed}")
        if START in means:
            lines.append(f"  {against_start(means[own], means[START])}")
    return "\n".join(lines)
