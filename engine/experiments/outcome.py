"""A solved task as plain arrays, light enough to keep many of."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from finefield.core.observations import Window
from finefield.data.station_report import Fate, describe_fates
from finefield.diagnostics.skill import rmse, summarise
from finefield.diagnostics.spectra import radial_spectrum
from finefield.experiments.trial import Task
from finefield.methods import Estimate, solve
from finefield.runs.result import DOUBTED
from finefield.settings import Settings


@dataclass(frozen=True, eq=False)
class ReferenceMaps:
    """What all the outcomes of one date and region share. Maps are (y, x).

    Without a coarse field, they depend on the stations too.
    """

    window: Window  # on the whole grid
    heights: np.ndarray
    truth: np.ndarray | None
    coarse: np.ndarray | None  # each cell has its coarse cell's value
    bilinear: np.ndarray | None
    guess: np.ndarray
    typical_error: float  # it sets colour scales that hold across methods
    usual_range: tuple[float, float]
    aspect: float
    cell_side: float  # km

    @classmethod
    def of(cls, task: Task) -> ReferenceMaps:
        trial, case = task.trial, task.problem.case

        def cut(field: torch.Tensor) -> np.ndarray:
            return np.where(np.isnan(trial.heights), np.nan, field[case.region].cpu())

        coarse = bilinear = truth = None
        usual = guess = cut(case.conditioning.guess)
        if case.has_coarse:
            coarse, bilinear = cut(case.grid.repeat(case.conditioning.coarse)), cut(case.bilinear)
        if trial.known_truth is not None:
            usual = truth = trial.known_truth.values
            errors = guess - truth
        elif case.has_coarse:
            errors = cut(case.covariance.amplitudes.square().sum(0).sqrt())
        else:
            rough = solve(task.problem, Settings(method="kalman", members=2))
            usual, errors = rough.mean.numpy(), rough.spread.numpy()
        low, high = np.nanquantile(usual, [0.005, 0.995])
        return cls(
            window=trial.scene.region,
            heights=trial.heights,
            truth=truth,
            coarse=coarse,
            bilinear=bilinear,
            guess=guess,
            typical_error=rmse(errors[np.isfinite(errors)]),
            usual_range=(float(low), float(high)),
            aspect=case.aspect,
            cell_side=trial.cell_side,
        )

    @property
    def nbytes(self) -> int:
        return 5 * self.guess.nbytes

    @property
    def height_range(self) -> tuple[float, float]:
        return float(np.nanmin(self.heights)), float(np.nanmax(self.heights))

    @property
    def middle(self) -> tuple[int, int]:
        """The cell of the whole grid that has a value and is nearest the region's middle."""
        cells = np.argwhere(np.isfinite(self.heights))
        row, column = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()].tolist()
        return row + self.window[0].start, column + self.window[1].start

    def place(self, cell: tuple[int, int] | None) -> tuple[int, int] | None:
        """A cell of the whole grid on these maps, if it has a value there."""
        if cell is None or not all(
            w.start <= n < w.stop for n, w in zip(cell, self.window, strict=True)
        ):
            return None
        place = cell[0] - self.window[0].start, cell[1] - self.window[1].start
        return place if np.isfinite(self.heights[place]) else None


@dataclass(frozen=True, eq=False)
class Outcome:
    reference: ReferenceMaps
    stations: pd.DataFrame  # those used: row and column on the whole grid, value, name and weight
    outliers: pd.DataFrame  # the same of those that lost weight, the lowest first
    station_error: float
    left_out: str  # what became of any others
    observed: np.ndarray  # (y, x), True at the stations
    spacing: float  # km
    estimate: Estimate
    complete: bool  # False for a closed form whose members are still to come
    scores: dict[str, float]  # empty without a truth

    @classmethod
    def of(
        cls, reference: ReferenceMaps, task: Task, estimate: Estimate, *, complete: bool
    ) -> Outcome:
        used, truth = task.problem.fates == Fate.USED, reference.truth
        if not (inside := torch.from_numpy(task.trial.scene.inside.copy())).all():
            maps = {
                name: values.where(inside, torch.nan)
                for name in ("mean", "members", "deviation")
                if (values := getattr(estimate, name)) is not None
            }
            estimate = replace(estimate, **maps)
        stations = task.stations.reindex(columns=["value", "name"]).assign(
            row=task.cells[:, 0], column=task.cells[:, 1], weight=task.problem.weights
        )
        return cls(
            reference=reference,
            stations=stations[used],
            outliers=stations[stations["weight"] < DOUBTED].sort_values("weight"),
            station_error=task.station_error,
            left_out="" if used.all() else describe_fates(task.problem.fates),
            observed=task.observed,
            spacing=task.spacing,
            estimate=estimate,
            complete=complete,
            scores={} if truth is None else summarise(estimate, truth, task.observed),
        )

    @property
    def nbytes(self) -> int:
        maps = self.reference.nbytes + 3 * self.estimate.mean.nbytes + self.estimate.members.nbytes
        return maps + int(self.stations.memory_usage().sum())

    @property
    def has_members(self) -> bool:
        return len(self.estimate.members) > 1

    @cached_property
    def spread(self) -> np.ndarray:
        return self.estimate.spread.numpy()

    def spectra(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Wavelengths in km, and the power at each."""
        reference = self.reference
        fields = {
            "Truth": reference.truth,
            "Interpolation": reference.bilinear,
            "Members": self.estimate.members.numpy() if self.has_members else None,
            "Mean": self.estimate.mean.numpy(),
        }
        spectra = {
            name: radial_spectrum(maps, reference.aspect)
            for name, maps in fields.items()
            if maps is not None
        }
        return {name: (reference.cell_side / f, power) for name, (f, power) in spectra.items()}
