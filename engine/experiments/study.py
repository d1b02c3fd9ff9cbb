"""Many runs on many cases, kept in a folder as they finish, so that a rerun resumes."""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from tqdm import tqdm

from finefield.core.noise import seed_from
from finefield.data import times
from finefield.data.grids import grid_of
from finefield.errors import InputError
from finefield.experiments.measurements import measure
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Network, Trial
from finefield.files import replacing, resumable
from finefield.methods import method_named, solve
from finefield.runs import identity
from finefield.runs.job import LoadedModel
from finefield.settings import Region, Settings

FORMAT_VERSION = 1
DENSITIES = (0.01, 0.1, 1.0, 5.0, 10.0)  # percent; those of Avireddy et al. (2026)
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

    def __post_init__(self) -> None:
        Network(layout=self.layout, noise=self.noise)  # these two raise if a value is out of range
        Settings(members=self.members, obs_error=self.assumed_error("kalman"))

    def assumed_error(self, method: str) -> float:
        exact = PAPER_OBS_ERROR if method in ("sda", "edm") else EXACT_OBS_ERROR
        return (self.noise or exact) if self.obs_error is None else self.obs_error


@dataclass(frozen=True)
class Run:
    """Its `repr` and its `changes` name its file, so neither may change."""

    mask_seed: int  # of the stations, and of the members
    density: float
    method: str
    guidance: float | Literal["auto"] = "auto"
    # Fields of the protocol or settings of the sampler, with this run's own values.
    changes: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), repr=False)

    def __post_init__(self) -> None:
        Network(self.density)  # these two raise if a value is out of range
        self.settings(Protocol())

    @classmethod
    def of(cls, method: str, seed: int, density: float = 1.0, **changes: Any) -> Run:
        """Without the changes that the method ignores, so that they cannot repeat the run."""
        own = method_named(method)
        heeded = {"layout", "noise", "obs_error", *own.options}
        if own.is_ensemble:
            heeded.add("members")
        guidance: Any = changes.get("guidance", "auto") if own.guided else "auto"
        kept = sorted((name, value) for name, value in changes.items() if name in heeded)
        return cls(seed, density, method, guidance, tuple(kept))

    def protocol(self, shared: Protocol) -> Protocol:
        return dataclasses.replace(shared, **{n: v for n, v in self.changes if n in vars(shared)})

    def settings(self, shared: Protocol) -> Settings:
        sampler = {name: value for name, value in self.changes if name not in vars(shared)}
        members = self.protocol(shared).members
        return Settings(self.method, members, self.guidance, self.mask_seed, **sampler)

    @property
    def columns(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "changes"}
        return own | dict(self.changes)


def plan(
    methods: Sequence[str],
    densities: Sequence[float],
    strengths: Sequence[float | Literal["auto"]],
    mask_seeds: Sequence[int] = (0,),
) -> list[Run]:
    """Every combination, but one run only for a method that has no λ."""
    runs = (
        Run.of(method, seed, density, guidance=strength)
        for seed in mask_seeds
        for density in densities
        for method in methods
        for strength in strengths
    )
    return list(dict.fromkeys(runs))


