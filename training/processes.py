"""Several processes under torchrun, one per GPU; or just this one."""

import datetime
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

PATIENCE = datetime.timedelta(hours=12)  # the others wait while the first validates or prepares


@contextmanager
def joined() -> Iterator[None]:
    if not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    """Process 0 alone validates, prints and writes."""
    return distributed.get_rank() if distributed.is_initialized() else 0
