"""CUDA graphs: a network pass is hundreds of small kernels, and a replay launches them as one."""

import functools
import logging
import threading
from collections.abc import Callable

import cachetools
import torch
from torch import Tensor

Function = Callable[..., Tensor]  # of tensors alone, with no copy to or from the host
KEPT = 4  # each graph holds the memory of a whole pass

_lock = threading.RLock()  # a graph has one set of buffers, and a process one capture at a time
_graphs: cachetools.LRUCache[tuple, Function | None] = cachetools.LRUCache(KEPT)
_log = logging.getLogger(__name__)


def _captured(function: Function, tensors: tuple[Tensor, ...]) -> Function:
    inputs = [tensor.clone() for tensor in tensors]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # libraries set themselves up for each stream, on first use
        expected = function(*inputs)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        output = function(*inputs)

    def replay(*given: Tensor) -> Tensor:
        for buffer, tensor in zip(inputs, given, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return output.clone()

    # Capture can skip an operation without an error, so check the graph against a plain call.
    if not (replay(*tensors) - expected).norm() <= 0.01 * expected.norm():
        raise RuntimeError("The graph does not repeat a plain call.")
    return replay


@functools.cache
def _give_up() -> None:
    _log.warning("A CUDA graph could not be recorded, so that work runs without one.")


def _recorded(function: Function, tensors: tuple[Tensor, ...]) -> Function:
    """The function itself if the capture fails, as it still runs far quicker than on a CPU."""
    try:
        with torch.cuda.stream(torch.cuda.current_stream(tensors[0].device)):  # and so its GPU
            return _captured(function, tensors)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        _give_up()
        return function


def replayed(function: Function, *tensors: Tensor) -> Tensor:
    """`function(*tensors)`. On a GPU, a second call with the same shapes records a graph."""
    if not tensors[0].is_cuda or any(tensor.requires_grad for tensor in tensors):
        return function(*tensors)
    key = function, *((t.device, t.dtype, t.shape) for t in tensors)
    with _lock:
        if key not in _graphs:
            _graphs[key] = None
            return function(*tensors)
        run = _graphs[key] = _graphs[key] or _recorded(function, tensors)
        return run(*tensors)


def forget_graphs() -> None:
    with _lock:
        _graphs.clear()
