"""Work off the server's event loop, shared by all visitors through one cache bounded in bytes."""

import contextlib
import logging
import threading
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Literal, Protocol, TypeVar

import cachetools

from finefield.errors import InputError

CACHE_BYTES = 768 << 20
POLL = 0.05  # seconds between checks of whether a wait has gone stale
Lane = Literal["quick", "ensemble", "slow"]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Result = TypeVar("Result", bound=Sized)


class StaleError(Exception):
    """A newer choice has replaced the one that this work was for."""


class Errand:
    """One visitor's sequence of steps, on a thread of its own, until it is cancelled."""

    def __init__(self) -> None:
        self.cancelled = False

    def check(self) -> None:
        if self.cancelled:
            raise StaleError

    def start(self, steps: Callable[[], None], on_failure: Callable[[str], None]) -> None:
        def run() -> None:
            try:
                with contextlib.suppress(StaleError):
                    steps()
            except InputError as error:
                on_failure(str(error))
            except Exception:
                logging.getLogger(__name__).exception("A run failed")
                on_failure("The run failed. The server's log has the details.")

        threading.Thread(target=run, daemon=True).start()


class Runner:
    """Each lane runs one job at a time, so a long `sda` run does not hold up the quick ones."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self.cache: cachetools.LRUCache = cachetools.LRUCache(cache_bytes, lambda r: r.nbytes)
        self._guard = threading.Lock()
        self._owners: weakref.WeakValueDictionary = weakref.WeakValueDictionary()
        self._lanes = {lane: ThreadPoolExecutor(1, lane) for lane in ("quick", "ensemble", "slow")}

    def cached(self, key: Hashable) -> Any:
        with self._guard:
            return self.cache.get(key)

    def get(self, key: Hashable, work: Callable[[], Result], lane: Lane, errand: Errand) -> Result:
        """Blocks until the result is there. Those who ask at once share one computation."""
        with self._guard:
            owner = self._owners.setdefault(key, threading.Semaphore())
        while not owner.acquire(timeout=POLL):
            errand.check()
        try:
            if (result := self.cached(key)) is not None:
                return result
            errand.check()
            job = self._lanes[lane].submit(work)
            while not wait([job], POLL).done:
                if errand.cancelled and job.cancel():
                    raise StaleError
            result = job.result()
            if result.nbytes <= self.cache.maxsize:
                with self._guard:
                    self.cache[key] = result
            return result
        finally:
            owner.release()
