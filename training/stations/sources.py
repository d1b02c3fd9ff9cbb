"""One source's readings, with the network's inputs at each station, split for validation."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.data import fields, times
from finefield.data.domain import Domain
from finefield.data.input_files import located, open_files, open_inputs
from finefield.data.inputs import Inputs
from finefield.data.readings import ELEVATIONS
from finefield.data.station_report import Fate
from finefield.data.stations import checked_table
from finefield.data.stations_alone import inputs_at, timeline_of
from finefield.data.tables import read_stations
from finefield.errors import InputError, Option
from finefield.settings import Preparation, Settings
from finefield.training.recipe import TrainingSource
from finefield.training.splits import checksum, in_box, split_days
from finefield.variables import TEMPERATURE

# The terrain is also averaged to these sizes, in km, so that the network serves coarser ones too.
COARSER_KM = (2.0, 4.0)
HIGHEST_CLIMB = 1.0  # km; a station further from its cell's height is in the wrong place
HELD_OUT_SHARE = 0.2  # of the stations, which validate a source that names no box
FEWEST_READINGS = 5  # at one time


class Ground(NamedTuple):
    """What one terrain says at each station."""

    heights: Tensor  # (station,): of its cell, in km; NaN if it has none
    landform: Tensor  # (10, station)
    cell_km: float


# Whole terrains with their heights in km, by their files and resolution. Sources often share them.
Terrains = dict[tuple[object, float | None], tuple[Domain, np.ndarray]]


def _ground(domain: Domain, heights: np.ndarray, places: pd.DataFrame) -> Ground:
    found = domain.fine.locate(places["lon"].to_numpy(), places["lat"].to_numpy())
    rows, columns = (
        a.round().clip(0, n - 1).astype(int) for a, n in zip(found, heights.shape, strict=True)
    )
    landform = domain.landform.at(torch.from_numpy(rows)[None], torch.from_numpy(columns)[None])
    side = float(np.prod(domain.cell_km) ** 0.5)
    return Ground(torch.from_numpy(heights[rows, columns]), landform[:, 0], side)


class StationSource:
    """`training` and `validation` are its time steps; `held_out` marks stations never trained on.

    A source with a `validation_box` is validated at all times on the stations there. Any other
    keeps back both its validation days and a fifth of its stations, since the network must serve
    other days and other places. With `splits`, the latest days validate a source that names none.
    """

    def __init__(
        self, source: TrainingSource, folder: Path, splits: bool, terrains: Terrains
    ) -> None:
        assert source.stations
        self.source, self.label = source, str(source.stations)
        self.files = located({r: f for r, f in source.files.items() if r != "truth"}, folder)
        self.paths = [folder / path for path in (source.stations, source.station_places) if path]
        places = self.paths[1] if source.station_places else None
        self.observations = read_stations(self.paths[0], source.hints, places=places)
        self.settings = Settings(statistic=source.statistic)
        self._own = {role: file for role, file in self.files.items() if "coarse" not in role}
        self.inputs = open_inputs(
            self._own, TEMPERATURE, source.preparation, self.observations, self.settings
        )
        domain = Domain.of(self.inputs, region=None, stride=1)
        self.statistic, self.moment = domain.statistic(self.settings), domain.moment(self.settings)
        if not times.is_dated(self.inputs.coarse):
            raise InputError(f"{self.label} needs dates, to be split by them.")
        if self.statistic == "point" and self.moment != "point":
            raise InputError(
                f"Say what the readings of {self.label} are: ", Option("statistic"), "."
            )
        self._gather(checked_table(self.observations, domain, self.settings), terrains)
        self._split(splits)

    def _ground(self, terrains: Terrains, resolution: float | None) -> Ground:
        if (key := (tuple(self._own.items()), resolution)) not in terrains:
            grids, how = open_files(self._own, TEMPERATURE), Preparation(resolution=resolution)
            inputs = inputs_at(timeline_of(self.inputs.at([0])), how, **grids)
            heights = fields.read_heights(inputs.terrain, "The terrain") / 1000
            terrains[key] = Domain.of(inputs, region=None, stride=1), heights
        return _ground(*terrains[key], self.places)

    def _gather(self, table: pd.DataFrame, terrains: Terrains) -> None:
        table = table[table["fate"] == Fate.USED].drop_duplicates(["station", "step"])
        table = table.assign(
            elevation=table["elevation"].where(table["elevation"].between(*ELEVATIONS))
        )
        sites = table.groupby(["lon", "lat", "elevation"], dropna=False)
        self.places = sites.size().index.to_frame(index=False)
        own = self._ground(terrains, self.source.preparation.resolution)
        coarser = [km for km in COARSER_KM if km > 1.5 * own.cell_km]
        self.grounds = [own, *(self._ground(terrains, km) for km in coarser)]
        stated = torch.tensor(self.places["elevation"].to_numpy(np.float32)) / 1000
        self.heights = stated.where(stated.isfinite(), own.heights)
        usable = (self.heights - own.heights).abs() < HIGHEST_CLIMB
        usable &= torch.stack([ground.heights for ground in self.grounds]).isfinite().all(0)
        table = table.assign(site=sites.ngroup())
        self.readings = {
            int(step): (rows["site"].to_numpy(copy=True), rows["value"].to_numpy(np.float32))
            for step, rows in table[usable.numpy()[table["site"]]].groupby("step")
            if len(rows) >= FEWEST_READINGS
        }
        if not self.readings:
            raise InputError(
                f"{self.label} has no time with {FEWEST_READINGS} stations on the terrain."
            )

    def _split(self, splits: bool) -> None:
        source, self.days = self.source, np.array([date[:10] for date in self.inputs.dates])
        usable = np.isin(np.arange(len(self.days)), list(self.readings))
        self.training, self.validation = split_days(source, self.label, self.days, usable, splits)
        lon, lat = self.places["lon"].to_numpy(), self.places["lat"].to_numpy()
        self.held_out = in_box(lon, lat, source.validation_box)
        if source.validation_box and not source.validation:
            self.validation = self.training
        elif not source.validation_box and len(self.validation):
            count = round(HELD_OUT_SHARE * len(lon))
            self.held_out = np.random.default_rng(0).permutation(len(lon)) < count

    def with_coarse(self) -> Inputs:
        """Its real coarse field, on its terrain."""
        return open_inputs(self.files, TEMPERATURE, self.source.preparation)

    @property
    def step_hours(self) -> float:
        coarse = self.inputs.coarse
        return 1.0 if self.moment == "point" else float(coarse["period"].median()) / times.HOUR

    @property
    def read_as(self) -> str:
        lines = {"stations": self.observations.attrs["read_as"], **self.inputs.read_as}
        return "\n".join(f"Read {role.replace('_', ' ')}: {line}" for role, line in lines.items())

    def describe(self) -> str:
        paths = [*self.paths, *(path for file in self.files.values() for path in file.paths)]
        first, last = self.days[self.training[[0, -1]]]
        extent = f"{len(self.places)} stations, {self.statistic}, {first} to {last}"
        return f"{self.label}: {extent}, checksum {checksum(paths)}"
