import pytest
from panel.io.location import Location

from finefield.app.address import follow_address
from finefield.app.state import State

DATES = ["2011-09-30", "2011-10-01"]


@pytest.mark.parametrize(
    "query",
    ["day=2", "day=0.5", "members=true", "members=inf", "density=3", "obs_error=nan", "tab=[1]"],
)
def test_a_bad_value_is_named_and_leaves_the_default(query):
    state = State(DATES)
    assert query.partition("=")[0] in follow_address(state, Location(search=f"?{query}"))
    assert state.request == State(DATES).request


def test_a_link_carries_every_choice():
    state, location, other = State(DATES), Location(), State(DATES)
    follow_address(state, location)
    state.param.update(day=1, region="Puget Sound", density=0.05, add_noise=False, tab=3)
    assert not follow_address(other, Location(search=location.search))
    assert (other.request, other.tab) == (state.request, 3)
