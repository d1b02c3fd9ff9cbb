"""Finefield turns a coarse field, terrain and a few stations into a kilometre-scale ensemble."""

import importlib
from typing import TYPE_CHECKING, Any

from finefield.errors import InputError
from finefield.settings import Settings

if TYPE_CHECKING:
    from finefield.downscaler import Downscaler, load_model
    from finefield.experiments.sample import load_sample

__all__ = ["Downscaler", "InputError", "Settings", "load_model", "load_sample"]

# Importing torch takes seconds, which `finefield --help` should not wait for.
_LAZY = {
    "Downscaler": "downscaler",
    "load_model": "downscaler",
    "load_sample": "experiments.sample",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'finefield' has no attribute '{name}'")
    return getattr(importlib.import_module(f"finefield.{_LAZY[name]}"), name)
