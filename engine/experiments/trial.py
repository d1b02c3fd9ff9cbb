"""One truth in one region, and the problems that revealing some of its cells poses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from finefield.case import Case
from finefield.data.scene import Scene
from finefield.data.stations import checked_table, observe
from finefield.downscaler import Downscaler
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.testbed import Testbed
from finefield.kriging import MOST_DENSE_STATIONS
from finefield.noise import seed_from
from finefield.problem import Problem
from finefield.settings import Region, Settings, check_number

EARTH_DEGREE = 111.2  # km
BYTES_PER_CELL = 400  # about 100 maps: inputs, amplitudes, kernels and padded spectra
BYTES_PER_STATION = 2200  # its neighbours and their covariances


@dataclass(frozen=True)
class Network:
    """Synthetic stations."""

    density: float = 1.0  # percent of the region's cells
    layout: str = "random"
    noise: float = 0.0  # K, added to the true values
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("density, in percent,", self.density, 0, 50)
        check_number("noise", self.noise, 0, 10)
        if self.layout not in LAYOUTS:
            raise InputError(f"There is no layout {self.layout!r}. Choose {', '.join(LAYOUTS)}.")


@dataclass(frozen=True, eq=False)
class Task:
    """A problem whose answer is known."""

    trial: "Trial"
    stations: pd.DataFrame
    observed: np.ndarray  # (y, x), True at the stations
    problem: Problem
    fates: np.ndarray  # of the stations

    @property
    def nbytes(self) -> int:
        """An upper estimate, with the trial that it keeps alive and all that solving leaves."""
        stations = len(self.stations)
        matrices = 4 * min(stations, MOST_DENSE_STATIONS) ** 2 + BYTES_PER_STATION * stations
        return self.trial.nbytes + matrices

    @property
    def spacing(self) -> float:
        """In km: the side of the square of land that each station has to itself."""
        truth = self.trial.truth
        area = self.trial.cell_side**2 * int(truth.count())
        return float(np.sqrt(area / max(len(self.stations), 1)))


@dataclass(frozen=True, eq=False)
class Trial:
    downscaler: Downscaler
    testbed: Testbed
    index: int
    region: Region
    use_climatology: bool = True
    estimate_coarse_error: bool = False  # otherwise the methods are told its true size

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(
            self.testbed.coarse(self.index),
            self.testbed.terrain,
            region=self.region,
            stride=self.downscaler.stride,
            climatology=self.testbed.climatology(self.index) if self.use_climatology else None,
        )

    @cached_property
    def case(self) -> Case:
        told = None if self.estimate_coarse_error else self.testbed.coarse_error
        return self.scene.case(self.downscaler.model, Settings(coarse_error=told))

    @cached_property
    def truth(self) -> xr.DataArray:
        return self.testbed.truth(self.index)[self.scene.region].copy()

    @property
    def nbytes(self) -> int:
        return BYTES_PER_CELL * self.case.bilinear.numel()

    @property
    def cell_side(self) -> float:
        """In km: the geometric mean of a cell's height and width."""
        step = float(np.diff(self.testbed.terrain["lat"].values).mean())
        return EARTH_DEGREE * step * self.case.aspect**0.5

    def task(self, network: Network, obs_error: float) -> Task:
        truth = self.truth.values
        heights = self.scene.heights_in(self.scene.region) + 0 * truth
        rng = np.random.default_rng(seed_from(network.seed, self.region))
        noise = network.noise * np.random.default_rng([network.seed, self.index]).normal(
            size=truth.shape
        )
        count = max(round(network.density / 100 * np.isfinite(truth).sum()), network.density > 0)
        at = np.unravel_index(LAYOUTS[network.layout](heights, count, rng), truth.shape)
        places = {"lon": self.truth["lon"].values[at[1]], "lat": self.truth["lat"].values[at[0]]}
        stations = pd.DataFrame({**places, "value": (truth + noise)[at]})
        observed = np.zeros(truth.shape, bool)
        observed[at] = True
        seen, fates = observe(checked_table(stations, self.scene), self.scene, self.case, obs_error)
        return Task(self, stations, observed, Problem(self.case, seen), fates)
