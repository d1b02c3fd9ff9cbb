import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.runner import Runner, StaleError, Ticket


class Held:
    """Work that reports progress until it is released."""

    def __init__(self):
        self.started, self.release, self.calls = threading.Event(), threading.Event(), 0

    def __call__(self, progress):
        self.calls += 1
        self.started.set()
        while not self.release.wait(0.01):
            progress(0.5)
        return np.ones(1)


@pytest.fixture
def held():
    work = Held()
    yield work
    work.release.set()


def listening():
    heard = queue.Queue()
    return Ticket(lambda *news: heard.put(news)), heard


def test_the_cache_keeps_the_latest_results_within_its_bytes():
    runner = Runner(cache_bytes=2500)
    for key in (-1.0, -2.0, -3.0):
        assert runner.get(key, lambda _, key=key: np.full(125, key), "quick", Ticket())[0] == key
    runner.get("too large", lambda _: np.zeros(1000), "quick", Ticket())
    assert sorted(runner.cache) == [-3.0, -2.0]


def test_a_shared_job_runs_once_even_if_its_first_visitor_leaves(held):
    runner, first, (second, heard), visitors = Runner(), Ticket(), listening(), ThreadPoolExecutor()
    leaving = visitors.submit(runner.get, "key", held, "slow", first)
    held.started.wait(30)
    staying = visitors.submit(runner.get, "key", held, "slow", second)
    assert heard.get(timeout=30)[0] == 0
    first.cancelled = True
    with pytest.raises(StaleError):
        leaving.result(30)
    held.release.set()
    assert (staying.result(30), held.calls) == (1, 1)


def test_those_who_wait_hear_their_place_and_quick_work_passes_them(held):
    runner, visitors, ran = Runner(), ThreadPoolExecutor(4), []
    (second, second_heard), (third, third_heard) = listening(), listening()
    visitors.submit(runner.get, "first", held, "slow", Ticket())
    held.started.wait(30)
    visitors.submit(runner.get, "second", ran.append, "slow", second)
    assert second_heard.get(timeout=30) == (1, 0)
    last = visitors.submit(runner.get, "third", lambda _: np.ones(1), "slow", third)
    assert third_heard.get(timeout=30) == (2, 0)
    assert runner.get("quick", lambda _: np.zeros(1), "quick", Ticket()) == 0
    second.cancelled = True
    while third_heard.get(timeout=30) != (1, 0):
        pass
    held.release.set()
    assert last.result(30) == 1
    assert not ran


def test_a_job_that_nobody_wants_stops_and_leaves_nothing(held):
    runner, ticket = Runner(), Ticket()
    ThreadPoolExecutor().submit(runner.get, "key", held, "slow", ticket)
    held.started.wait(30)
    ticket.cancelled = True
    assert runner.get("next", lambda _: np.zeros(1), "slow", Ticket()) == 0
    assert list(runner.cache) == ["next"]


def test_a_followers_news_ends_the_same_in_whatever_order_the_page_takes_its_turns():
    turns, finished = [], threading.Event()

    def steps(inputs, ticket):
        yield from ("rough", "refined")

    def keep(turn):
        turns.append(turn)
        if len(turns) == 2:  # one for both results, and one for the end
            finished.set()

    follower = Follower("Running", lambda: "inputs", steps)
    context = SimpleNamespace(session=SimpleNamespace(connection_count=0))
    follower._document = SimpleNamespace(add_next_tick_callback=keep, session_context=context)
    follower.visible = True
    assert finished.wait(10)
    for turn in reversed(turns):
        turn()
    assert (follower.result, follower.busy) == ("refined", False)
