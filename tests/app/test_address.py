import pytest
from hypothesis import given
from hypothesis import strategies as st
from panel.io.location import Location

from finefield.app.dashboard.address import follow_address
from finefield.app.dashboard.state import DRAWN, State


@pytest.mark.parametrize(
    "query",
    [
        *(
            "day=4",
            "day=0.5",
            "members=true",
            "members=33",
            "density=3",
            "obs_error=NaN",
            "tab=[1]",
        ),
        *(
            "box=[1,2,0,3]",
            "zoom=[0,0,1]",
            "cell=[-1,2]",
            "added=[[1,2,99]]",
            "upload=x",
            "colour=1",
        ),
        *('limits={"field":[3,1]}', 'limits={"other":[1,3]}'),
    ],
)
def test_a_bad_value_is_named_and_leaves_the_default(source, query):
    state = State(source)
    assert query.partition("=")[0] in follow_address(state, Location(search=f"?{query}"))
    assert state.choices() == state.defaults


cells = st.tuples(st.integers(0, 620), st.integers(0, 1404))


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "day": st.integers(0, 3),
            "region": st.sampled_from([DRAWN, "Puget Sound"]),
            "box": st.tuples(
                st.floats(-120, -100), st.floats(30, 35), st.floats(-99, -80), st.floats(36, 45)
            ),
            "threshold": st.floats(-50, 50),
            "below": st.booleans(),
            "cell": cells,
            "removed": st.lists(cells, max_size=3).map(tuple),
            "limits": st.dictionaries(
                st.just("field"), st.tuples(st.floats(-9, 0), st.floats(1, 9))
            ),
        },
    )
)
def test_a_link_carries_every_choice(source, choices):
    state, location, other = State(source), Location(), State(source)
    follow_address(state, location)
    state.param.update(**choices)
    assert not follow_address(other, Location(search=location.search))
    assert other.choices() == state.choices()
