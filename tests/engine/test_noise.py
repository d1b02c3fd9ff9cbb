import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from finefield.core.noise import LASTING_POWER, Noise


def white(minute, persistence):
    noise = Noise(0, range(1), minute, torch.device("cpu"), persistence)
    return noise.field("test", (0, 0), (300, 300)).numpy()


@given(st.integers(-(10**8), 10**8), st.floats(0, 0.99))
def test_noise_has_the_asked_correlation_after_a_day_on_any_date(minute, persistence):
    today, tomorrow = white(minute, persistence), white(minute + 1440, persistence)
    assert np.mean(today**2) == pytest.approx(1, abs=0.03)
    assert np.mean(today**4) == pytest.approx(3, abs=0.2)
    assert np.mean(today * tomorrow) == pytest.approx(persistence, abs=0.03)


def test_an_hour_changes_little_and_a_month_leaves_the_lasting_part():
    now = white(0, 0.6)
    assert np.mean(now * white(60, 0.6)) > 0.95
    assert np.mean(now * white(30 * 1440, 0.6)) == pytest.approx(0.6**LASTING_POWER, abs=0.03)


@given(st.floats(-1, 1))
def test_maxima_share_only_the_asked_part_of_the_noise_of_minima(correlation):
    def drawn(statistic, with_minima=0.0):
        noise = Noise(0, range(1), 0, torch.device("cpu"), 0.9, statistic, with_minima)
        return noise.field("test", (0, 0), (200, 200)).numpy()

    minima, maxima = drawn("minimum"), drawn("maximum", correlation)
    assert np.mean(maxima**2) == pytest.approx(1, abs=0.03)
    assert np.mean(minima * maxima) == pytest.approx(correlation, abs=0.03)
    assert np.mean(minima * drawn("mean")) == pytest.approx(0, abs=0.03)
