"""`finefield learn`: the errors at stations over a period, saved for runs of other periods."""

import argparse
import dataclasses

from finefield.app.commands import flags, inputs, station_flags
from finefield.app.commands.downscale import SPELLING
from finefield.app.commands.progress import progress_bar
from finefield.data.record_file import describe_record
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.files import check_writable, replacing, resumable
from finefield.runs import identity
from finefield.runs.job import Job
from finefield.runs.learning import learn
from finefield.runs.tiling.layout import TILE
from finefield.runs.tiling.scratch import Scratch
from finefield.settings import Settings

SETTINGS = ("obs_error", "coarse_error", "statistic", "region", "time_window", "represents")


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser, required=["terrain"])
    station_flags.add_flags(parser)
    flags.add_model(parser)
    flags.add_device(parser)
    flags.add_output_file(parser, "The record, as NetCDF.")
    flags.add_fields(parser, Settings, SPELLING, SETTINGS)
    meaning = "Cells along a tile's side. Default: %(default)s."
    parser.add_argument("--tile", type=int, default=TILE, help=meaning)


def run(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out.suffix.lower() != ".nc":
        raise InputError(f"{out} must end in .nc.")
    inputs.check_apart(out, arguments)
    check_writable(out, overwrite=arguments.overwrite)
    settings = Settings(**{name: getattr(arguments, name) for name in SETTINGS})
    model = load_model(arguments.model, arguments.device)
    if (stations := station_flags.read(arguments, model.model.variable)) is None:
        raise InputError("A record is learned from readings. Name their table with --stations.")
    opened = inputs.open_inputs(arguments, model.model.variable, stations, settings)
    assert opened is not None
    inputs.print_read_as(opened.read_as)
    sources = opened.sources | {"stations": str(arguments.stations)}
    job = Job(model, dataclasses.replace(opened, sources=sources), settings, arguments.tile)
    table, files = job.table(stations), identity.of_inputs(inputs.files(arguments))
    run_name = identity.digest(job.identity, files, identity.of_table(table))
    work = Scratch(out.with_name(f".{out.name}.work"))
    with resumable(), progress_bar() as progress:
        record = learn(job, table, progress, work / run_name)
        with replacing(out) as draft:
            record.to_netcdf(draft, engine="netcdf4")
            check_writable(out, overwrite=arguments.overwrite)
    work.clear()
    print(f"Wrote {out}: {describe_record(record)}.")
