"""Work that waits on disk for a later pass, or for a rerun."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from finefield.core.covariance import Term
from finefield.core.kernels import Kernel
from finefield.files import replacing

torch.serialization.add_safe_globals([Term, Kernel])


@dataclass(frozen=True)
class Scratch:
    """Tensors, numbers, terms, and plain containers of them. Each is there whole or not at all."""

    folder: Path

    def __truediv__(self, name: str) -> Scratch:
        return Scratch(self.folder / name)

    def __contains__(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def __getitem__(self, name: str) -> Any:
        return self.load(name, torch.device("cpu"))

    def load(self, name: str, device: torch.device) -> Any:
        return torch.load(self.folder / name, device, weights_only=True)

    def __setitem__(self, name: str, value: Any) -> None:
        with replacing(self.folder / name) as draft:
            torch.save(value, draft)

    def discard(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