@dataclass(frozen=True, eq=False)
class Study:
    downscaler: LoadedModel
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

    def _claim_folder(self) -> dict[str, Any]:
        """Starts the folder, or checks that it holds this study. Gives its protocol.json."""
        ours = {
            "format_version": FORMAT_VERSION,
            **self.downscaler.identity,
            "factor": "real" if self.testbed.is_real else self.testbed.factor,
            "coarse_error": self.testbed.coarse_error,
            "climatology": self.testbed.usual is not None,
            **dataclasses.asdict(self.protocol),
        }
        path, text = self.folder / "protocol.json", json.dumps(ours, indent=2)
        if self.folder.is_file() or (not path.exists() and any(self.folder.glob("*"))):
            raise InputError(f"{self.folder} exists and is not a study. Choose a new folder.")
        if not path.exists():
            with replacing(path) as draft:
                draft.write_text(text)
        ours, stored = json.loads(text), json.loads(path.read_text())
        # Another release spells the same config in its own way, and the first stored none.
        is_ours = stored.get("release") == ours["release"]
        ignored = () if is_ours else ("release", "model config")
        if changed := [n for n in identity.differences(ours, ours | stored) if n not in ignored]:
            raise InputError(
                f"{self.folder} holds a study with other settings or weights "
                f"({', '.join(changed)}; see {path.name}). Choose a new folder."
            )
        if not is_ours:
            tqdm.write(f"The runs in {self.folder} were made by another release.", sys.stderr)
        return stored

    def _digest(self, index: int, stored: dict[str, Any]) -> str:
        """Of a field's inputs, so that a changed file is not answered from the folder."""
        arrays = [array for array in self.testbed.arrays(index) if array is not None]
        truth = arrays[0]
        if "release" not in stored:  # the first release named its parts by the values alone
            values = b"".join(np.nan_to_num(array.values).tobytes() for array in arrays)
            return hashlib.sha256(values).hexdigest()
        axes = [array[dim] for array in arrays for dim in array.dims if dim != "time"]
        facts = (
            times.dates_of(truth),
            times.statistic_of(truth),
            [a.attrs.get("units") for a in arrays],
        )
        return identity.digest(facts, *(array.values.tobytes() for array in (*arrays, *axes)))

    def _compute(self, trial: Trial, pending: dict[Run, Path], bar: tqdm) -> None:
        def posed_by(run: Run) -> tuple[Network, float]:
            protocol = run.protocol(self.protocol)
            # Each field gets its own stations, so that the cases are independent draws.
            seed = run.mask_seed * len(self.testbed.keys) + trial.index
            network = Network(run.density, protocol.layout, protocol.noise, seed)
            return network, protocol.assumed_error(run.method)

        for posed, runs in groupby(pending, posed_by):
            task = trial.task(*posed)
            for run in runs:
                estimate = solve(task.problem, run.settings(self.protocol))
                figures = measure(estimate, task, self.protocol.thresholds)
                with replacing(pending[run]) as draft:
                    np.savez_compressed(draft, **figures)
                bar.update()

    def run(self, cases: Sequence[tuple[int, str, Region]], runs: Sequence[Run]) -> pd.DataFrame:
        """A row per case and `run`. Its `part` is the file that holds the run's arrays."""
        if not cases:
            raise InputError("No case is left: every region has too many missing cells.")
        stored = self._claim_folder()
        rows: list[dict[str, Any]] = []
        with (
            resumable(),
            tqdm(total=len(cases) * len(runs), unit="run", mininterval=1, disable=None) as bar,
        ):
            for index, name, region in cases:
                key = self._digest(index, stored), index, len(self.testbed.keys), region
                parts = {
                    run: self.folder / "parts" / f"{seed_from(*key, run, *run.changes):x}.npz"
                    for run in runs
                }
                pending = {run: path for run, path in parts.items() if not path.exists()}
                if pending and stored.get("release") != identity.of_code():
                    raise InputError(
                        f"{self.folder} holds a study by another release of Finefield, which can "
                        "be reported again but not added to. Choose a new folder."
                    )
                bar.update(len(runs) - len(pending))
                estimate = self.protocol.estimate_coarse_error
                trial = Trial(self.downscaler, self.testbed, index, region, True, estimate)
                self._compute(trial, pending, bar)
                series, date = self.testbed.keys[index]
                for run, path in parts.items():
                    with np.load(path) as part:
                        scores = dict(zip(part["names"].tolist(), part["scores"], strict=True))
                    case = {"series": series, "date": date, "region": name}
                    rows.append(case | run.columns | scores | {"run": run, "part": str(path)})
        table, model = pd.DataFrame(rows).astype({"guidance": str}), self.downscaler
        return table.assign(model=model.name, fingerprint=model.fingerprint)


def stored_arrays(rows: pd.DataFrame, name: str) -> list[np.ndarray]:
    """One array of each run in some rows of `Study.run`."""
    found = []
    for file in rows["part"]:
        with np.load(file) as part:
            found.append(part[name].astype(float))
    return found


def stored_total(rows: pd.DataFrame, name: str) -> np.ndarray:
    return np.sum(stored_arrays(rows, name), axis=0)
