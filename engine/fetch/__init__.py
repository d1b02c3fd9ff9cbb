"""Cutting a box and a period from public archives into a local folder."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace

from finefield.errors import InputError, Option
from finefield.fetch import dem, ghcn, hourly
from finefield.fetch.order import Order
from finefield.progress import part_of

__all__ = ["SOURCES", "Order", "fetch"]

SOURCES = {
    "era5": hourly.ERA5.fetch,
    "aorc": hourly.AORC.fetch,
    "ghcn-daily": ghcn.fetch_daily,
    "ghcn-hourly": ghcn.fetch_hourly,
    "dem": dem.fetch_dem,  # last, as it looks for AORC's grid
}


def fetch(sources: Sequence[str], order: Order) -> None:
    """Fetch whatever the order's folder still lacks. One source's failure stops no other."""
    if importlib.util.find_spec("tenacity") is None:
        raise InputError("Fetching needs tenacity: pip install 'finefield[fetch]'.")
    if order.start is None and set(sources) != {"dem"}:
        raise InputError("Give the period with ", Option("start"), " and ", Option("end"), ".")
    order.claim_folder()
    failures: list[str | Option] = []
    names = sorted(set(sources), key=list(SOURCES).index)
    for done, name in enumerate(names):
        progress = part_of(order.progress, done / len(names), 1 / len(names))
        progress(0.0)
        try:
            SOURCES[name](replace(order, progress=progress))
        except InputError as error:
            failures += ["\n", f"{name}: ", *error.args]
    if failures:
        raise InputError(*failures[1:])
