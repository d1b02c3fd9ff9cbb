"""Slow estimates on disk, so that they outlive the server."""

import json
from pathlib import Path

import diskcache
import safetensors.torch
import torch

from finefield.methods import Estimate
from finefield.runs import identity

DISK_BYTES = 2 << 30


class DiskCache:
    """A cache, not a record: the entries that were used longest ago make room for new ones."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._cache = diskcache.Cache(
            folder, size_limit=DISK_BYTES, eviction_policy="least-recently-used"
        )

    def _name(self, key: object) -> str:
        return identity.digest(identity.of_code(), torch.__version__, key)

    def get(self, key: object) -> Estimate | None:
        data, facts = self._cache.get(self._name(key), tag=True)
        return data and Estimate(**json.loads(facts) | safetensors.torch.load(data))

    def put(self, key: object, estimate: Estimate) -> None:
        values = vars(estimate)
        maps = {name: v.clone() for name, v in values.items() if isinstance(v, torch.Tensor)}
        facts = json.dumps({name: v for name, v in values.items() if name not in maps})
        self._cache.set(self._name(key), safetensors.torch.save(maps), tag=facts)
