"""A parallel map that gives each piece of work one core.

A member is hundreds of short operations. Splitting each of those over the cores gains little, and
stalls them all whenever another program, such as a browser, takes one core.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

_own = threading.local()  # each caller has its workers, so that a long run holds up no other
_starting = threading.Lock()


def _workers(count: int) -> ThreadPoolExecutor:
    """Start workers that use one torch thread each, and restore the default for later threads."""
    pool, all_started = ThreadPoolExecutor(count, "finefield"), threading.Barrier(count)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call adopts the shared count
        torch.set_num_threads(1)
        all_started.wait()

    with _starting:
        list(pool.map(start, range(count)))
        torch.set_num_threads(count)
    return pool


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map` without gradients, on as many cores as torch may use."""
    with _starting:
        count = torch.get_num_threads()
    if count == 1:
        return map(torch.no_grad()(work), items)
    if getattr(_own, "count", 0) != count:
        _own.count, _own.pool = count, _workers(count)
    return _own.pool.map(torch.no_grad()(work), items)


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> Iterator[Result]:
    """`parallel_map` for several pieces of work on a CPU, and a plain `map` otherwise."""
    return (
        parallel_map(work, items) if device.type == "cpu" and len(items) > 1 else map(work, items)
    )
