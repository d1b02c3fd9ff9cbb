"""Does downscaling keep a projection's mass and warming signal, and pass 4 K straight through?

python benchmarks/projection.py DATA/iberia-cordex [--every 12] [--variables temperature]
"""

import argparse
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

import finefield
from finefield.core import runtime
from finefield.data import fields
from finefield.data.inputs import Inputs
from finefield.data.reading import open_field
from finefield.projections import sample
from finefield.projections.periods import Period
from finefield.projections.run import DEFAULTS, project
from finefield.variables import VARIABLES

FACTOR = 4
PREFIXES = {"temperature": "tas", "precipitation": "pr"}
IBERIAN_PERIODS = (Period("historical", 1983, 2002), Period("rcp85", 2081, 2100))
MASS_TARGET, SIGNAL_TARGET, SHIFT_TARGET = 0.01, 0.001, 0.01  # %, K, K


def iberia(folder: Path, name: str) -> Inputs:
    """The CORDEX field as block means, to be brought back to its own grid without terrain."""
    fine = fields.canonical(open_field(folder / f"{PREFIXES[name]}_EUR-44_*.nc", name), name).load()
    fine = fine[:, *(slice(size - size % FACTOR) for size in fine.shape[1:])]
    coarse = fine.coarsen(dict.fromkeys(fine.dims[1:], FACTOR)).mean(keep_attrs=True)
    flat = xr.zeros_like(fine.isel(time=0, drop=True))
    flat.attrs = {"units": "m"}
    return Inputs.of(coarse, flat, variable=VARIABLES[name])


def shift_error(model: finefield.Downscaler, inputs: Inputs) -> float:
    """The largest departure from 4 K in any member's cell, over five times."""
    some = inputs.coarse[:: inputs.coarse.sizes["time"] // 5 + 1]
    runs = [
        model.run(Inputs.of(some.copy(data=some.values + shift), inputs.terrain), DEFAULTS)
        for shift in (0, 4)
    ]
    return float(abs(runs[1]["ensemble"] - runs[0]["ensemble"] - 4).max())


def measure(label: str, inputs: Inputs, periods: tuple[Period, ...], every: int) -> bool:
    model, started = finefield.load_model(inputs.variable.name), time.process_time()
    found = project(model, inputs, periods, every=every)
    steps, signals = sum(tally.steps for tally in found.tallies.values()), found.signals()
    print(f"\n{label}: {steps} times in {time.process_time() - started:.1f} s of CPU")
    print(signals.to_string(float_format="{:+.5f}".format))
    print("Offsets of the downscaled mean, in " + ("%" if found.is_amount else "K"))
    print(found.offsets().to_string(float_format="{:+.5f}".format))
    if found.is_amount:
        checks = {"mass (%)": (found.offsets()["native"].abs().max(), MASS_TARGET)}
    else:
        print(f"4 K added, in this machine's precision: {shift_error(model, inputs):.5f} K")
        with mock.patch.object(runtime, "has_fast_bfloat16", lambda _: False):
            shift = shift_error(model, inputs)
        checks = {
            "signal (K)": ((signals["downscaled"] - signals["native"]).abs().max(), SIGNAL_TARGET),
            "4 K added, in float32 (K)": (shift, SHIFT_TARGET),
        }
    for name, (error, target) in checks.items():
        print(f"{'met' if error <= target else 'MISSED'}: {name} {error:.6f}, at most {target}")
    return all(error <= target for error, target in checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="Without it, only the sample is run.")
    parser.add_argument("--every", type=int, default=12, help="The paper's is 12.")
    parser.add_argument("--variables", nargs="+", choices=PREFIXES, default=list(PREFIXES))
    arguments = parser.parse_args()
    met = []
    if "temperature" in arguments.variables:
        for scenario in sample.SCENARIOS:
            met.append(measure(scenario, sample.load_projection(scenario), sample.PERIODS, 1))
    for name in arguments.variables if arguments.folder else ():
        inputs = iberia(arguments.folder, name)
        met.append(measure(f"Iberian {name}", inputs, IBERIAN_PERIODS, arguments.every))
    return int(not np.all(met))


if __name__ == "__main__":
    sys.exit(main())
