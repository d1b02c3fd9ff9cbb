"""Rebuild assets/station-sample.nc. assets/CREDITS.md says where the input comes from.

python -m finefield.training.builders.station_sample COmonthlyMet.rda OUT.nc
"""

import sys

import numpy as np
import pandas as pd
import rdata
import xarray as xr

YEARS = range(1989, 1994)  # the five with the most stations


def build(source: str, out: str) -> None:
    data = rdata.read_rda(source, default_encoding="ascii")
    labels = zip(data["CO.names"], data["CO.id"], strict=True)
    coords = {
        "time": pd.date_range(f"{YEARS[0]}-01", f"{YEARS[-1]}-12", freq="MS"),
        "name": ("station", [f"{name.strip()} {code}" for name, code in labels]),
        "lon": ("station", data["CO.loc"]["lon"].to_numpy(), {"units": "degrees_east"}),
        "lat": ("station", data["CO.loc"]["lat"].to_numpy(), {"units": "degrees_north"}),
        "elevation": ("station", np.asarray(data["CO.elev"]), {"units": "m"}),
    }
    sample = xr.Dataset(coords=coords, attrs={"source": "COmonthlyMet, in the R package fields"})
    for name, key, statistic in (
        ("tasmin", "CO.tmin", "minimum"),
        ("tasmax", "CO.tmax", "maximum"),
    ):
        values = np.ma.filled(data[key], np.nan)[np.isin(data["CO.years"], YEARS)]  # year, month
        methods = f"time: {statistic} within days time: mean over days"
        attrs = {"standard_name": "air_temperature", "units": "degC", "cell_methods": methods}
        sample[name] = ("time", "station"), values.reshape(12 * len(YEARS), -1), attrs
    packed = {"dtype": "int16", "_FillValue": -32767, "scale_factor": 0.1, "zlib": True}
    sample.dropna("station", how="all").to_netcdf(out, encoding=dict.fromkeys(sample, packed))


if __name__ == "__main__":
    build(*sys.argv[1:])
