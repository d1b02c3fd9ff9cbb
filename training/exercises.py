"""The two kinds of data that a model is trained on: fine grids, and stations.

Each gives a stage its exercise, records itself in the model's config, and has its say at the end.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from finefield.core.checkpoint import Model
from finefield.core.config import Range
from finefield.core.networks.background import BackgroundNetwork
from finefield.data.climatology import build_climatology
from finefield.files import replacing
from finefield.training import charts
from finefield.training.batches import MARGIN, batches
from finefield.training.loop import Exercise
from finefield.training.losses import background_loss, denoiser_loss, flow_loss
from finefield.training.pairs import Patches, open_sources
from finefield.training.recipe import Recipe, Stage
from finefield.training.stations.coarse_errors import fit_coarse_errors
from finefield.training.stations.groups import Group, draw_groups, left_out_crps, stations_loss
from finefield.training.stations.sources import StationSource, Terrains
from finefield.training.validation import SIDE, Validation, against_start, rests_on, verdict

LOSSES = {"background": background_loss, "denoiser": denoiser_loss, "flow": flow_loss}
MEASURED_PATCHES = 48
GROUPS_PER_CASE = 4  # groups of stations that validate, for each of a recipe's `validation_cases`


def _span(values: Sequence[float]) -> Range:
    return round(min(values), 2), round(max(values), 2)


class OnGrids:
    def __init__(self, recipe: Recipe, data: Path, leads: bool) -> None:
        self.recipe, self.pairs = recipe, open_sources(recipe, data)
        self.sources = [pair.fine for pair in self.pairs]
        side = max(SIDE, *(stage.crop for stage in recipe.stages))
        held_out = Patches(recipe, self.pairs, "validation", side, (recipe.seed, 0))
        count = recipe.validation_cases if leads else 0
        self.validation = Validation([held_out[number] for number in range(count)])

    def _deviation(self) -> float:
        """The root mean square of what the diffusion must generate, on the training days."""
        patches = Patches(self.recipe, self.pairs, "training", SIDE, (self.recipe.seed,))
        drawn, space = (patches[n] for n in range(MEASURED_PATCHES)), self.recipe.space
        squares = [(space.encode(p.truth) - p.conditioning.base).square().nanmean() for p in drawn]
        return float(f"{max(float(torch.stack(squares).mean()) ** 0.5, 1e-3):.3g}")

    def record(self) -> dict[str, Any]:
        real = [pair.coarse for pair in self.pairs if pair.coarse]
        factors = [factor for coarse in real for factor in coarse.factor]
        if len(real) < len(self.pairs):
            factors += self.recipe.pairs.factors
        keys: dict[str, Any] = {
            "cell_km": _span([side for fine in self.sources for side in fine.cell_km]),
            "step_hours": _span([fine.step_hours for fine in self.sources]),
            "factors": _span(factors),
        }
        if real:
            keys["coarse_error"] = float(np.mean([coarse.error for coarse in real]))
        if not (self.recipe.has_background or self.recipe.start):
            keys["deviation"] = self._deviation()
        return keys

    def exercise(self, model: Model, stage: Stage, seed: tuple[int, ...]) -> Exercise:
        days: Any = "all" if stage.refit else "training"
        patches = Patches(self.recipe, self.pairs, days, stage.crop + MARGIN, seed)

        def score(model: Model, picture: Path) -> float:
            crps, ensembles = self.validation.score(model, stage.network)
            charts.draw_samples(self.validation.patches, ensembles, model.variable, picture)
            return crps

        return Exercise(
            seed,
            lambda step: batches(model, stage, patches, step),
            lambda model, batch, generator: LOSSES[stage.network](model, batch, stage, generator),
            score,
        )

    def finish(self, model: Model, folder: Path, refit: bool) -> list[str]:
        """Writes the climatologies, and widens the spread to the validation days' errors."""
        for number, fine in enumerate(self.sources, start=1):
            if self.recipe.climatology_of(fine.source) == "month-hour":
                table = build_climatology(fine.truth[fine.training], fine.variable)
                with replacing(folder / f"climatology{number}.nc") as draft:
                    table.to_netcdf(draft)
        if refit or not isinstance(model.background, BackgroundNetwork):
            return []
        model.background.widen(factor := self.validation.widening(model))
        return [f"To match its errors on these days, its spread was multiplied by {factor:.2f}."]

    def verdict(self, model: Model, start: Model | None) -> list[str]:
        """A start with other inputs cannot run on the same patches."""
        same = ("variable", "transform", "channels")
        if start and any(getattr(start.config, key) != getattr(model.config, key) for key in same):
            start = None
        days = {day for fine in self.sources for day in fine.days[fine.validation]}
        table = self.validation.compare(model, start)
        return [verdict(table, model.variable.difference_units), rests_on(len(days))]


class OnStations:
    def __init__(self, recipe: Recipe, data: Path, leads: bool) -> None:
        tables = [source for source in recipe.sources if source.stations]
        splits = not any(source.validation or source.validation_box for source in tables)
        terrains: Terrains = {}
        self.sources = [StationSource(source, data, splits, terrains) for source in tables]
        count = GROUPS_PER_CASE * recipe.validation_cases
        self.validation, self.days = draw_groups(self.sources, "validation", count, [recipe.seed])

    def record(self) -> dict[str, Any]:
        return {
            "station_cell_km": _span([g.cell_km for table in self.sources for g in table.grounds]),
            "station_step_hours": _span([table.step_hours for table in self.sources]),
        }

    def _crps(self, model: Model) -> float:
        assert model.stations
        return left_out_crps(model.stations, self.validation)

    def exercise(self, model: Model, stage: Stage, seed: tuple[int, ...]) -> Exercise:
        def groups(first: int) -> Iterator[Group]:
            split: Any = "all" if stage.refit else "training"
            for step in range(first, stage.steps):
                yield draw_groups(self.sources, split, stage.batch, (*seed, step))[0]

        def loss(model: Model, batch: Group, generator: torch.Generator) -> Tensor:
            assert model.stations
            return stations_loss(model.stations, batch, generator)

        return Exercise(seed, groups, loss, lambda model, picture: self._crps(model))

    def finish(self, model: Model, folder: Path, refit: bool) -> list[str]:
        if not (paired := [table for table in self.sources if table.source.coarse]):
            return []
        fit_coarse_errors(model, paired, refit)
        return [
            "The spread under a coarse field was fitted to that field's errors at the stations."
        ]

    def verdict(self, model: Model, start: Model | None) -> list[str]:
        crps = self._crps(model)
        lines = [f"At held-out stations, each from its neighbours alone, the CRPS is {crps:.3f} K."]
        if start and start.stations:
            lines.append(f"  {against_start(crps, self._crps(start))}")
        return [*lines, rests_on(len(self.days))]
