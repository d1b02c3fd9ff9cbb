"""CUDA graphs: a network pass is hundreds of small kernels, and a replay launches them as one."""

import threading
from collections.abc import Callable

import cachetools
import torch
from torch import Tensor

Function = Callable[..., Tensor]  # of tensors alone, with no copy to or from the host
KEPT = 4  # each graph holds the memory of a whole pass

_lock = threading.RLock()  # a graph has one set of buffers, and a process one capture at a time
_graphs: cachetools.LRUCache[tuple, Function | None] = cachetools.LRUCache(KEPT)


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
    is_faithful = (replay(*tensors) - expected).norm() <= 0.01 * expected.norm()
    return replay if is_faithful else function


def replayed(function: Function, *tensors: Tensor) -> Tensor:
    """`function(*tensors)`. On a GPU, a second call with the same shapes records a graph."""
    if not tensors[0].is_cuda or any(tensor.requires_grad for tensor in tensors):
        return function(*tensors)
    key = function, *((t.device, t.dtype, t.shape) for t in tensors)
    with _lock:
        if key not in _graphs:
            _graphs[key] = None
            return function(*tensors)
        run = _graphs[key] = _graphs[key] or _captured(function, tensors)
        return run(*tensors)


def forget_graphs() -> None:
    with _lock:
        _graphs.clear()
