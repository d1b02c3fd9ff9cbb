"""The usual names of columns, and what a heading says of its units, statistic and period."""

import re
import unicodedata

import pandas as pd

from finefield.variables import VARIABLES, Variable

_OWNER = r"(?:(?:station|site|stn|coordinates|wgs84|decimal|geo) ?)*"
_DEGREES = r"(?: (?:deg|degrees?|dd|dec|wgs84|[nsew]|north|south|east|west))*"
_ZONE = r"(?: (?:utc|gmt|z|local|lst|lt))?"
_HIGH, _LOW = r"max(?:imum|imo|ima)?|mx|high|\bhi\b", r"min(?:imum|imo|ima)?|mn|low|\blo\b"
_STATISTIC = rf"(?:air|2 ?m|mean|avg|average|{_HIGH}|{_LOW}|daily|hourly|total|amount|obs)"
_DEGREE = r"(?:deg(?:rees?)? ?|o)?"
_PER_TIME = r" (?:per )?(h|hr|hour|d|day)(?: 1)?$"
_UNITS = rf"(?: in)?(?: (?:0 1|tenths?)(?: of)?)?(?: {_DEGREE}(?:{{}}))?"

# Each pattern matches the whole of `words(heading)`, without what stands in brackets.
ROLES = {
    "lon": _OWNER + "(?:lon|long|lng|longitude|longitud|lange)" + _DEGREES,
    "lat": _OWNER + "(?:lat|latitude|latitud|breite)" + _DEGREES,
    "elevation": _OWNER
    + "(?:elevation|elev|altitude|altitud|alt|height|hohe|hoogte)"
    + "(?: in)?(?: (?:m|met(?:re|er)s|masl|asl|amsl|ft|feet))*",
    "name": r"(?:station|site|stn)s?|(?:(?:station|site|stn)s? ?)?(?:id|code|abbr|name)",
    "date": "(?:(?:obs|observation|mess|local) ?)?(?:date|datum|fecha|yyyymmdd)" + _ZONE,
    "time": "(?:(?:observation|reference|valid|local|utc) ?)?"
    + "(?:date ?time|time ?stamp|time|valid|tijd|zeit|uhrzeit|heure|hora)"
    + _ZONE,
    "year": "year|yyyy|yr|jahr",
    "month": "month|mo|monat|yyyymm|year ?month",
    "day": "day|dy|tag",
    "day_of_year": "doy|yday|julian ?day|day ?of ?(?:the )?year",
    "hour": "(?:hour|hh|hr)" + _ZONE,
    "minute": "minute",
    "start": r"(?:\w+ ){0,2}(?:start|beginn?|from)(?: ?(?:date|time|date ?time))?" + _ZONE,
    "end": r"(?:\w+ ){0,2}(?:ende?|to|until)(?: ?(?:date|time|date ?time))?" + _ZONE,
    "period": r"(?:(?:accum|measur)\w* )?(?:period|interval)"
    + "(?! ?(?:start|begin|end|from|to))(?: .*)?|dapr|(?:n|num|number of)? ?days"
    + r"|(?:number of )?(?:days|hours) (?:of )?(?:accum|measur).*|accum\w* (?:days|hours)",
    "error": "(?:obs ?)?(?:error|sigma|uncertainty)"
    + _UNITS.format("|".join(variable.heading_units for variable in VARIABLES.values())),
    "quality": "q ?flag|(?:qc|quality)(?: ?(?:flag|code))?|flag",
    "element": "element|datatype|parameter|variable",
    "units": "units?",
}
POINT_ROLES = {
    **{role: ROLES[role] for role in ("lon", "lat", "elevation")},
    "name": ROLES["name"] + "|(?:place|point|location|town|city|village|label)(?: ?name)?",
}
# The Iowa Environmental Mesonet's names carry their units.
_IMPLIED_UNITS = {"tmpf": "degF", "tmpc": "degC", "p01i": "inch", "p01m": "mm"}
_BEFORE, _AFTER = r"(?:\b|\bt|tas|temp|temperature|air|2m|daily)", r"(?:\b|t|air)"
# The mean comes last, since a "mean maximum" is of maxima. "10 min" is no minimum.
_STATISTICS = {
    "maximum": rf"{_BEFORE}(?:{_HIGH}|maxim\w+){_AFTER}|\b(?:txk?|highest)\b",
    "minimum": rf"(?<!\d ){_BEFORE}(?:{_LOW}|minim\w+){_AFTER}|\b(?:tnk?|lowest)\b",
    "mean": rf"{_BEFORE}(?:mean|avg|average){_AFTER}|\b(?:tg|tmk)\b",
}
TIME_UNITS = {"D": "d|days?|ndays|numdays|dapr", "h": "h|hrs?|hours?", "min": "mins?|minutes?"}
LONGEST = 80  # characters of a heading that are looked at


def words(heading: str) -> str:
    """'Höhe_(m)' -> 'hohe m'."""
    plain = unicodedata.normalize("NFKD", heading[:LONGEST].replace("º", " ")).casefold()
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", plain)))


def bare(heading: str) -> str:
    """A heading's words before any bracket."""
    return words(re.sub(r"[(\[].*", "", heading[:LONGEST]))


def patterns(variable: Variable) -> dict[str, str]:
    units = _UNITS.format(variable.heading_units)
    names = "|".join([variable.headings, *map(words, variable.usual_names)])
    named = rf"(?:{_STATISTIC} ?)*(?:{names})(?: ?{_STATISTIC})*"
    return {**ROLES, "value": f"(?:(?:data ?)?value|{named}){units}"}


def stated_statistic(heading: str) -> str | None:
    text = words(heading)
    return next((name for name, usual in _STATISTICS.items() if re.search(usual, text)), None)


def stated_period(heading: str) -> pd.Timedelta | None:
    """'Rain, 24 h (mm)' -> one day."""
    text = re.sub("hourly|last hour", " 1 h ", words(heading)).replace("weekly", " 7 d ")
    for unit, spellings in TIME_UNITS.items():
        if found := re.search(rf"(?<!\d)0?([1-9]\d?) ?(?:{spellings})\b", text):
            return pd.Timedelta(int(found[1]), unit)
    return None


def stated_rate(heading: str) -> pd.Timedelta | None:
    """'Rain (mm/h)' -> one hour."""
    found = re.search(rf" (?:mm|in|inch|inches){_PER_TIME}", words(heading))
    return pd.Timedelta(1, "h" if found[1][0] == "h" else "D") if found else None


def stated_units(heading: str, variable: Variable) -> str | None:
    """For a rate, those of its amount."""
    text = re.sub(_PER_TIME, "", words(heading)) if stated_rate(heading) else words(heading)
    found = re.search(rf"(?<=\w ){_DEGREE}({variable.heading_units})$", text)
    if not found:
        return _IMPLIED_UNITS.get(text)
    as_written = re.findall(re.escape(found[1]), heading, re.IGNORECASE) or [found[1]]
    units = {"c": "degC", "f": "degF", "k": "K"}.get(found[1], as_written[-1])
    return ("0.1 " if re.search(r"\b(0 1|1 10|tenths?)\b", text) else "") + units
