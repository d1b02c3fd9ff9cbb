"""Named places at which a result gives what a thermometer would read."""

import numpy as np
import pandas as pd

from finefield.core.observations import inside
from finefield.data.domain import Domain
from finefield.data.readings import places_of
from finefield.data.station_heights import check_heights
from finefield.data.stations import cells_of
from finefield.errors import InputError, Option

MOST_POINTS = 100_000


def checked_points(points: pd.DataFrame, domain: Domain) -> pd.DataFrame:
    """With the columns lon, lat, elevation, name, row, column, and `inside` the region."""
    if not isinstance(points, pd.DataFrame) or not {"lon", "lat"} <= set(points.columns):
        raise InputError(Option("points"), " must be a table with the columns lon and lat.")
    if not 0 < len(points) <= MOST_POINTS:
        raise InputError(f"There are {len(points):,} points. Give from 1 to {MOST_POINTS:,}.")
    points = points.reset_index(drop=True)
    try:
        table = points.reindex(columns=["lon", "lat", "elevation"]).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The points' places must be numbers: {error}.") from None
    numbers = pd.Series(np.arange(1, len(table) + 1)).astype(str)
    names = points["name"].astype(object).fillna(numbers) if "name" in points else numbers
    (rows, columns), on_maps = cells_of(table, domain)
    table = table.assign(name=names.astype(str), row=rows, column=columns)
    table["inside"] = on_maps & inside(places_of(table, domain)[0], domain.region).numpy()
    if not table["inside"].any():
        raise InputError(
            f"No point lies in the region; the terrain covers {domain.fine.describe()}. Check that "
            "the points' longitudes and latitudes are not swapped."
        )
    if not domain.inputs.variable.accumulates:
        check_heights(table[table["inside"]], domain, "points")
    return table
