import pytest
import xarray as xr

from finefield.app.exports import snippet
from finefield.app.service import service
from finefield.app.state import State


@pytest.mark.parametrize(
    "choices",
    [
        {"day": 2, "density": 5.0, "guidance": 4.0, "members": 3, "obs_error": 0.85},
        {"method": "sda", "automatic": True, "members": 1, "use_climatology": False},
        {"method": "shepard", "add_noise": False},
    ],
)
def test_the_snippet_reproduces_the_view_exactly(choices):
    state = State(service().dates)
    state.param.update(region="Puget Sound", **choices)
    exec(snippet(state.request), names := {})
    xr.testing.assert_identical(names["result"], service().dataset(state.request))
