"""How far a rain gauge is from its surroundings: the source of the constants in core/space.py.

Usage: python benchmarks/gauge_error.py DATA, where DATA holds thermometers/trentino.parquet.

Half the mean squared difference between two gauges, under the square root, is fitted as a line in
their distance. Its value at zero is one gauge's own variance. Gauges are read at different hours,
so a pair counts only in the years when neither leads the other.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

FARTHEST_KM = 12
KM_PER_DEGREE = 111.2
MOST_LEAD = 0.05  # between the correlations with the other's previous and next day
CLASSES = (0, 1, 2, 3, 4, 6, 20)  # of the pair's mean square root, in √mm


def keep_one_clock(year: pd.DataFrame) -> bool:
    year = year.dropna()
    if len(year) < 100:
        return False
    return abs(year.a.corr(year.b.shift(1)) - year.a.corr(year.b.shift(-1))) < MOST_LEAD


if __name__ == "__main__":
    table = pd.read_parquet(Path(sys.argv[1]) / "thermometers" / "trentino.parquet")
    roots = table.pivot_table(index="time", columns="name", values="precipitation") ** 0.5
    lon, lat = table.groupby("name")[["lon", "lat"]].first().loc[roots.columns].to_numpy().T
    places = KM_PER_DEGREE * np.stack([lon * np.cos(np.radians(lat.mean())), lat], axis=1)
    apart = np.linalg.norm(places[:, None] - places, axis=-1)
    pairs = pd.concat(
        pd.DataFrame({"a": roots.iloc[:, a], "b": roots.iloc[:, b], "km": apart[a, b]})
        .groupby(roots.index.year)
        .filter(keep_one_clock)
        for a, b in np.argwhere(np.triu(apart < FARTHEST_KM, 1))
    ).dropna()
    pairs["root"], pairs["half"] = (pairs.a + pairs.b) / 2, (pairs.a - pairs.b) ** 2 / 2
    for _, rows in pairs.groupby(pd.cut(pairs.root, CLASSES)):
        by_pair = rows.groupby("km").half.agg(["mean", "size"])
        own = np.polyfit(by_pair.index, by_pair["mean"], 1, w=by_pair["size"] ** 0.5)[1]
        print(f"At {rows.root.mean():.1f} √mm: {own**0.5:.2f} √mm, from {len(by_pair)} pairs")
