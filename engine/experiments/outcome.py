"""A solved task as plain arrays, light enough to keep many of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from finefield.diagnostics.skill import summarise
from finefield.diagnostics.spectra import radial_spectrum
from finefield.experiments.trial import Task
from finefield.methods import Estimate


@dataclass(frozen=True, eq=False)
class Outcome:
    """Maps are (y, x), in degC."""

    truth: xr.DataArray
    coarse: np.ndarray  # each cell has its coarse cell's value
    bilinear: np.ndarray
    typical_error: float  # of the first guess, in K; it sets scales that hold across methods
    aspect: float
    cell_side: float  # km
    stations: pd.DataFrame
    observed: np.ndarray  # True at the stations
    spacing: float  # km
    estimate: Estimate
    scores: dict[str, float]

    @classmethod
    def of(cls, task: Task, estimate: Estimate) -> "Outcome":
        trial, case = task.trial, task.problem.case
        coarse, bilinear, guess = (
            case.finish(field.to(case.device), conserve=False).numpy()
            for field in (
                case.grid.repeat(case.conditioning.coarse),
                case.bilinear,
                case.conditioning.guess,
            )
        )
        return cls(
            truth=trial.truth,
            coarse=coarse,
            bilinear=bilinear,
            typical_error=float(np.nanmean((guess - trial.truth.values) ** 2) ** 0.5),
            aspect=case.aspect,
            cell_side=trial.cell_side,
            stations=task.stations,
            observed=task.observed,
            spacing=task.spacing,
            estimate=estimate,
            scores=summarise(estimate, trial.truth.values, task.observed),
        )

    @property
    def nbytes(self) -> int:
        maps = 5 * self.coarse.nbytes + self.estimate.members.nbytes
        return maps + int(self.stations.memory_usage().sum())

    @property
    def has_members(self) -> bool:
        return len(self.estimate.members) > 1

    @property
    def error(self) -> np.ndarray:
        return self.estimate.mean.numpy() - self.truth.values

    def spectra(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Wavelengths in km, and the power at each in K²."""
        fields = {"Truth": self.truth.values, "Interpolation": self.bilinear}
        if self.has_members:
            fields["Members"] = self.estimate.members.numpy()
        fields["Mean"] = self.estimate.mean.numpy()
        spectra = {name: radial_spectrum(maps, self.aspect) for name, maps in fields.items()}
        return {name: (self.cell_side / f, power) for name, (f, power) in spectra.items()}
