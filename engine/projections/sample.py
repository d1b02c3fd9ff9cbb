"""The embedded projection: annual mean temperature over the southern Rockies, 1860 to 2099."""

import xarray as xr

from finefield.data.inputs import Inputs
from finefield.downscaler import asset
from finefield.projections.periods import Period

SCENARIOS = ("A1B", "E1")
# The paper's four periods. The sample has no global mean from which to find warming levels.
PERIODS = tuple(
    Period(f"{first}–{first + 19}", first, first + 19) for first in range(2001, 2062, 20)
)
NOTE = (
    "The sample is a Met Office projection of annual means, taken from "
    "about 150 km to 6 km. A1B is a scenario of high emissions, and E1 one of strong mitigation."
)


def load_projection(scenario: str = SCENARIOS[0]) -> Inputs:
    sample = xr.load_dataset(asset("projection-sample.nc"))
    return Inputs.of(sample[scenario], sample["elevation"])
