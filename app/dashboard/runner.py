"""Work off the server's event loop, shared by all visitors through one cache bounded in bytes."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, get_args

import cachetools

from finefield.progress import Progress

CACHE_BYTES = 512 << 20
POLL = 0.1  # seconds between a waiting errand's reports
Lane = Literal["quick", "ensemble", "slow"]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Result = TypeVar("Result", bound=Sized)


class StaleError(Exception):
    """A newer choice has replaced the one that this work was for."""


@dataclass(eq=False)
class Errand:
    """One visitor's wish, until it is cancelled. It hears its place in the queue, and progress."""

    tell: Callable[[int, float], None] = lambda place, share: None  # place 0 is being served
    cancelled: bool = False


@dataclass(eq=False)
class _Job:
    lane: Lane
    errands: set[Errand]
    share: float = 0.0
    future: Future = field(init=False)

    @property
    def wanted(self) -> bool:
        return not all(errand.cancelled for errand in self.errands)


class Runner:
    """Each lane runs one job at a time, so a long `sda` run does not hold up the quick ones."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self.cache: cachetools.LRUCache = cachetools.LRUCache(cache_bytes, lambda r: r.nbytes)
        self._guard = threading.Lock()
        self._jobs: dict[Hashable, _Job] = {}  # oldest first
        self._lanes = {lane: ThreadPoolExecutor(1, lane) for lane in get_args(Lane)}

    def cached(self, key: Hashable) -> Any:
        with self._guard:
            return self.cache.get(key)

    def get(
        self, key: Hashable, work: Callable[[Progress], Result], lane: Lane, errand: Errand
    ) -> Result:
        """Blocks. Those who ask at once share one job, which stops when none of them is left."""
        with self._guard:
            if errand.cancelled:
                raise StaleError
            if key in self.cache:
                return self.cache[key]
            if key not in self._jobs:
                job = self._jobs[key] = _Job(lane, set())
                job.future = self._lanes[lane].submit(self._run, key, job, work)
            job = self._jobs[key]
            job.errands.add(errand)
        while not wait([job.future], POLL).done:
            if errand.cancelled:
                raise StaleError
            errand.tell(self._place(job), job.share)
        return job.future.result()

    def _place(self, job: _Job) -> int:
        with self._guard:
            queue = [j for j in self._jobs.values() if j.lane == job.lane and j.wanted]
        return queue.index(job) if job in queue else 0

    def _run(self, key: Hashable, job: _Job, work: Callable[[Progress], Result]) -> Result:
        def forget() -> None:
            if self._jobs.get(key) is job:
                del self._jobs[key]

        def progress(share: float) -> None:
            with self._guard:
                job.share = share
                if not job.wanted:
                    forget()  # at once, so that a newcomer cannot join a dying job
                    raise StaleError

        try:
            progress(0.0)
            result = work(progress)
            with self._guard:
                if result.nbytes <= self.cache.maxsize:
                    self.cache[key] = result
            return result
        finally:
            with self._guard:
                forget()
