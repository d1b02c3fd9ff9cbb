import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from finefield.app.runner import Errand, Runner, StaleError


def test_the_cache_keeps_the_latest_results_within_its_bytes():
    runner = Runner(cache_bytes=2500)
    for key in (-1.0, -2.0, -3.0):
        assert runner.get(key, lambda key=key: np.full(125, key), "quick", Errand())[0] == key
    runner.get("too large", lambda: np.zeros(1000), "quick", Errand())
    assert sorted(runner.cache) == [-3.0, -2.0]


def test_visitors_who_ask_at_once_share_one_computation():
    runner, calls = Runner(), []

    def work():
        calls.append(threading.Event().wait(0.2))
        return np.ones(3)

    with ThreadPoolExecutor(6) as visitors:
        results = list(visitors.map(lambda _: runner.get("key", work, "quick", Errand()), range(6)))
    assert len(calls) == 1
    assert all(result is results[0] for result in results)


def test_a_slow_job_blocks_no_quick_one_and_stale_work_behind_it_never_runs():
    runner, stale, ran = Runner(), Errand(), []
    started, release = threading.Event(), threading.Event()

    def slow():
        started.set()
        release.wait(30)
        return np.ones(1)

    with ThreadPoolExecutor(2) as visitors:
        first = visitors.submit(runner.get, "slow", slow, "slow", Errand())
        started.wait(30)
        queued = visitors.submit(runner.get, "next", lambda: ran.append(1), "slow", stale)
        assert runner.get("quick", lambda: np.zeros(1), "quick", Errand()) == 0
        stale.cancelled = True
        with pytest.raises(StaleError):
            queued.result(30)
        release.set()
        assert first.result(30) == 1
    assert not ran
