"""The table of variables: all that differs between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    name: str
    standard_names: tuple[str, ...]  # CF's; results carry the first
    units: str  # of every value inside the engine
    difference_units: str
    plausible: tuple[float, float]  # beyond anything measured on Earth


TEMPERATURE = Variable("temperature", ("air_temperature",), "degC", "K", (-100.0, 70.0))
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
)
VARIABLES = {variable.name: variable for variable in (TEMPERATURE, PRECIPITATION)}
