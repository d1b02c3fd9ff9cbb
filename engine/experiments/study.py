"""Many runs on many cases, kept in a folder as they finish, so that a rerun resumes."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from tqdm import tqdm

from finefield.core.noise import seed_from
from finefield.data.grids import grid_of
from finefield.downscaler import Downscaler
from finefield.errors import InputError
from finefield.experiments.measurements import measure
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Network, Trial
from finefield.files import replacing
from finefield.methods import METHODS, solve
from finefield.settings import Region, Settings

FORMAT_VERSION = 1
DENSITIES = (0.01, 0.1, 1.0, 5.0, 10.0)  # percent; those of Avireddy et al. (2026)
SWEEP_METHODS = ("sda", "kalman-sda")
SWEEP_DENSITIES = (0.01, 0.1, 0.5, 1.0, 5.0, 10.0)
SWEEP_STRENGTHS = (0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 20.0, 50.0)
EXACT_OBS_ERROR = 0.05  # what the methods assume of observations without noise
PAPER_OBS_ERROR = 0.5  # what sda and edm assume even then, as in Avireddy et al. (2026)


@dataclass(frozen=True)
class Protocol:
    """What every run of a study shares."""

    members: int = 4
    layout: str = "random"
    noise: float = 0.0
    obs_error: float | None = None  # by default the noise, or the constants above
    thresholds: tuple[float, ...] = ()  # by default each case's own 90th percentile
    estimate_coarse_error: bool = False

    def assumed_error(self, method: str) -> float:
        exact = PAPER_OBS_ERROR if method in ("sda", "edm") else EXACT_OBS_ERROR
        return (self.noise or exact) if self.obs_error is None else self.obs_error


@dataclass(frozen=True)
class Run:
    mask_seed: int
    density: float
    method: str
    guidance: float | Literal["auto"] = "auto"


def plan(
    methods: Sequence[str],
    densities: Sequence[float],
    strengths: Sequence[float | Literal["auto"]],
    mask_seeds: Sequence[int],
) -> list[Run]:
    """Every combination, but one run only for a method that has no λ."""
    for method in methods:
        for strength in strengths:
            Settings(method=method, guidance=strength)
    runs = (
        Run(seed, Network(density).density, method, strength if METHODS[method].guided else "auto")
        for seed in mask_seeds
        for density in densities
        for method in methods
        for strength in strengths
    )
    return list(dict.fromkeys(runs))


@dataclass(frozen=True, eq=False)
class Study:
    downscaler: Downscaler
    testbed: Testbed
    protocol: Protocol
    folder: Path

    def cases(
        self, regions: dict[str, Region], dates: Sequence[str], most_invalid: float
    ) -> Iterator[tuple[int, str, Region]]:
        """The fields and regions with values, less those whose missing share is too large."""
        if absent := set(dates) - {date for _, date in self.testbed.keys}:
            raise InputError(f"No truth is dated {min(absent)}. Write dates as 2011-09-30.")
        for index, (_, date) in enumerate(self.testbed.keys):
            if not dates or date in dates:
                missing = self.testbed.truth(index).isnull().values
                for name, region in regions.items():
                    share = missing[grid_of(self.testbed.terrain).cells_in(region)].mean()
                    if share <= most_invalid and share < 1:
                        yield index, name, region

    def _claim_folder(self) -> None:
        """Results made with other settings must never be mixed in."""
        testbed = self.testbed
        settings = {
            "format_version": FORMAT_VERSION,
            "model": self.downscaler.fingerprint,
            "factor": testbed.factor,
            "coarse_error": testbed.coarse_error,
            "climatology": testbed.usual is not None,
            **dataclasses.asdict(self.protocol),
        }
        path, text = self.folder / "protocol.json", json.dumps(settings, indent=2)
        if self.folder.is_file() or (not path.exists() and any(self.folder.glob("*"))):
            raise InputError(f"{self.folder} exists and is not a study. Choose a new folder.")
        if path.exists() and path.read_text() != text:
            raise InputError(
                f"{self.folder} holds a study with other settings or weights (see {path.name}). "
                "Choose a new folder."
            )
        with replacing(path) as draft:
            draft.write_text(text)

    def _digest(self, index: int) -> str:
        """Of a field's inputs, so that a changed file is not answered from the folder."""
        inputs = self.testbed.truth(index), self.testbed.terrain, self.testbed.climatology(index)
        parts = (np.nan_to_num(array.values).tobytes() for array in inputs if array is not None)
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def _compute(self, trial: Trial, pending: dict[Run, Path], bar: tqdm) -> None:
        protocol = self.protocol

        def posed_by(run: Run) -> tuple[Network, float]:
            # Each field gets its own stations, so that the cases are independent draws.
            seed = run.mask_seed * len(self.testbed.keys) + trial.index
            network = Network(run.density, protocol.layout, protocol.noise, seed)
            return network, protocol.assumed_error(run.method)

        for posed, runs in groupby(pending, posed_by):
            task = trial.task(*posed)
            for run in runs:
                settings = Settings(run.method, protocol.members, run.guidance)
                figures = measure(solve(task.problem, settings), task, protocol.thresholds)
                with replacing(pending[run]) as draft:
                    np.savez_compressed(draft, **figures)
                bar.update()

    def run(self, cases: Sequence[tuple[int, str, Region]], runs: Sequence[Run]) -> pd.DataFrame:
        """A row per case and run. Its `part` names the file that holds the run's arrays."""
        if not cases:
            raise InputError("No case is left: every region has too many missing cells.")
        Settings(members=self.protocol.members, obs_error=self.protocol.assumed_error(""))
        Network(layout=self.protocol.layout, noise=self.protocol.noise)
        self._claim_folder()
        rows: list[dict[str, Any]] = []
        with tqdm(total=len(cases) * len(runs), unit="run", mininterval=1) as bar:
            for index, name, region in cases:
                key = self._digest(index), index, len(self.testbed.keys), region
                parts = {
                    run: self.folder / "parts" / f"{seed_from(*key, run):x}.npz" for run in runs
                }
                pending = {run: path for run, path in parts.items() if not path.exists()}
                bar.update(len(runs) - len(pending))
                estimate = self.protocol.estimate_coarse_error
                trial = Trial(self.downscaler, self.testbed, index, region, True, estimate)
                self._compute(trial, pending, bar)
                series, date = self.testbed.keys[index]
                for run, path in parts.items():
                    with np.load(path) as part:
                        scores = dict(zip(part["names"].tolist(), part["scores"], strict=True))
                    case = {"series": series, "date": date, "region": name}
                    rows.append(case | dataclasses.asdict(run) | scores | {"part": path.name})
        return pd.DataFrame(rows).astype({"guidance": str})

    def total(self, rows: pd.DataFrame, name: str) -> np.ndarray:
        """The sum of one array over the runs in `rows`."""
        return np.sum(self.arrays(rows, name), axis=0)

    def arrays(self, rows: pd.DataFrame, name: str) -> list[np.ndarray]:
        found = []
        for file in rows["part"]:
            with np.load(self.folder / "parts" / file) as part:
                found.append(part[name].astype(float))
        return found
