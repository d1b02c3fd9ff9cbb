"""Day-to-day correlation of errors and of members: python benchmarks/persistence.py DATA

The first table measures the training days, whose medians are the defaults. The second checks the
members against the true errors on Oregon's test days, at factor 4 with an exact coarse field.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield
from finefield.data import fields
from finefield.diagnostics.persistence import day_to_day

ROCKIES = np.s_[300:396, 380:476]
CONUS = ("prism_tas", "prism_tasmax", "prism_tasmin", "nbm_tasmax", "nbm_tasmin")
OREGON = {"tmmx": "maximum", "tmmn": "minimum"}
MODEL = finefield.load_model()


def opened(path: Path, terrain: xr.DataArray) -> xr.DataArray:
    series = fields.canonical(finefield.open_field(path, "temperature"), path.name)
    series = fields.on_grid_of(series, terrain, path.name)
    return series.copy(data=fields.read_values(series, "degC", path.name)).assign_attrs(
        units="degC"
    )


def run(truth: xr.DataArray, terrain: xr.DataArray, **options: object) -> tuple[float, float]:
    """The correlations of the true errors, and of the members' departures from the mean."""
    coarse = truth.coarsen(lat=4, lon=4).mean(keep_attrs=True)
    result = MODEL.downscale(coarse, terrain, coarse_error=0, represents="analysis", **options)
    mean = result["posterior_mean"]
    return day_to_day(mean - truth.values), day_to_day(result["ensemble"] - mean)


def main(data: Path) -> None:
    conus, oregon = (
        fields.static(finefield.open_field(data / name / "elevation.nc", "height"), name).load()
        for name in ("conus", "oregon-2000")
    )
    quick, training, checks = {"method": "kalman", "members": 1}, {}, {}
    for name in CONUS:
        truth = opened(data / "conus" / "train" / f"{name}.nc", conus[ROCKIES])
        training[name] = {"without": run(truth[-20:], conus[ROCKIES], **quick)[0]}
        if len(truth) > 40:
            usual = truth[:22].mean("time", keep_attrs=True)
            training[name]["with"] = run(truth[-20:], conus[ROCKIES], climatology=usual, **quick)[0]
    for name, statistic in OREGON.items():
        truth = opened(data / "oregon-2000" / f"{name}_2000__subset.nc", oregon)
        day, training[name] = truth["time"].dt.day.values, {}
        for kind, usual in (
            ("without", None),
            ("with", truth[day <= 20].mean("time", keep_attrs=True)),
        ):
            given = {"statistic": statistic, "climatology": usual}
            training[name][kind] = run(truth[(day >= 10) & (day <= 13)], oregon, **given, **quick)[
                0
            ]
            test = truth[(day >= 23) & (day <= 28)]
            errors, members = run(test, oregon, members=2, **given)
            checks[name, kind] = {"true errors": errors, "members": members}
    table = pd.DataFrame(training).T
    print("Training days, without and with a climatology")
    print(pd.concat([table, table.median().to_frame("median").T]).round(2))
    print("Test days, with the default persistence")
    print(pd.DataFrame(checks).T.round(2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
