"""A cache for the stations' geometry, which most dates of a series share."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps

from cachetools import LRUCache, cached
from torch import Tensor

KEPT = 128  # for each function; a date asks some of them once for each term
LARGEST = 4096  # values in a tensor. Beyond, the geometry is a small part of the work.


def _key(*arguments: object) -> Hashable:
    return tuple(
        (a.device, a.shape, a.cpu().numpy().tobytes()) if isinstance(a, Tensor) else a
        for a in arguments
    )


def kept[*Arguments, Result](
    work: Callable[[*Arguments], Result],
) -> Callable[[*Arguments], Result]:
    """Like `lru_cache`, but it compares small tensors by their values, and skips large ones."""
    remembering = cached(LRUCache(KEPT), _key, threading.Lock())(work)

    @wraps(work)
    def call(*arguments: *Arguments) -> Result:
        is_small = all(a.numel() <= LARGEST for a in arguments if isinstance(a, Tensor))
        return remembering(*arguments) if is_small else work(*arguments)

    return call
