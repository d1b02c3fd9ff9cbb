"""Time and skill beside other samplers and PyKrige: python benchmarks/peers.py CONUS [PART ...]

It needs `pip install ".[benchmarks]"`. The cases are one test field in each of the benchmark's
four boxes, with 1% of the cells observed exactly. Ensembles have 8 members. Each part takes under
three minutes on two cores, unless --full-search is given.
"""

import argparse
import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rivals
import torch
from cases import timed

import finefield
from finefield.core.config import Architecture
from finefield.core.networks.denoiser import EMBEDDED, DenoiserNetwork
from finefield.core.networks.unet import UNet
from finefield.experiments.measurements import measure, spectrum_ratios
from finefield.experiments.sample import BENCHMARK_REGIONS
from finefield.experiments.study import EXACT_OBS_ERROR, PAPER_OBS_ERROR
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Network, Trial
from finefield.methods import METHODS, Estimate, Method, solve

OURS = "kalman-flow"
OVER_SIX_STEPS, OVER_AZULA, OVER_PYKRIGE = 2, 5, 5
SEARCH_MEMBERS = 2  # the fair CRPS is then noisier, but not biased


def open_trials(conus: Path, share: float) -> list[Trial]:
    """`share` is how much of each box's sides is kept."""
    fields = {path.stem: finefield.open_field(path) for path in sorted(conus.glob("test/*.nc"))}
    testbed = Testbed.of(fields, finefield.open_field(conus / "elevation.nc", "height"))
    model, trials = finefield.load_model(), []
    for number, (west, south, east, north) in enumerate(BENCHMARK_REGIONS.values()):
        region = west, south, west + share * (east - west), south + share * (north - south)
        trials.append(Trial(model, testbed, 2 * number, region))
    trials[0].downscale(trials[0].stations(Network(1.0)), members=2)  # libraries set themselves up
    return trials


def scored(trials: list[Trial], method: str, obs_error: float, density: float = 1.0, **options):
    """The time of whole calls, from labelled arrays to the dataset, and their skill."""
    found, seconds = [], []
    for trial in trials:
        task = trial.task(Network(density), obs_error)
        call = partial(trial.downscale, task.stations, method=method, obs_error=obs_error)
        elapsed, result = timed(partial(call, **options), least=0.5)
        maps = (torch.tensor(result[name].values) for name in ("posterior_mean", "ensemble"))
        found.append(measure(Estimate(*maps), task, ()))
        seconds.append(elapsed)
    crps = np.mean([dict(zip(f["names"], f["scores"], strict=True))["crps"] for f in found])
    least, most = spectrum_ratios(np.sum([f["spectra"] for f in found], axis=0))
    return {"seconds": np.mean(seconds), "CRPS": crps, "least power": least, "most power": most}


def with_a_full_size_denoiser(trial: Trial) -> Trial:
    """The six-step sampler was designed with 0.7 M parameters on single cells. Untrained."""
    model = copy.deepcopy(trial.downscaler.model)
    shape = Architecture(denoiser_widths=(32, 48, 64, 96))
    unet, inputs = UNet(shape.denoiser_widths, EMBEDDED), model.denoiser.context.in_channels
    model.denoiser = DenoiserNetwork(unet, inputs, shape.denoiser_widths, patch=1)
    model.to(memory_format=torch.channels_last)
    return Trial(finefield.Downscaler(model), trial.data, trial.index, trial.region)


def search_azula(trials: list[Trial], is_full: bool) -> dict[str, float]:
    """The best setting of DPS and that of MMPS, each with its assumed error.

    The short search keeps to the most steps and iterations, where the full one found its best.
    """
    found: dict[tuple[str, float], float] = {}
    cases = trials if is_full else trials[:2]
    for name, method in rivals.azula_methods(is_full).items():
        METHODS[name] = method
        for error in (EXACT_OBS_ERROR, 0.25) if name.startswith("MMPS") else (EXACT_OBS_ERROR,):
            found[name, error] = scored(cases, name, error, members=SEARCH_MEMBERS)["CRPS"]
    print(f"Tried {len(found)} settings of azula on {len(cases)} cases.", flush=True)
    kinds = ([key for key in found if key[0].startswith(kind)] for kind in ("DPS", "MMPS"))
    return dict(min(keys, key=found.get) for keys in kinds)


