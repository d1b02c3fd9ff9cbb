import io
import itertools

import pytest

from finefield.app.commands.progress import progress_bar


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_bar_is_drawn_on_a_terminal_and_never_into_a_log(monkeypatch, is_terminal):
    stream, clock = io.StringIO(), itertools.count(step=10)
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with progress_bar() as progress:
        progress(0.5)
    assert ("50%" in stream.getvalue()) == is_terminal
