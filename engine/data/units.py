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
_OTHER_SPELLINGS = {"(0 - 1)": "1", "m of water equivalent": "m", "gpm": "m", "fraction": "1"}
# What a unit may be divided by to reach a target: water's density, and standard gravity.
_BRIDGES = {"mm": "1000 kg m-3", "m": "9.80665 m s-2"}


def temperature_unit(text: str) -> str | None:
    """degC, degF or K, if the text is a spelling of one of them."""
    return _SPELLINGS.get(text.lower().replace(" ", "").replace("_", ""))


def _unit(text: str, target: str, *, rate: bool = False) -> cf_units.Unit | None:
    """The unit, or what it amounts to in a second, in a form that converts to `target`."""
    text = str(text)
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(temperature_unit(text) or _OTHER_SPELLINGS.get(text, text))
            unit = unit * cf_units.Unit("s") if rate else unit
            if not unit.is_convertible(target) and target in _BRIDGES:
                unit = unit / cf_units.Unit(_BRIDGES[target])
            # UDUNITS also converts a unit to its reciprocal.
            fits = unit.is_convertible(target) and (unit / target).is_dimensionless()
    except ValueError:
        return None
    return unit if fits else None


def scale_between(units: str, target: str) -> float | None:
    """How many of `target` make one of `units`; None if they measure different things."""
    unit = _unit(units, target)
    return None if unit is None else float(unit.convert(1.0, target))


def is_rate(units: str | None) -> bool:
    """Whether they are those of precipitation per unit of time."""
    return _unit(units or "", "mm", rate=True) is not None


def convert(
    values: np.ndarray,
    units: str | None,
    target: str,
    *,
    label: str,
    period: np.ndarray | None = None,
) -> np.ndarray:
    """`values` in `target` units, as float32. A rate becomes its total over `period` seconds."""
    if not units:
        raise InputError(
            f"{label} has no units. Give it a `units` attribute, such as '{target}'; "
            "units are never guessed."
        )
    values, unit = np.asarray(values, np.float64), _unit(units, target)
    if unit is None and target == "mm" and (unit := _unit(units, target, rate=True)) is not None:
        if period is None:
            raise InputError(
                f"{label} is a rate, in '{units}', and does not say how long it lasts. "
                "Give open_field its step, such as '1D'."
            )
        values = values * period
    if unit is None:
        raise InputError(
            f"{label} is in '{units}', which cannot be converted to {target}. "
            "Check that it is the right variable."
        )
    return np.asarray(unit.convert(values, target), np.float32)
