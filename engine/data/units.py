"""Units are checked and converted once, here."""

import functools
import re

import cf_units
import numpy as np
import xarray as xr

from finefield.errors import InputError, Option

# Spellings of temperatures that UDUNITS rejects, or reads as coulomb and farad.
_SCALES = {
    "degC": ("c", "celsius", "celcius", "centigrade", "℃"),
    "degF": ("f", "fahrenheit", "farenheit", "℉"),
    "K": ("k", "kelvin", "kelvins"),
}
_TEMPERATURES = {
    prefix + word: unit
    for unit, words in _SCALES.items()
    for word in words
    for prefix in ("", "°", "º", "deg", "deg.", "degree", "degrees")
}
_COUNTED_PERIOD = r"(\d+) ?-?(hours?|hrs?|h|minutes?|mins?|days?|d)"
# Patterns in lower case, and what UDUNITS should read in their place.
_SPELLINGS = {
    r"^(\(0 - 1\)|fraction|proportion)$": "1",
    r"^gpm$": "m",
    r" ?(w\.e\.|a\.?s\.?l\.?|a?msl|above (mean )?sea level)$": "",
    r" of water equivalent": "",
    r"\bmon\b": "month",
    r"(?<=\d)hrs\b": "h",
    # UDUNITS would multiply by the count, and read mm 3h-1 as 3 mm an hour.
    rf"(?:/| per ) ?\(?{_COUNTED_PERIOD}\)?$": r"/(\1 \2)",
    rf"[ .]\(?{_COUNTED_PERIOD}\)?(?:\^|\*\*)?-1$": r"/(\1 \2)",
}
_FRACTIONS = {
    0.1: r"(?:0?\.1 ?\*?|1/10|tenths?(?: of)?(?: a)?) ?(.+)|(.+?) ?/ ?10",
    0.01: r"(?:0?\.01 ?\*?|1/100|hundredths?(?: of)?(?: a)?) ?(.+)|(.+?) ?/ ?100",
}
# What a unit may be divided by to reach a target: water's density, and standard gravity.
_BRIDGES = {"mm": "1000 kg m-3", "m": "9.80665 m s-2"}


def _respelled(text: str) -> str:
    """In lower case, since no file means megametres by Mm."""
    text = str(text).strip().lower()
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return _TEMPERATURES.get(text.replace(" ", "").replace("_", ""), text)


@functools.lru_cache(maxsize=256)
def _fraction_of(text: str) -> tuple[float, str]:
    """0.1 and degC from tenths of a degree, which UDUNITS would count from absolute zero."""
    for fraction, pattern in _FRACTIONS.items():
        found = re.fullmatch(pattern, text.strip().lower())
        if found and not (unit := found[1] or found[2])[0].isdigit():
            return fraction, unit
    return 1.0, text


def _fitting(text: str, target: str, rate: bool) -> cf_units.Unit | None:
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(text) * cf_units.Unit("s") if rate else cf_units.Unit(text)
            if not unit.is_convertible(target) and target in _BRIDGES:
                unit = unit / cf_units.Unit(_BRIDGES[target])
            # UDUNITS also converts a unit to its reciprocal.
            fits = unit.is_convertible(target) and (unit / target).is_dimensionless()
    except ValueError:
        return None
    return unit if fits else None


@functools.lru_cache(maxsize=256)
def _unit(text: str, target: str, *, rate: bool = False) -> cf_units.Unit | None:
    """The unit, or what it amounts to in a second, in a form that converts to `target`."""
    if re.search(r"\* ?10+$", text):  # files mean tenths by mm*10, and UDUNITS centimetres
        return None
    return _fitting(_respelled(text), target, rate) or _fitting(text, target, rate)


def scale_between(units: str, target: str) -> float | None:
    """How many of `target` make one of `units`; None if they measure different things."""
    unit = _unit(str(units), target)
    return None if unit is None else float(unit.convert(1.0, target))


def is_rate(units: str | None) -> bool:
    """Whether they are those of precipitation per unit of time."""
    return _unit(_fraction_of(str(units))[1], "mm", rate=True) is not None


def is_precipitation(field: xr.DataArray) -> bool:
    """Whether its units are a depth of water or a rate of one."""
    units = str(field.attrs.get("units"))
    return is_rate(units) or _unit(_fraction_of(units)[1], "mm") is not None


def period_in(units: str | None) -> str | None:
    """Such as "3 h" or "month", from units like mm/3h or mm/month that name their own period."""
    found = re.search(r"/\((\d+ \w+)\)$|\b(month)", _respelled(units or ""))
    return (found[1] or found[2]) if found and is_rate(units) else None


def rate_without_period(label: str, role: str) -> InputError:
    problem = f"{label} holds a rate, and does not say how long each value lasts."
    return InputError(f"{problem} Give ", Option("step", role), ", such as 1D or 1month.")


def convert(
    values: np.ndarray,
    units: str | None,
    target: str,
    *,
    label: str,
    role: str = "field",
    period: np.ndarray | None = None,
) -> np.ndarray:
    """`values` in `target` units, as float32. A rate becomes its total over `period` seconds."""
    if not units:
        raise InputError(
            f"{label} has no units, and they are never guessed. Give ",
            Option("units", role),
            f", such as {target}.",
        )
    fraction, whole = _fraction_of(str(units))
    values, unit = fraction * np.asarray(values, np.float64), _unit(whole, target)
    if unit is None and target == "mm" and (unit := _unit(whole, target, rate=True)) is not None:
        if period is None:
            raise rate_without_period(label, role)
        if period_in(whole) == "month":  # UDUNITS's is a twelfth of a year, and a file's its own
            month = cf_units.Unit("month").convert(1.0, "s")
            period = np.where(np.isclose(period, month, rtol=0.1), month, period)
        values = values * period
    if unit is None:
        raise InputError(
            f"{label} is in '{units}', which cannot be converted to {target}. Check that it is the "
            "right variable, or give its ",
            Option("units", role),
            ".",
        )
    return np.asarray(unit.convert(values, target), np.float32)
