"""`finefield fetch`: a box and a period from public archives, into a folder."""

import argparse
import datetime
from pathlib import Path

from finefield.fetch import SOURCES, Order, fetch
from finefield.files import resumable
from finefield.variables import VARIABLES


def date(text: str) -> datetime.date:
    return datetime.date.fromisoformat(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", choices=SOURCES, metavar="SOURCE", help=", ".join(SOURCES))
    add("--region", type=float, nargs=4, required=True, metavar=tuple("WSEN"), help="In degrees.")
    add("--start", type=date, metavar="YYYY-MM-DD", help="The first day, in UTC.")
    add("--end", type=date, metavar="YYYY-MM-DD", help="The last day. Default: the first.")
    add(
        "--variables",
        nargs="+",
        choices=VARIABLES,
        default=["temperature"],
        help="Default: temperature.",
    )
    add("--arc-seconds", type=float, default=30.0, help="The terrain's cell. Default: 30.")
    add("--mirror", metavar="URL", help="A server that has a copy of each bucket as a folder.")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="A new folder, or that of an earlier run to finish or add to.",
    )


def run(arguments: argparse.Namespace) -> None:
    order = Order(
        arguments.out,
        tuple(arguments.region),
        arguments.start,
        arguments.end or arguments.start,
        tuple(VARIABLES[name] for name in arguments.variables),
        arguments.arc_seconds,
        arguments.mirror,
    )
    with resumable():
        fetch(arguments.sources, order)
    print(f"{arguments.out} is complete.")
