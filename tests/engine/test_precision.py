import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from finefield.runs.precision import precision_of
from finefield.variables import PRECIPITATION, TEMPERATURE


def maps(low, high):
    values = st.floats(low, high, width=32, allow_subnormal=False) | st.just(np.nan)
    return arrays(np.float32, (3, 4), elements=values)


@given(maps(-100, 70))
def test_a_temperature_moves_by_at_most_four_thousandths_of_a_kelvin(values):
    rounded = precision_of("ensemble", TEMPERATURE).rounded(values)
    np.testing.assert_allclose(rounded, values, rtol=0, atol=0.004)


@given(maps(0, 20_000))
def test_rain_moves_by_under_half_a_percent_and_so_stays_wet_or_dry(values):
    given = values.copy()
    rounded = precision_of("ensemble", PRECIPITATION).rounded(values)
    np.testing.assert_allclose(rounded, given, rtol=0.004)
    np.testing.assert_array_equal(values, given)
