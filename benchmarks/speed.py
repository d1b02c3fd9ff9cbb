"""Speed targets, as ratios measured in one run: python benchmarks/speed.py"""

import sys
import time
from collections.abc import Callable

import finefield
from finefield.experiments.sample import REGIONS
from finefield.experiments.study import SWEEP_DENSITIES, SWEEP_STRENGTHS
from finefield.experiments.trial import Network, Trial
from finefield.methods import solve

LEAST_RATIO = 15
REPEATS = 5


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> int:
    model, sample, region = finefield.load_model(), finefield.load_sample(), REGIONS["Rockies"]
    stations = Trial(model, sample, 0, region).task(Network(1.0), 0.5).stations
    inputs = sample.coarse(0), sample.terrain, region, stations

    def cold(method: str) -> float:
        """A whole call, which keeps nothing from the one before."""
        return seconds(lambda: model.downscale(*inputs, method=method))

    def heat_map() -> None:
        trial = Trial(model, sample, 0, region)
        for density in SWEEP_DENSITIES:
            problem = trial.task(Network(density, noise=0.5), 0.5).problem
            for strength in SWEEP_STRENGTHS:
                solve(problem, finefield.Settings(guidance=strength), quick=True)

    first, *later = (cold("kalman-sda") for _ in range(1 + REPEATS))
    default, paper = sorted(later)[REPEATS // 2], cold("sda")
    print("256 x 256 cells, 8 members, 1% observed")
    print(f"kalman-sda, first call in the process  {first:6.2f} s")
    print(f"kalman-sda, median of {REPEATS}                {default:6.2f} s")
    print(f"sda                                    {paper:6.2f} s")
    print(f"sda over kalman-sda                    {paper / default:6.1f} (target {LEAST_RATIO})")
    print(f"6 x 8 heat map of kalman-sda's RMSE    {seconds(heat_map):6.2f} s")
    return int(paper / default < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