def compared(rows: dict[str, dict]) -> pd.DataFrame:
    table = pd.DataFrame(rows).T
    table["over the first"] = table["seconds"] / table["seconds"].iloc[0]
    print(table.round(3).to_string(na_rep=""))
    return table


def azula(trials: list[Trial], is_full: bool = False) -> bool:
    """Ours must beat azula's best CRPS in a fifth of its time.

    azula runs the denoiser that `kalman-sda` does. `kalman-flow` needs its own network, since its
    noise is not white.
    """
    theirs = search_azula(trials, is_full)
    errors = dict.fromkeys((OURS, "kalman-sda"), EXACT_OBS_ERROR) | theirs
    table = compared({method: scored(trials, method, error) for method, error in errors.items()})
    best = table.loc[table.loc[list(theirs), "CRPS"].idxmin()]
    return table.loc[OURS, "CRPS"] < best["CRPS"] and best["over the first"] >= OVER_AZULA


def stability(trials: list[Trial]) -> bool:
    """With exact stations, no λ may leave our sampler's CRPS above that of its prior."""
    crps = partial(scored, trials, OURS, EXACT_OBS_ERROR)
    prior = crps(guidance=0)["CRPS"]
    rows = {d: {g: crps(d, guidance=g)["CRPS"] for g in (0.1, 1, 50)} for d in (0.1, 1, 10)}
    table = pd.DataFrame(rows).rename_axis(index="λ", columns="density") / prior
    print(f"The CRPS over the prior's, which is {prior:.3f}:\n{table.round(3)}")
    return bool(table.max(axis=None) <= 1)


def six_steps(trials: list[Trial]) -> bool:
    METHODS["six steps"] = Method("", rivals.six_step, is_ensemble=True, guided=True)
    errors = {"kalman-sda": EXACT_OBS_ERROR, "six steps": EXACT_OBS_ERROR, "sda": PAPER_OBS_ERROR}
    rows = {method: scored(trials, method, error) for method, error in errors.items()}
    large = scored(list(map(with_a_full_size_denoiser, trials)), "six steps", EXACT_OBS_ERROR)
    rows["six steps, full size"] = {"seconds": large["seconds"]}
    return compared(rows).loc["six steps", "over the first"] >= OVER_SIX_STEPS


def _means_at(trial: Trial, density: float) -> dict[str, float]:
    def mean(problem, **options) -> np.ndarray:
        return solve(problem, finefield.Settings(**options), quick=True).mean.numpy()

    def posed():
        return trial.task(Network(density), EXACT_OBS_ERROR).problem

    problem, truth = posed(), trial.truth.values
    mean(problem)
    ours, field = timed(lambda: mean(posed()))
    theirs, kriged = timed(lambda: mean(problem, method="kriging"))
    return {
        "new λ": timed(lambda: mean(problem, guidance=2))[0],
        "new density": ours,
        "PyKrige": theirs,
        "our RMSE": np.sqrt(np.nanmean((field - truth) ** 2)),
        "its RMSE": np.sqrt(np.nanmean((kriged - truth) ** 2)),
    }


def pykrige(trials: list[Trial]) -> bool:
    """The mean after a change, on an open case. Only ours pays for posing the stations."""
    means = {d: pd.DataFrame(_means_at(t, d) for t in trials).mean() for d in (0.1, 1, 5, 10)}
    table = pd.DataFrame(means).T
    ratios = table[["new λ", "new density"]].rdiv(table["PyKrige"], axis=0).add_suffix(", ratio")
    print(table.join(ratios).round(3).to_string())
    return bool(ratios.loc[1].min() >= OVER_PYKRIGE)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (azula, stability, six_steps, pykrige)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conus", type=Path, help="It holds elevation.nc and test/.")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--full-search", action="store_true", help="Try 128 settings of azula.")
    parser.add_argument("--share", type=float, default=1.0, help="Of each box's sides, to try it.")
    arguments = parser.parse_args()
    parts["azula"] = partial(azula, is_full=arguments.full_search)
    trials = open_trials(arguments.conus, arguments.share)
    met = [parts[name](trials) for name in arguments.parts]
    sys.exit(int(not all(met)))
