"""One date in one region, and the problems that a network of stations poses there."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.case import Case
from finefield.core.kriging import MOST_DENSE_STATIONS
from finefield.core.noise import seed_from
from finefield.core.stations import USUAL_ERROR
from finefield.data.inputs import Inputs
from finefield.data.scene import MOST_CELLS, Scene
from finefield.data.station_report import Fate
from finefield.data.stations_alone import reworded
from finefield.errors import InputError
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.testbed import Testbed
from finefield.methods.base import Estimate, PosedProblem
from finefield.runs import identity
from finefield.runs.job import Job, LoadedModel
from finefield.runs.memory import in_memory
from finefield.runs.result import Record, maps_of, result_of
from finefield.settings import Cells, Region, Settings, check_number

BYTES_PER_CELL = 600  # up to 150 maps: inputs, amplitudes, kernels and padded spectra
BYTES_PER_STATION = 2200  # its neighbours and their covariances


@dataclass(frozen=True)
class Network:
    """Synthetic stations."""

    density: float = 1.0  # percent of the region's cells
    layout: str = "random"
    noise: float = 0.0  # added to the true values
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("density, in percent,", self.density, 0, 50)
        check_number("noise", self.noise, 0, 10)
        if self.layout not in LAYOUTS:
            raise InputError(f"There is no layout {self.layout!r}. Choose {', '.join(LAYOUTS)}.")


@dataclass(frozen=True)
class Table:
    """Real stations. Two tables are equal if their contents are."""

    rows: pd.DataFrame = field(compare=False, repr=False)
    digest: str
    code: str = field(compare=False, repr=False)  # Python that reads the rows again

    @classmethod
    def of(cls, rows: pd.DataFrame, code: str = "") -> Table:
        return cls(rows, identity.digest(identity.of_table(rows), rows.attrs.get("unzoned")), code)


@dataclass(frozen=True)
class Edits:
    """Changes to a network, by row and column of the whole grid."""

    # The third number is what the station reads above `Trial._expected`.
    added: tuple[tuple[int, int, float], ...] = ()
    removed: tuple[tuple[int, int], ...] = ()


NO_EDITS = Edits()


@dataclass(frozen=True, eq=False)
class Task:
    """A trial with one set of stations."""

    trial: Trial
    stations: pd.DataFrame  # of this date
    cells: np.ndarray  # (station, 2), on the whole grid
    problem: PosedProblem

    def result(self, estimate: Estimate, settings: Settings) -> xr.Dataset:
        """An estimate that `settings` gave, as `Trial.downscale` would return it."""
        options = vars(settings) | {"represents": self.problem.settings.represents}
        job = self.trial.job.with_(**vars(self.trial.settings(**options)))
        maps = maps_of(job, self.problem.case, estimate, job.domain.region)
        maps = {name: values[..., None, :, :] for name, values in maps.items()}
        record = Record.of(self.problem, estimate, {})
        return result_of(job, maps, [record], job.table(self.stations))

    @property
    def nbytes(self) -> int:
        """An upper estimate, with the trial that it keeps alive and all that solving leaves."""
        stations = len(self.stations)
        matrices = 4 * min(stations, MOST_DENSE_STATIONS) ** 2 + BYTES_PER_STATION * stations
        return self.trial.nbytes + matrices

    @cached_property
    def station_error(self) -> float:
        """A typical station's, in the model's space: as it was stated, or else as estimated."""
        stated, stations = self.problem.settings.obs_error, self.problem.stations
        if not stations:
            return USUAL_ERROR if stated is None else stated
        return float(stations.fit.variance.median().sqrt())

    @cached_property
    def observed(self) -> np.ndarray:
        """(y, x) of the region: True at the stations."""
        observed = np.zeros(self.trial.heights.shape, bool)
        cells = self.cells - self.trial.corner
        observed[*cells[((cells >= 0) & (cells < observed.shape)).all(axis=1)].T] = True
        return observed

    @property
    def spacing(self) -> float:
        """In km: the side of the square of land that each station has to itself."""
        cells = np.isfinite(self.trial.heights).sum()
        return self.trial.cell_side * float(np.sqrt(cells / max(self.observed.sum(), 1)))


@dataclass(frozen=True, eq=False)
class Trial:
    """A job of one date and region, which keeps its case for any number of tasks."""

    downscaler: LoadedModel
    data: Testbed | Inputs
    index: int  # of the date
    region: Region | Cells
    use_climatology: bool = True
    estimate_coarse_error: bool = False  # otherwise the methods are told a testbed's
    represents: str | None = None  # by default an analysis if the truth is a grid, and else the air

    @cached_property
    def inputs(self) -> Inputs:
        """Of this date alone."""
        data = self.data
        inputs = data.inputs(self.index) if isinstance(data, Testbed) else data.at(self.index)
        if self.use_climatology:
            return inputs
        return replace(inputs, climatology=None, climatology_spread=None)

    @cached_property
    def job(self) -> Job:
        job = Job(self.downscaler, self.inputs, self.settings())
        if job.domain.cells > MOST_CELLS:
            raise InputError(
                f"The region has {job.domain.cells:,} cells, and the limit is {MOST_CELLS:,}. "
                "Choose a smaller one."
            )
        return job

    @property
    def scene(self) -> Scene:
        return self.job.scene

    @cached_property
    def case(self) -> Case:
        return self.job.case()

    @cached_property
    def known_truth(self) -> xr.DataArray | None:
        truth = self.scene.truth()
        return None if truth is None or truth.isnull().all() else truth

    @property
    def truth(self) -> xr.DataArray:
        if self.known_truth is None:
            raise InputError("This needs a truth, and there is none for this date and region.")
        return self.known_truth

    @property
    def corner(self) -> tuple[int, int]:
        return self.scene.region[0].start, self.scene.region[1].start

    @cached_property
    def heights(self) -> np.ndarray:
        """(y, x) in metres; missing where there is no output."""
        present = self.case.conditioning.guess[self.case.region].isfinite().cpu().numpy()
        return np.where(
            present & self.scene.inside, self.scene.heights_in(self.scene.region), np.nan
        )

    @property
    def nbytes(self) -> int:
        return BYTES_PER_CELL * self.case.bilinear.numel()

    @property
    def cell_side(self) -> float:
        """In km: the geometric mean of a cell's height and width."""
        return float(np.prod(self.inputs.grid.cell_km(self.scene.region)) ** 0.5)

    def _stations_at(self, at: tuple[np.ndarray, ...], values: np.ndarray) -> pd.DataFrame:
        lon, lat = self.inputs.grid.lonlat(self.scene.region)
        values = values.clip(*self.downscaler.model.variable.plausible)
        return pd.DataFrame({"lon": lon[at], "lat": lat[at], "value": values})

    def _synthetic(self, network: Network) -> pd.DataFrame:
        if not network.density:
            return self._stations_at((np.zeros(0, int),) * 2, np.zeros(0))
        truth = self.truth.values
        rng = np.random.default_rng(seed_from(network.seed, self.region))
        noise = np.random.default_rng([network.seed, self.index]).normal(size=truth.shape)
        count = max(round(network.density / 100 * np.isfinite(truth + self.heights).sum()), 1)
        chosen = LAYOUTS[network.layout](
            np.where(np.isnan(truth), np.nan, self.heights), count, rng
        )
        at = np.unravel_index(chosen, truth.shape)
        return self._stations_at(at, (truth + network.noise * noise)[at])

    def cells_of(self, stations: pd.DataFrame) -> np.ndarray:
        places = self.inputs.grid.locate(stations["lon"].to_numpy(), stations["lat"].to_numpy())
        return np.nan_to_num(np.stack(places, axis=1), nan=-1).round().astype(int)

    def _expected(self, stations: pd.DataFrame) -> np.ndarray:
        """(y, x): the truth, or the prior mean, or without a coarse field the stations' mean."""
        if self.known_truth is not None:
            return self.known_truth.values
        mean = self.case.mean
        if not self.inputs.has_coarse:
            mean = self._posed(stations, None).posterior(1.0).mean
        return self.case.model.config.space.decode(mean)[self.case.region].cpu().numpy()

    def _posed(self, stations: pd.DataFrame, obs_error: float | None) -> PosedProblem:
        if stations.empty and not self.inputs.has_coarse:
            date = self.inputs.dates[0]
            raise InputError(
                "These maps are made from stations alone, and there is no reading in the region"
                f"{' for ' + date if date else ''}. Choose other stations, another region or "
                "another date."
            )
        job = self.job.with_(obs_error=obs_error)
        return job.problem(self.case, job.table(stations))

    def _edited(self, stations: pd.DataFrame, edits: Edits) -> pd.DataFrame:
        if edits.removed:
            kept = ~pd.MultiIndex.from_arrays(self.cells_of(stations).T).isin(edits.removed)
            stations = stations[kept]
        added = np.array(edits.added).reshape(-1, 3) - (*self.corner, 0)
        added = added[((added[:, :2] >= 0) & (added[:, :2] < self.heights.shape)).all(axis=1)]
        if len(added):
            at, base = tuple(added[:, :2].astype(int).T), self._expected(stations)
            new = self._stations_at(at, base[at] + added[:, 2]).assign(name="Added")
            new.attrs = stations.attrs  # `concat` keeps them only if they agree
            stations = pd.concat([stations, new], ignore_index=True)
        return stations

    def _current(self, table: Table) -> pd.DataFrame:
        """One row for each reading of this date; hourly ones have become their day's statistic."""
        with nullcontext() if self.inputs.has_coarse else reworded():
            rows = self.job.table(table.rows)
        rows = rows[rows["fate"] != Fate.AT_ANOTHER_TIME]
        rows = rows.assign(value=rows["value"].mask(rows["fate"] == Fate.TOO_FEW_READINGS))
        rows = rows[~(rows["part"] & rows.duplicated(["station", "fate"]))]
        rows = rows[(rows["step"] == 0) & (rows["fate"] != Fate.OUTSIDE_THE_REGION)]
        return rows.filter(["lon", "lat", "value", "elevation", "error", "name"])

    def stations(self, network: Network | Table, edits: Edits = NO_EDITS) -> pd.DataFrame:
        """As `Downscaler.downscale` takes them."""
        rows = self._synthetic(network) if isinstance(network, Network) else self._current(network)
        return self._edited(rows, edits).reset_index(drop=True)

    def task(
        self, network: Network | Table, obs_error: float | None, edits: Edits = NO_EDITS
    ) -> Task:
        stations = self.stations(network, edits)
        return Task(self, stations, self.cells_of(stations), self._posed(stations, obs_error))

    def settings(self, **options: Any) -> Settings:
        usual = "air" if self.inputs.truth is None else "analysis"
        options = {"represents": self.represents or usual, **options, "region": self.region}
        settings = Settings(**options)
        is_told = settings.coarse_error is None and not self.estimate_coarse_error
        if is_told and isinstance(self.data, Testbed):
            return replace(settings, coarse_error=self.data.coarse_error)
        return settings

    def downscale(self, stations: pd.DataFrame, **options: Any) -> xr.Dataset:
        """`Downscaler.downscale`, on this date and region."""
        return in_memory(self.job.with_(**vars(self.settings(**options))), stations)
