"""Tiles that stay on a GPU from one pass to the next, as copying their maps costs more than
making them. One that is dropped for want of room, or that another worker has, is made again."""

import threading
import weakref
from collections.abc import Hashable
from typing import NamedTuple

import cachetools
import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.runs.job import Job

MEMORY_SHARE = 0.3  # of the GPU's
CASE_BYTES = 700  # for each cell of a case's maps, with all that it has computed


class Resident(NamedTuple):
    case: Case
    members: Tensor | None = None  # of the prior

    @property
    def size(self) -> int:
        drawn = 0 if self.members is None else self.members.nbytes
        return CASE_BYTES * self.case.bilinear.numel() + drawn


_lock = threading.Lock()
_kept = weakref.WeakKeyDictionary[Job, cachetools.LRUCache[Hashable, Resident]]()


def keep(job: Job, key: Hashable, tile: Resident) -> None:
    room = MEMORY_SHARE * torch.cuda.get_device_properties(job.model.device).total_memory
    with _lock:
        if tile.size <= room:
            _kept.setdefault(job, cachetools.LRUCache(room, lambda kept: kept.size))[key] = tile


def find(job: Job, key: Hashable) -> Resident | None:
    with _lock:
        return _kept[job].get(key) if job in _kept else None


def drop(job: Job, key: Hashable) -> None:
    with _lock:
        if job in _kept:
            _kept[job].pop(key, None)
