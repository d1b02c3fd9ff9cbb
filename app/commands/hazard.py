"""`finefield hazard`: chances, spells and exposure, from a result of `finefield downscale`."""

import argparse
import json
from pathlib import Path

import netCDF4
import numpy as np

from finefield.app.commands import flags, inputs
from finefield.data import fields, times
from finefield.data.axes import layout_of
from finefield.data.description import describe
from finefield.data.extremes import NAMES
from finefield.data.input_files import HAZARD_ROLES, open_files
from finefield.data.stored import open_result
from finefield.files import check_writable, replacing
from finefield.hazards.results import chosen_extreme, hazard, variable_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, help="What `downscale` wrote: NetCDF or Zarr.")
    level = parser.add_mutually_exclusive_group(required=True)
    level.add_argument("--threshold", type=float, help="In degC or mm.")
    level.add_argument("--percentile", type=float, help="Of each cell's own values in --archive.")
    parser.add_argument("--below", action="store_true", help="The hazard lies below the threshold.")
    parser.add_argument("--extreme", choices=NAMES, help="Of a result that has both.")
    inputs.add_files(parser, [*HAZARD_ROLES, "archive"])
    flags.add_output_file(parser, "The NetCDF file to write.")


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    check_writable(arguments.out, overwrite=arguments.overwrite)
    result = chosen_extreme(open_result(arguments.result), arguments.extreme)
    options = open_files(inputs.files(arguments), variable_of(result))
    ensemble = times.with_bounds(result["ensemble"], result)
    first_member = fields.canonical(ensemble.isel(member=0), "The result")
    read_as = {"result": describe(ensemble, values=first_member)}
    read_as |= {role: describe(field) for role, field in options.items()}
    inputs.print_read_as(read_as)
    options |= {name: getattr(arguments, name) for name in ("threshold", "percentile", "below")}
    with replacing(arguments.out) as draft:
        with netCDF4.Dataset(draft, "w") as file:
            if "time" in ensemble.dims:
                dims = "time", *layout_of(ensemble, "The result").dims
                for dim in dims:
                    file.createDimension(dim, ensemble.sizes[dim])
                options["chance_out"] = file.createVariable("chance", "f4", dims, fill_value=np.nan)
            found = hazard(result, **options)
        found.assign_attrs(read_as=json.dumps(read_as)).to_netcdf(draft, "a", engine="netcdf4")
    for name, units in (("area", "km²"), ("people", "people")):
        if name in found:
            totals = found[name].values.reshape(3, -1)
            worst, low, high = (f"{total:,.0f}" for total in totals[:, totals[0].argmax()])
            print(f"At the worst time: {worst} {units} (80% of members {low} to {high})")
    print(f"Wrote {arguments.out}")
