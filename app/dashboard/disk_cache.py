"""Slow estimates on disk, so that they outlive the server."""

import dataclasses
import hashlib
import json
from pathlib import Path

import diskcache
import safetensors.torch
import torch

import finefield
from finefield.methods import Estimate

DISK_BYTES = 2 << 30


def _code_digest() -> str:
    """What another version of the engine computed is never served."""
    folder = Path(finefield.__file__).resolve().parent
    sources = sorted(
        path for path in folder.rglob("*.py") if "app" not in path.relative_to(folder).parts
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class DiskCache:
    """A cache, not a record: the entries that were used longest ago make room for new ones."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._cache = diskcache.Cache(
            folder, size_limit=DISK_BYTES, eviction_policy="least-recently-used"
        )
        self._version = _code_digest(), torch.__version__

    def _name(self, key: object) -> str:
        return hashlib.sha256(repr((self._version, key)).encode()).hexdigest()

    def get(self, key: object) -> Estimate | None:
        data, facts = self._cache.get(self._name(key), tag=True)
        return data and Estimate(**json.loads(facts) | safetensors.torch.load(data))

    def put(self, key: object, estimate: Estimate) -> None:
        values = {
            field.name: getattr(estimate, field.name) for field in dataclasses.fields(estimate)
        }
        maps = {name: v.clone() for name, v in values.items() if isinstance(v, torch.Tensor)}
        facts = json.dumps({name: v for name, v in values.items() if name not in maps})
        self._cache.set(self._name(key), safetensors.torch.save(maps), tag=facts)
