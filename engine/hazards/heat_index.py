"""How hot it feels: the US National Weather Service's heat index, from MetPy."""

import numpy as np

from finefield.errors import InputError


def heat_index(temperature: np.ndarray, humidity: np.ndarray) -> np.ndarray:
    """(..., y, x) in degC and (y, x) relative humidity in percent -> degC."""
    from metpy import calc  # takes seconds to import
    from metpy.units import units

    if np.isnan(humidity).all():
        raise InputError("The humidity has no values in the region at one of the times.")
    if ((humidity < 0) | (humidity > 110)).any():
        raise InputError(
            f"The humidity runs from {np.nanmin(humidity):.3g} to {np.nanmax(humidity):.3g}%. "
            "Give relative humidity, and check its units."
        )
    relative = np.broadcast_to(np.minimum(humidity, 100), temperature.shape)
    felt = calc.heat_index(
        units.Quantity(temperature, "degC"),
        units.Quantity(relative, "percent"),
        mask_undefined=False,
    )
    return np.where(np.isfinite(relative), felt.m_as("degC"), np.nan).astype(np.float32)
