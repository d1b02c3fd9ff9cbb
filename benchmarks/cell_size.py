"""How errors grow with the cell, beyond what the network sees: python benchmarks/cell_size.py CONUS

Training days are averaged to coarser grids, and downscaled 16-fold from exact block means. The
slope of log(skill / spread) on log(cell size) is `cell_exponent` in engine/variables.py.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield
from finefield.data import fields
from finefield.diagnostics.skill import expected_squared_error, rmse

SERIES = ("prism_tas", "prism_tasmax", "prism_tasmin", "nbm_tasmax", "nbm_tasmin")
BLOCKS, FACTOR, DAYS = (1, 2, 3, 4), 16, 3
LAND = np.s_[180:564, 200:968]  # from the Great Basin to the Appalachians


def averaged(field: xr.DataArray, side: int) -> xr.DataArray:
    return field.coarsen(lat=side, lon=side).mean(keep_attrs=True)


def main(conus: Path) -> None:
    model, rows = finefield.load_model(), []
    model.model.config = model.model.config.model_copy(update={"cell_km": None})  # no correction
    terrain = fields.static(finefield.open_field(conus / "elevation.nc", "height"), "")[LAND].load()
    for name in SERIES:
        series = fields.canonical(finefield.open_field(conus / "train" / f"{name}.nc"), name)
        days = fields.on_grid_of(series, terrain, name)[:: -(-len(series) // DAYS)].load()
        for side in BLOCKS:
            truth, options = averaged(days, side), {"method": "kalman", "coarse_error": 0}
            inputs = averaged(truth, FACTOR), averaged(terrain, side)
            result = model.downscale(*inputs, members=4, represents="analysis", **options)
            members = result.ensemble.values
            true = fields.read_values(truth, "degC", name)
            members, true = (v[..., np.isfinite(members[0] + true)] for v in (members, true))
            ratio = rmse(members.mean(0) - true) / expected_squared_error(members).mean() ** 0.5
            rows.append({"series": name, "side": side, "ratio": ratio})
    table = pd.DataFrame(rows).pivot(index="series", columns="side", values="ratio")
    table["exponent"] = np.polyfit(np.log(BLOCKS), np.log(table.T), 1)[0]
    print(table.round(2), f"\nMedian exponent: {table['exponent'].median():.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
