"""Where the networks run, and in which precision."""

import ctypes
import functools
import logging
import platform
import re
import warnings

import torch

from finefield.errors import InputError, Option

CPU = torch.device("cpu")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h

_log = logging.getLogger(__name__)


@functools.cache
def _fault_of(device: torch.device) -> str | None:
    """Why a GPU cannot compute. Torch calls a card available even if it has no kernels for it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None


@functools.cache
def best_device() -> torch.device:
    """A GPU if there is one that works, and else the CPU."""
    if not torch.cuda.is_available():
        return CPU
    if fault := _fault_of(gpu := torch.device("cuda")):
        _log.warning("Running on the CPU, as this build of torch cannot use the GPU (%s).", fault)
        return CPU
    return gpu


def device_named(name: str) -> torch.device:
    """Only "auto" falls back to the CPU. A GPU that is asked for by name must work."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", str(name)):
        raise InputError(Option("device"), f" must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if name == "auto":
        return best_device()
    if (device := torch.device(name)) == CPU:
        return CPU
    count = torch.cuda.device_count()
    if fault := _fault_of(device) if (device.index or 0) < count else f"it finds {count} GPU(s)":
        raise InputError(f"Torch cannot use {name} ({fault}). Set ", Option("device"), " to cpu.")
    return device


@functools.cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def fast_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


@functools.cache
def reuse_freed_memory() -> None:
    """Stop glibc from handing each large temporary back to the kernel, to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
