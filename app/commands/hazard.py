"""`finefield hazard`: chances, spells and exposure, from a result of `finefield downscale`."""

import argparse
from pathlib import Path

import xarray as xr

from finefield.app.commands import flags
from finefield.data.reading import open_field
from finefield.data.stored import open_result
from finefield.files import check_writable, replacing
from finefield.hazards.results import hazard, variable_of

RASTERS = {
    "population": "People per cell of its own grid, or per km² if its units say so.",
    "humidity": "Relative humidity at the temperature's times, for the heat index.",
}


def add_raster_flags(parser: argparse.ArgumentParser) -> None:
    for name, meaning in RASTERS.items():
        parser.add_argument(f"--{name}", type=Path, nargs="+", metavar="FILE", help=meaning)
        parser.add_argument(f"--{name}-variable", metavar="NAME", help="If the file holds several.")
        parser.add_argument(f"--{name}-units", metavar="UNITS", help="In place of the file's own.")


def open_rasters(arguments: argparse.Namespace) -> dict[str, xr.DataArray]:
    given = vars(arguments)
    return {
        name: open_field(
            given[name],
            name if name == "humidity" else None,
            variable=given[f"{name}_variable"],
            units=given[f"{name}_units"],
            flag=f"--{name}",
        )
        for name in RASTERS
        if given[name]
    }


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "result", type=Path, help="What `finefield downscale` wrote: NetCDF or Zarr."
    )
    level = parser.add_mutually_exclusive_group(required=True)
    level.add_argument("--threshold", type=float, help="In degC or mm.")
    level.add_argument("--percentile", type=float, help="Of each cell's own values in --archive.")
    parser.add_argument("--archive", type=Path, nargs="+", metavar="FILE", help="Fine fields.")
    parser.add_argument("--below", action="store_true", help="The hazard lies below the threshold.")
    add_raster_flags(parser)
    flags.add_output_file(parser, "The NetCDF file to write.")


def run(arguments: argparse.Namespace) -> None:
    check_writable(arguments.out, overwrite=arguments.overwrite)
    result = open_result(arguments.result)
    archive = arguments.archive and open_field(
        arguments.archive, variable_of(result).name, flag="--archive"
    )
    found = hazard(
        result,
        arguments.threshold,
        percentile=arguments.percentile,
        archive=archive,
        below=arguments.below,
        **open_rasters(arguments),
    )
    with replacing(arguments.out) as draft:
        found.to_netcdf(draft, engine="netcdf4")
    for name, units in (("area", "km²"), ("people", "people")):
        if name in found:
            totals = found[name].values.reshape(3, -1)
            mean, low, high = totals[:, totals[0].argmax()]
            print(
                f"At the worst time: {mean:,.0f} {units} (80% of members {low:,.0f} to {high:,.0f})"
            )
    print(f"Wrote {arguments.out}")
