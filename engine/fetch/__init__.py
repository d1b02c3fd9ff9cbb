"""Cutting a box and a period from public archives into a local folder."""

import importlib
import importlib.util
from collections.abc import Sequence

from finefield.errors import InputError, Option
from finefield.fetch.order import Order

__all__ = ["SOURCES", "Order", "fetch"]

# Each source's module and function, and the libraries of the `fetch` extra that it needs.
SOURCES = {
    "era5": ("hourly", "fetch_era5", ("tenacity", "zarr")),
    "aorc": ("hourly", "fetch_aorc", ("tenacity", "zarr")),
    "ghcn-daily": ("ghcn", "fetch_daily", ("tenacity",)),
    "ghcn-hourly": ("ghcn", "fetch_hourly", ("tenacity",)),
    "dem": ("dem", "fetch_dem", ("tenacity", "rasterio")),  # last, as it looks for AORC's grid
}


def fetch(sources: Sequence[str], order: Order) -> None:
    """Fetch whatever the order's folder still lacks. One source's failure stops no other."""
    if unknown := set(sources) - set(SOURCES):
        raise InputError(f"The sources are {', '.join(SOURCES)}; not {', '.join(unknown)}.")
    chosen = {name: entry for name, entry in SOURCES.items() if name in sources}
    needed = {library for *_, libraries in chosen.values() for library in libraries}
    if absent := sorted(name for name in needed if importlib.util.find_spec(name) is None):
        raise InputError(f"Fetching needs {', '.join(absent)}: pip install 'finefield[fetch]'.")
    if order.start is None and set(chosen) != {"dem"}:
        raise InputError("Give the period with ", Option("start"), " and ", Option("end"), ".")
    order.claim_folder()
    failures: list[str | Option] = []
    for name, (module, function, _) in chosen.items():
        try:
            getattr(importlib.import_module(f"finefield.fetch.{module}"), function)(order)
        except InputError as error:
            failures += ["\n", f"{name}: ", *error.args]
    if failures:
        raise InputError(*failures[1:])
