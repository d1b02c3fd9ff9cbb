"""Are zone means right, and are their intervals calibrated on the benchmark's 32 cases?

python benchmarks/zones.py DATA/conus [--densities 0 0.1 1]

Each box is cut into Voronoi polygons of three sizes, and the truth's mean over each is taken from
shapely's intersections of the polygon with the cells, which Finefield does not use.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import sparse

import finefield
from finefield.experiments.sample import BENCHMARK_REGIONS
from finefield.experiments.testbed import Testbed
from finefield.experiments.trial import Network, Trial
from finefield.zones.reading import Zones

COUNTS = (16, 100, 1000)  # zones in a box of 256 x 256 cells
AGREEMENT, HELD = 1e-3, (0.85, 0.95)  # K; the share of truths in the 90% interval


def voronoi(region: tuple[float, ...], count: int) -> Zones:
    seeds = np.random.default_rng(count).uniform(region[:2], region[2:], (count, 2))
    box = shapely.box(*region)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.MultiPoint(seeds), extend_to=box))
    return Zones([str(number) for number in range(count)], shapely.intersection(cells, box), "")


def overlaps(zones: Zones, grid: xr.DataArray) -> sparse.csr_array:
    """(zone, cell): the area of each intersection."""
    lon, lat = (axis.ravel() for axis in np.meshgrid(grid["lon"], grid["lat"]))
    dx, dy = (abs(np.diff(grid[axis]).mean()) / 2 for axis in ("lon", "lat"))
    cells = shapely.box(lon - dx, lat - dy, lon + dx, lat + dy)
    zone, cell = shapely.STRtree(cells).query(zones.shapes, "intersects")
    areas = shapely.area(shapely.intersection(zones.shapes[zone], cells[cell]))
    areas *= np.cos(np.radians(lat[cell]))
    return sparse.csr_array((areas, (zone, cell)), (len(zones.names), len(cells)))


def mean_over(areas: sparse.csr_array, field: xr.DataArray) -> np.ndarray:
    values = field.values.ravel()
    with np.errstate(invalid="ignore"):
        return (areas @ np.nan_to_num(values)) / (areas @ np.isfinite(values))


def tables(testbed: Testbed, region: tuple[float, ...], densities: list[float]) -> pd.DataFrame:
    model, rows, cut = finefield.load_model(), [], []
    for index in range(len(testbed.keys)):
        trial = Trial(model, testbed, index, region)
        for density in densities:
            stations = trial.stations(Network(density)) if density else None
            result = trial.downscale(stations, obs_error=0.05)
            mean = result["posterior_mean"]
            truth = testbed.truth(index).sel(lat=mean["lat"], lon=mean["lon"], method="nearest")
            if not cut:
                cut = [(z, overlaps(z, mean)) for z in (voronoi(region, n) for n in COUNTS)]
            for zones, areas in cut:
                table = finefield.zone_table(result, zones)
                known = {"truth": mean_over(areas, truth), "check": mean_over(areas, mean)}
                rows.append(table.assign(density=density, zones=len(zones.names), **known))
    return pd.concat(rows).dropna(subset="truth")


def scores(rows: pd.DataFrame) -> pd.Series:
    error = ((rows["mean"] - rows["truth"]) ** 2).mean() ** 0.5
    return pd.Series(
        {
            "median km²": rows["area_km2"].median(),
            "RMSE": error,
            "spread/skill": (rows["spread"] ** 2).mean() ** 0.5 / error,
            "in 90%": rows["truth"].between(rows["low"], rows["high"]).mean(),
        }
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conus", type=Path)
    parser.add_argument("--densities", type=float, nargs="+", default=[0, 0.1, 1])
    arguments = parser.parse_args()
    fields = {p.stem: finefield.open_field(p) for p in sorted(arguments.conus.glob("test/*.nc"))}
    testbed = Testbed.of(fields, finefield.open_field(arguments.conus / "elevation.nc", "height"))
    rows = pd.concat(
        tables(testbed, box, arguments.densities) for box in BENCHMARK_REGIONS.values()
    )
    found = rows.groupby(["density", "zones"]).apply(scores)
    gap = (rows["mean"] - rows["check"]).abs().max()
    print(found.to_string(float_format="{:.3f}".format))
    print(f"The largest departure from the independent sum: {gap:.1e} K")
    return int(gap > AGREEMENT or not found["in 90%"].between(*HELD).all())


if __name__ == "__main__":
    sys.exit(main())
