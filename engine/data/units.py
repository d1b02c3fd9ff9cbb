"""Units are checked and converted once, here."""

import cf_units
import numpy as np

from finefield.errors import InputError

# Spellings of temperatures that UDUNITS rejects, or reads as coulomb and farad.
_SPELLINGS = {
    spelling: unit
    for unit, name in (("degC", "celsius"), ("degF", "fahrenheit"), ("K", "kelvin"))
    for word in (name, name[0])
    for spelling in (word, f"°{word}", f"deg{word}", f"degree{word}", f"degrees{word}")
}


def temperature_unit(text: str) -> str | None:
    """degC, degF or K, if the text is a spelling of one of them."""
    return _SPELLINGS.get(text.lower().replace(" ", "").replace("_", ""))


def convert(values: np.ndarray, units: str | None, target: str, *, label: str) -> np.ndarray:
    """`values` in `target` units, as float32. `label` names the input in a message."""
    if not units:
        raise InputError(
            f"{label} has no units. Give it a `units` attribute, such as '{target}'; "
            "units are never guessed."
        )
    try:
        source = cf_units.Unit(temperature_unit(units) or units)
        return source.convert(np.asarray(values, np.float64), target).astype(np.float32)
    except ValueError:
        raise InputError(
            f"{label} is in '{units}', which cannot be converted to {target}. "
            "Check that it is the right variable."
        ) from None
