"""Work off the server's event loop, shared by all visitors through one cache bounded in bytes."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

import cachetools

from finefield.progress import Progress

CACHE_BYTES = 512 << 20
POLL = 0.1  # seconds between a waiting ticket's reports
Lane = Literal["quick", "ensemble", "slow"]
Result = TypeVar("Result")  # anything with `nbytes`


class StaleError(Exception):
    """A newer choice has replaced the one that this work was for."""


@dataclass(eq=False)
class Ticket:
    """One page's claim on the work that it waits for; it can be cancelled."""

    # Is given the place in the queue, which is 0 while the work runs, and the share done.
    tell: Callable[[int, float], None] = lambda place, share: None
    cancelled: bool = False


@dataclass(eq=False)
class _Run:
    lane: Lane
    tickets: set[Ticket]
    share: float = 0.0
    future: Future = field(init=False)

    @property
    def wanted(self) -> bool:
        return not all(ticket.cancelled for ticket in self.tickets)


class Runner:
    """Each lane has one thread, so a long `sda` run does not hold up the quick work."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self.cache: cachetools.LRUCache = cachetools.LRUCache(cache_bytes, lambda r: r.nbytes)
        self._guard = threading.Lock()
        self._runs: dict[Hashable, _Run] = {}  # oldest first
        self._lanes = {lane: ThreadPoolExecutor(1, lane) for lane in get_args(Lane)}

    def cached(self, key: Hashable) -> Any:
        with self._guard:
            return self.cache.get(key)

    def forget(self, word: str) -> None:
        """Drop every result whose key spells this name or digest of a visitor's own data."""
        with self._guard:
            for key in [key for key in self.cache if word in repr(key)]:
                del self.cache[key]

    def get(
        self, key: Hashable, work: Callable[[Progress], Result], lane: Lane, ticket: Ticket
    ) -> Result:
        """Blocks. Callers with one key share a run, which stops if all of them cancel."""
        with self._guard:
            if ticket.cancelled:
                raise StaleError
            if key in self.cache:
                return self.cache[key]
            if key not in self._runs:
                run = self._runs[key] = _Run(lane, set())
                run.future = self._lanes[lane].submit(self._compute, key, run, work)
            run = self._runs[key]
            run.tickets.add(ticket)
        while not wait([run.future], POLL).done:
            if ticket.cancelled:
                raise StaleError
            ticket.tell(self._place(run), run.share)
        return run.future.result()

    def _place(self, run: _Run) -> int:
        with self._guard:
            queue = [each for each in self._runs.values() if each.lane == run.lane and each.wanted]
        return queue.index(run) if run in queue else 0

    def _compute(self, key: Hashable, run: _Run, work: Callable[[Progress], Result]) -> Result:
        def forget() -> None:
            if self._runs.get(key) is run:
                del self._runs[key]

        def progress(share: float) -> None:
            with self._guard:
                run.share = share
                if not run.wanted:
                    forget()  # at once, so that a newcomer cannot join a run that is stopping
                    raise StaleError

        try:
            progress(0.0)
            result = work(progress)
            with self._guard:
                if self.cache.getsizeof(result) <= self.cache.maxsize:
                    self.cache[key] = result
            return result
        finally:
            with self._guard:
                forget()
