"""How often the check for gross errors sets true values aside, and catches Fahrenheit.

Usage: python benchmarks/screening.py FOLDER, where FOLDER holds conus. It uses training days only.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from finefield import Settings, load_model
from finefield.data.reading import open_field
from finefield.data.scene import Scene
from finefield.data.station_report import Fate
from finefield.data.stations import checked_table, observe
from finefield.experiments.sample import BENCHMARK_REGIONS
from finefield.experiments.testbed import Testbed

SERIES = ("prism_tasmin", "prism_tasmax", "nbm_tasmin")
COUNTS = (7, 66, 655, 6554)  # 0.01% to 10% of a region's cells
ERRORS = {
    "true": lambda values: values,
    "4 K warm": lambda values: values + 4,
    "Fahrenheit": lambda values: 1.8 * values + 32,
}
SPOILT = 0.05  # the share of stations that get an error


def main(folder: Path) -> None:
    model, rng = load_model("temperature"), np.random.default_rng(0)
    series = {name: open_field(folder / f"conus/train/{name}.nc")[::2] for name in SERIES}
    testbed = Testbed.of(series, open_field(folder / "conus/elevation.nc", "height"))
    tried, rejected, seconds = Counter(), Counter(), []
    for index in range(len(testbed.keys)):
        for region in BENCHMARK_REGIONS.values():
            scene = Scene.of(testbed.inputs(index), region=region, stride=model.stride)
            case, truth = scene.case(model.model, Settings()), scene.truth()
            cells = truth.drop_vars("time").to_dataframe("value").reset_index().dropna()
            _ = case.prediction  # which the run needs anyway
            for count in COUNTS:
                for name, spoil in ERRORS.items():
                    table = cells.iloc[rng.permutation(len(cells))[:count]].reset_index(drop=True)
                    some = slice(count if name == "true" else max(1, round(SPOILT * count)))
                    table.loc[table.index[some], "value"] = spoil(table["value"][some])
                    start = time.process_time()
                    _, fates = observe(checked_table(table, scene), scene, case, 0.05)
                    seconds += [time.process_time() - start] * (count == 655)
                    tried[name, count] += len(fates[some])
                    rejected[name, count] += int((fates[some] != Fate.USED).sum())
    print(pd.DataFrame({"stations": tried, "set aside": rejected}).sort_index())
    print(f"Matching and checking 655 stations takes {1000 * np.mean(seconds):.0f} ms.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
