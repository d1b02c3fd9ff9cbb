"""The libraries of the extra `impact`, which are large and slow to import."""

import importlib
from typing import Any

from finefield.errors import InputError


def impact_library(name: str) -> Any:
    """pyogrio, shapely, xclim or xsdba."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}: pip install 'finefield[impact]'.") from None
