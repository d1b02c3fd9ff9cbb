"""What a dashboard explores: a shipped sample, or the files that the server was started with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.app.dashboard.projection import SAMPLE, ServedProjection
from finefield.app.dashboard.scenes import SCENES, Lesson
from finefield.app.plots.geography import Chart
from finefield.app.plots.layers import overview
from finefield.app.plots.naming import quantity_name
from finefield.data.inputs import Inputs
from finefield.data.places import Grid
from finefield.downscaler import Downscaler, load_model
from finefield.experiments.sample import REGIONS, load_sample
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Table
from finefield.methods import METHODS
from finefield.settings import Cells, Region
from finefield.variables import Variable
from finefield.zones.reading import Zones

CODE = "model, data = finefield.load_model({model!r}), finefield.load_sample({variable!r})"
SAMPLES: dict[str, dict[str, Any]] = {
    "temperature": {
        "about": "NOAA forecasts of the daily maximum serve as the truth; the model never trained "
        "on them. The coarse field is their 16 × 16 block mean plus a seeded smooth error of "
        "0.8 K. A day's climatology is the mean of the other three, which knows more than a real "
        "one would.",
        "regions": REGIONS,
        "threshold": 28.0,
        "threshold_range": (0.0, 45.0),
        "scenes": SCENES,
    },
    "precipitation": {
        "about": "Hurricane Florence, from NOAA's Stage IV analysis. The coarse field is its 4 × 4 "
        "block mean with a seeded error. The model trained on daily totals only, which are "
        "smoother than these hours.",
        "regions": {"Carolinas": (-81.0, 32.0, -74.5, 38.0)},
        "threshold": 10.0,
        "threshold_range": (0.0, 60.0),
        "opening_day": 16,
    },
}
STATION_CODE = """sample = finefield.load_sample('stations')
model, data = finefield.load_model('temperature'), sample.inputs(sample.{})"""
# By the sample's name: its table, the opening month, and a threshold that divides its map.
STATION_SAMPLES = {
    "station minima": ("minima", "1992-01-01", -15.0),
    "station maxima": ("maxima", "1990-07-01", 28.0),
}
ABOUT_STATIONS = """Real stations in and around Colorado, on which no model trained. There is no
coarse field: the first guess is the readings' median, moved by 6.5 K/km."""


@dataclass(frozen=True, eq=False)
class ServedData:
    """Its fields lie on the output grid, and are read only when they are needed."""

    downscaler: Downscaler
    data: Testbed | Inputs
    identity: str  # changes whenever the model or a file does
    code: str  # Python that sets `model` and `data`
    about: str
    dates: list[str]
    regions: dict[str, Region | Cells]  # the first is the opening view's
    threshold: float
    threshold_range: tuple[float, float]
    name: str = ""  # of a shipped sample
    folders: tuple[Path, ...] = ()  # of the server's files, which visitors are not told
    opening_day: int = 0
    archive: xr.DataArray | None = None  # the truths, for local percentiles
    stations: Table | None = None
    population: xr.DataArray | None = None  # people per cell
    humidity: xr.DataArray | None = None
    projection: ServedProjection = SAMPLE
    zones: Zones | None = None
    # From "minimum" or "maximum" and the hour at which its day starts: its inputs and stations.
    open_extreme: Callable[[str, float], tuple[Inputs, pd.DataFrame | None]] | None = None
    scenes: dict[str, Lesson] = field(default_factory=dict)

    @property
    def is_testbed(self) -> bool:
        return isinstance(self.data, Testbed)

    @cached_property
    def inputs(self) -> Inputs:
        """For a testbed, those of its first date."""
        return self.data.inputs(0) if isinstance(self.data, Testbed) else self.data

    @property
    def variable(self) -> Variable:
        return self.downscaler.model.variable

    @property
    def grid(self) -> Grid:
        return self.inputs.grid

    @cached_property
    def chart(self) -> Chart:
        return Chart.of(self.grid)

    @property
    def terrain(self) -> xr.DataArray:
        return self.inputs.terrain

    @property
    def has_truth(self) -> bool:
        return self.inputs.truth is not None

    @property
    def has_coarse(self) -> bool:
        return self.inputs.has_coarse

    @property
    def methods(self) -> list[str]:
        return [name for name, method in METHODS.items() if method.alone or self.has_coarse]

    @property
    def six_maps(self) -> list[str]:
        return overview(self.has_truth, self.has_coarse)

    @cached_property
    def quantity(self) -> str:
        """Such as "Daily maximum temperature"."""
        return quantity_name(self.times(list(range(len(self.dates)))), self.variable)

    @property
    def has_period(self) -> bool:
        return len(self.dates) > 1

    def times(self, days: list[int]) -> xr.DataArray:
        """A field that has the time coordinates of these dates."""
        series = self.archive if self.is_testbed else self.inputs.coarse
        assert series is not None
        return series.isel(time=days, missing_dims="ignore")


def sample_source(model: str = "temperature") -> ServedData:
    """The sample of a model's variable."""
    downscaler = load_model(model)
    variable = downscaler.model.variable.name
    sample = load_sample(variable)
    archive = xr.concat(sample.truths.values(), "time", coords="different", compat="equals")
    return ServedData(
        downscaler,
        sample,
        identity=f"sample {downscaler.identity}",
        code=CODE.format(model=Path(model).name, variable=variable),
        dates=[date for _, date in sample.keys],
        archive=archive,
        name=variable,
        **SAMPLES[variable],
    )


def station_source(name: str) -> ServedData:
    """One of `STATION_SAMPLES`."""
    (table, date, threshold), sample = STATION_SAMPLES[name], load_sample("stations")
    downscaler, rows = load_model(), getattr(sample, table)
    data = sample.inputs(rows)

    def open_extreme(statistic: str, _: float) -> tuple[Inputs, pd.DataFrame]:
        own = sample.minima if statistic == "minimum" else sample.maxima
        return sample.inputs(own), own

    return ServedData(
        downscaler,
        data,
        identity=f"{name} {downscaler.identity}",
        code=STATION_CODE.format(table),
        about=ABOUT_STATIONS,
        dates=data.dates,
        regions={"Whole grid": (-109.6, 36.4, -100.9, 41.6), "Mountains": (-108.5, 37, -104.5, 41)},
        threshold=threshold,
        threshold_range=(-30.0, 40.0),
        name=name,
        opening_day=data.dates.index(date),
        stations=Table.of(rows, f"Table.of(sample.{table})"),
        open_extreme=open_extreme,
    )
