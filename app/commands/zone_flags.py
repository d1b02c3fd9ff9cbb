"""The flags that name zones and indices."""

import argparse
from pathlib import Path

from finefield.app.commands import inputs
from finefield.zones import reading


def add_zones(parser: argparse.ArgumentParser, about: str = "", *, required: bool = False) -> None:
    add = parser.add_argument_group("zones", about).add_argument
    add(
        "--zones",
        type=Path,
        required=required,
        metavar="FILE",
        help="Polygons: GeoJSON, GeoPackage or a shapefile, which may be zipped.",
    )
    add("--zones-name", metavar="COLUMN", help="The names. Default: found by its heading.")
    add("--zones-layer", metavar="LAYER", help="If the file has several.")
    add("--zones-crs", metavar="CRS", help="In place of the file's own, such as EPSG:27700.")
    add("--zones-merge", action="store_true", help="Make one zone of features that share a name.")


def add_indices(parser: argparse.ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument_group("indices").add_argument
    add(
        "--index",
        nargs="+",
        action="extend",
        default=[],
        required=required,
        metavar="NAME",
        help="Of xclim.atmos, such as frost_days or growing_degree_days:thresh=10degC.",
    )
    add(
        "--freq",
        help="The periods: YS, YS-JUL, QS-DEC, MS or 10D. Default: all days of a result of up to "
        "a year, and otherwise calendar years.",
    )
    add(
        "--statistic",
        choices=("mean", "minimum", "maximum"),
        help="What each day's value is, if the result does not say.",
    )


def read_zones(arguments: argparse.Namespace) -> reading.Zones:
    facts = {
        fact: getattr(arguments, f"zones_{fact}") for fact in ("name", "layer", "crs", "merge")
    }
    zones = reading.read_zones(arguments.zones, **facts)
    inputs.print_read_as({"zones": zones.read_as})
    return zones
