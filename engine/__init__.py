"""Finefield turns a coarse field, terrain and a few stations into a kilometre-scale ensemble."""

import importlib
from importlib import metadata
from typing import TYPE_CHECKING, Any

from finefield.errors import InputError
from finefield.settings import Settings

if TYPE_CHECKING:
    from finefield.data.reading import open_field
    from finefield.data.stored import open_result
    from finefield.downscaler import Downscaler, load_model
    from finefield.experiments.sample import load_sample
    from finefield.hazards.results import hazard
    from finefield.projections.bias import adjust_bias
    from finefield.zones.maps import index_maps
    from finefield.zones.reading import read_zones
    from finefield.zones.tables import zone_table

__all__ = [
    "Downscaler",
    "InputError",
    "Settings",
    "adjust_bias",
    "hazard",
    "index_maps",
    "load_model",
    "load_sample",
    "open_field",
    "open_result",
    "plot",
    "read_zones",
    "zone_table",
]

# Importing torch takes seconds, which `finefield --help` should not wait for.
_LAZY = {
    "Downscaler": "downscaler",
    "load_model": "downscaler",
    "load_sample": "experiments.sample",
    "open_field": "data.reading",
    "open_result": "data.stored",
    "hazard": "hazards.results",
    "adjust_bias": "projections.bias",
    "index_maps": "zones.maps",
    "read_zones": "zones.reading",
    "zone_table": "zones.tables",
    "plot": "app.plots.result",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version("finefield")
    if name not in _LAZY:
        raise AttributeError(f"module 'finefield' has no attribute '{name}'")
    return getattr(importlib.import_module(f"finefield.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
