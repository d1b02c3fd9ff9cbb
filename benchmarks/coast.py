"""How far the land in a coarse cell that is mostly sea resembles the land cells nearby.

It uses a 2.5 km analysis of the United States and its seas, in blocks of 25 km.
Usage: python benchmarks/coast.py FOLDER, where FOLDER holds formats and conus.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from finefield.core.coast import gap_to_land
from finefield.core.regrid import CoarseMap
from finefield.data import fields
from finefield.data.reading import open_field
from finefield.data.resampling import onto

# Away from the borders, where the terrain is missing on land too.
COASTS = {
    "Pacific": (-125, 33, -117, 48),
    "Gulf": (-97.5, 26.5, -82, 31),
    "Atlantic": (-82, 25, -69, 42),
}
BLOCK, HIGHEST = 6, 300  # cells; and m, as a mountain's cold is not the sea's doing


def main(folder: Path) -> None:
    terrain = fields.static(open_field(folder / "conus/elevation.nc", "height"), "The terrain")
    blend = onto(
        open_field(folder / "formats/grids/blend.t00z.core.f001.tmp.co.grib2").load(), terrain, ""
    )
    pairs = {}
    for name, (west, south, east, north) in COASTS.items():
        box = {"lon": slice(west, east), "lat": slice(south, north)}
        heights = torch.tensor(terrain.sel(box).values).nan_to_num()
        fine = torch.tensor(fields.read_values(blend.sel(box), "degC", name))
        grid = CoarseMap.of_blocks(fine.shape, (BLOCK, BLOCK))
        coarse, share, height = map(grid.block_mean, (fine, (heights > 0).float(), heights))
        gap = gap_to_land(coarse, share, torch.ones_like(share), height)
        on_land = (fine + 6.5e-3 * (heights - grid.repeat(height))).where(heights > 0, torch.nan)
        true = grid.block_mean(on_land) - coarse
        kept = (gap != 0) & true.isfinite() & (height < HIGHEST)
        pairs[name] = np.stack([gap[kept], true[kept], share[kept]])
    for name, (gap, true, share) in (pairs | {"All": np.hstack([*pairs.values()])}).items():
        weights = share / share.sum()  # by area of land
        slope = weights @ (gap * true) / (weights @ gap**2)
        before, after, size = (np.sqrt(weights @ v**2) for v in (true, true - slope * gap, gap))
        print(
            f"{name}: {len(gap)} cells, share {slope:.2f} ± {after / size:.2f}, "
            f"RMSE {before:.2f} K before and {after:.2f} K after"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
