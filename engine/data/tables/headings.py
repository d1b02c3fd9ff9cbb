"""The usual names of columns, and what a heading says about units."""

import re
import unicodedata

from finefield.variables import VARIABLES, Variable

_OWNER = r"(?:(?:station|site|stn|coordinates|wgs84|decimal|geo) ?)*"
_DEGREES = r"(?: (?:deg|degrees?|dd|dec|wgs84|[nsew]|north|south|east|west))*"
_ZONE = r"(?: (?:utc|gmt|z|local|lst|lt))?"
_STATISTIC = r"(?:air|2 ?m|mean|avg|average|max|maximum|min|minimum|daily|hourly|total|obs)"
_DEGREE = r"(?:deg(?:rees?)? ?)?"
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
    "year": "year|yyyy",
    "month": "month",
    "day": "day",
    "hour": "(?:hour|hh)" + _ZONE,
    "minute": "minute",
    "error": "(?:obs ?)?(?:error|sigma|uncertainty)"
    + _UNITS.format("|".join(variable.heading_units for variable in VARIABLES.values())),
    "quality": "q ?flag|(?:qc|quality)(?: ?(?:flag|code))?|flag",
    "element": "element|datatype|parameter|variable",
    "units": "units?",
}
# The Iowa Environmental Mesonet's names carry their units.
_IMPLIED_UNITS = {"tmpf": "degF", "tmpc": "degC", "p01i": "inch", "p01m": "mm"}
LONGEST = 80  # characters of a heading that are looked at


def words(heading: str) -> str:
    """'Höhe_(m)' -> 'hohe m'."""
    plain = unicodedata.normalize("NFKD", heading[:LONGEST].replace("º", " ").casefold())
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", plain)))


def bare(heading: str) -> str:
    return words(re.sub(r"[(\[].*", "", heading[:LONGEST]))


def patterns(variable: Variable) -> dict[str, str]:
    units = _UNITS.format(variable.heading_units)
    named = rf"(?:{_STATISTIC} ?)*(?:{variable.headings})(?: ?{_STATISTIC})*"
    usual = "|".join(map(words, variable.usual_names))
    return {**ROLES, "value": f"(?:(?:data ?)?value|{usual}|{named}){units}"}


def stated_units(heading: str, variable: Variable) -> str | None:
    text = words(heading)
    found = re.search(rf"(?<=\w ){_DEGREE}({variable.heading_units})$", text)
    if not found:
        return _IMPLIED_UNITS.get(text)
    return ("0.1 " if re.search(r"\b(0 1|1 10|tenths?)\b", text) else "") + found[1]
