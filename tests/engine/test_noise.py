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
