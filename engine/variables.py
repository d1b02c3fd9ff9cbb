"""The table of variables: all that differs between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    name: str
    standard_names: tuple[str, ...]  # CF's; results carry the first
    units: str  # of every value inside the engine
    difference_units: str
    plausible: tuple[float, float]  # beyond anything measured on Earth
    typical: tuple[float, float]  # a centre and a width, which bring values to order one
    coarse_error_units: str
    transform: str  # a new model's, from `space.TRANSFORMS`
    accumulates: bool  # a total over its time step: never negative, and often exactly zero
    usual_names: tuple[str, ...]  # in files that give no CF name, in lower case
    headings: str  # a pattern for the words that head a column of stations' readings
    heading_units: str  # one for the units that such a heading may end in
    station_units: tuple[str, ...]  # those that users are offered
    superlative: str  # for the day with the highest value
    believed: float  # a reading this near to the first guess and its neighbours is no outlier
    incredible: float  # one this far from the first guess is, whatever its neighbours read
    persistence: tuple[float, float]  # of errors from day to day, without and with a climatology
    method: str  # the default, which had the lowest CRPS on the validation days
    cell_exponent: float = 0.0  # errors grow as this power of the cell's size, at the same factor


TEMPERATURE = Variable(
    "temperature",
    ("air_temperature",),
    "degC",
    "K",
    (-100.0, 70.0),
    typical=(10.0, 10.0),
    coarse_error_units="K",
    transform="none",
    accumulates=False,
    usual_names=(
        *("t2m", "2t", "2m_temperature", "tas", "tasmax", "tasmin", "t2", "tmp_2maboveground"),
        *("air_temperature", "temperature", "tmax", "tmin", "tmean"),
    ),
    headings="temperature|temperatuur|temperatur|temperatura|temp|t|tas|tobs|tmp[cf]|"
    "t[gnx]|max|min|maximum|minimum|high|low",
    heading_units="[cfk]|celsius|fahrenheit|kelvin",
    station_units=("degC", "degF", "K", "0.1 degC"),
    superlative="hottest",
    believed=2.0,
    incredible=20.0,
    persistence=(0.90, 0.82),
    method="kalman-sda",
    cell_exponent=0.11,  # benchmarks/cell_size.py
)
PRECIPITATION = Variable(
    "precipitation",
    (
        "lwe_thickness_of_precipitation_amount",
        "precipitation_amount",
        "precipitation_flux",
        "lwe_precipitation_rate",
    ),
    "mm",
    "mm",
    (0.0, 20_000.0),
    typical=(0.0, 5.0),
    coarse_error_units="√mm",
    transform="sqrt",
    accumulates=True,
    usual_names=(
        *("tp", "total_precipitation", "pr", "apcp_surface", "precipitation_amount"),
        *("precipitation", "precip", "prcp", "rainfall"),
    ),
    headings="precipitation|precipitacion|precip|prcp|prec|ppt|pr|tp|rr|rain|rainfall|neerslag|"
    "niederschlag|p01[im]",
    heading_units="mm|millimet(?:re|er)s?|cm|m|in|inch|inches",
    station_units=("mm", "inch", "0.1 mm"),
    superlative="wettest",
    believed=300.0,
    incredible=750.0,
    persistence=(0.27, 0.17),  # of the square root: benchmarks/protocols.py
    method="kalman-flow",
)
VARIABLES = {variable.name: variable for variable in (TEMPERATURE, PRECIPITATION)}
