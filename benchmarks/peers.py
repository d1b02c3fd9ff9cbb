"""Time and skill beside other samplers and PyKrige: python benchmarks/peers.py CONUS [PART ...]

It needs `pip install ".[benchmarks]"`. The cases are one test field in each of the benchmark's
four boxes, with 1% of the cells observed exactly. Ensembles have 8 members.
"""

import argparse
import copy
import itertools
import sys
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
from finefield.methods import METHODS, Method, solve

NEAR = 1.1  # a rival's CRPS over ours, up to which it counts as being as good
OVER_SIX_STEPS, OVER_AZULA, OVER_PYKRIGE = 2, 15, 5
SEARCH_MEMBERS = 2  # the fair CRPS is then noisier, but not biased


def open_trials(conus: Path) -> list[Trial]:
    fields = {path.stem: finefield.open_field(path) for path in sorted(conus.glob("test/*.nc"))}
    testbed = Testbed.of(fields, finefield.open_field(conus / "elevation.nc", "height"))
    model, regions = finefield.load_model(), enumerate(BENCHMARK_REGIONS.values())
    return [Trial(model, testbed, 2 * number, region) for number, region in regions]


def skill(trials: list[Trial], method: str, obs_error: float, members: int = 8) -> dict:
    found = []
    for trial in trials:
        task = trial.task(Network(1.0), obs_error)
        estimate = solve(task.problem, finefield.Settings(method, members, "auto"))
        found.append(measure(estimate, task, ()))
    crps = np.mean([dict(zip(f["names"], f["scores"], strict=True))["crps"] for f in found])
    least, most = spectrum_ratios(np.sum([f["spectra"] for f in found], axis=0))
    return {"CRPS": crps, "least power": least, "most power": most}


def cold(trials: list[Trial], method: str, obs_error: float) -> float:
    """Whole calls, from labelled arrays to the dataset."""
    options = {"method": method, "obs_error": obs_error, "guidance": "auto"}
    calls = [(trial, trial.stations(Network(1.0))) for trial in trials]
    return float(np.mean([timed(lambda t=t, s=s: t.downscale(s, **options))[0] for t, s in calls]))


def with_a_full_size_denoiser(trial: Trial) -> Trial:
    """The six-step sampler was designed with 0.7 M parameters on single cells. Untrained."""
    model = copy.deepcopy(trial.downscaler.model)
    shape = Architecture(denoiser_widths=(32, 48, 64, 96))
    unet, inputs = UNet(shape.denoiser_widths, EMBEDDED), model.denoiser.context.in_channels
    model.denoiser = DenoiserNetwork(unet, inputs, shape, patch=1)
    model.to(memory_format=torch.channels_last)
    return Trial(finefield.Downscaler(model), trial.data, trial.index, trial.region)


def search_azula(trials: list[Trial], ours: float) -> dict[str, float]:
    """Settings with their assumed error: the best of DPS, and the cheapest that is near ours.

    If none is near, the best of all stands in, and its time is a lower bound.
    """
    found: dict[tuple[str, float], float] = {}
    settings = sorted(rivals.azula_methods().items(), key=lambda item: item[1][0])
    for _, tier in itertools.groupby(settings, lambda item: item[1][0]):
        for name, (_, method) in tier:
            METHODS[name] = method
            for error in (EXACT_OBS_ERROR, 0.25)[: 1 + name.startswith("MMPS")]:  # DPS takes none
                found[name, error] = skill(trials, name, error, SEARCH_MEMBERS)["CRPS"]
        best = min(found, key=found.get)
        print(f"The best of {len(found)} settings: {best}, {found[best]:.3f}", flush=True)
        if found[best] <= NEAR * ours:
            break
    return dict([min((key for key in found if key[0].startswith("DPS")), key=found.get), best])


def samplers(trials: list[Trial]) -> bool:
    METHODS["six steps"] = Method("", rivals.six_step, is_ensemble=True, guided=True)
    errors = {"kalman-sda": EXACT_OBS_ERROR, "six steps": EXACT_OBS_ERROR, "sda": PAPER_OBS_ERROR}
    errors |= search_azula(trials, skill(trials, "kalman-sda", EXACT_OBS_ERROR)["CRPS"])
    rows = {m: {"seconds": cold(trials, m, e), **skill(trials, m, e)} for m, e in errors.items()}
    azula, large = list(rows)[-1], list(map(with_a_full_size_denoiser, trials))
    rows["six steps, full size"] = {"seconds": cold(large, "six steps", EXACT_OBS_ERROR)}
    table = pd.DataFrame(rows).T
    ratios = table["over ours"] = table["seconds"] / table["seconds"].iloc[0]
    print(table.round(3).to_string(na_rep=""))
    return ratios["six steps"] >= OVER_SIX_STEPS and ratios[azula] >= OVER_AZULA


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
    parts = {part.__name__: part for part in (samplers, pykrige)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conus", type=Path, help="It holds elevation.nc and test/.")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    arguments = parser.parse_args()
    trials = open_trials(arguments.conus)
    met = [parts[name](trials) for name in arguments.parts]
    sys.exit(int(not all(met)))
