import math

import cftime
import numpy as np
import pytest
import torch

from finefield.core.geometry import PlaceAndTime, sky_view, sun_height


def place(lat, lon, time):
    return PlaceAndTime(torch.tensor(lat), torch.tensor(lon), (1.0, 1.0), time)


@pytest.mark.parametrize(
    ("lat", "lon", "time", "degrees"),
    [
        (51.5, 0.0, np.datetime64("2021-06-21T12:02"), 90 - 51.5 + 23.44),
        (40.0, -105.0, np.datetime64("2021-12-21T18:58"), 90 - 40 - 23.44),
        (0.0, 90.0, cftime.DatetimeNoLeap(2021, 3, 20, 0, 7), 0),
    ],
)
def test_the_sun_stands_where_it_does_at_a_solstice_noon_and_an_equinox_dawn(
    lat, lon, time, degrees
):
    assert math.degrees(math.asin(sun_height(place(lat, lon, time)))) == pytest.approx(
        degrees, abs=0.5
    )


def test_a_summit_sees_the_whole_sky_and_the_foot_of_a_45_degree_funnel_half():
    rows, columns = torch.meshgrid(torch.arange(-15.0, 16), torch.arange(-15.0, 16), indexing="ij")
    funnel = torch.hypot(2 * rows, columns)
    assert float(sky_view(funnel, (2, 1))[15, 15]) == pytest.approx(0.5)
    assert float(sky_view(-funnel, (2, 1))[15, 15]) == 1
