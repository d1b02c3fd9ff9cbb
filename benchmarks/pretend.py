"""A pretend GPU, which holds a real one's rules on a machine that has none.

Its tensors are the CPU's, with a mark on their storage. It refuses to mix them with others, counts
what crosses between the two, and times the work on them.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# A real GPU takes the other arguments of these from the host.
LENIENT = {"__getitem__", "__setitem__", "copy_", "expand_as", "view_as"}
BOOKKEEPING = {"_has_compatible_shallow_copy_type", "__set__", "_parse_to"}
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__"}


def _storage(tensor: Tensor) -> torch.UntypedStorage:
    return (tensor.values() if tensor.is_sparse_csr else tensor).untyped_storage()


def on_gpu(tensor: Tensor) -> bool:
    return hasattr(_storage(tensor), "on_gpu")


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _marked(result: Any) -> Any:
    for tensor in _tensors(result):
        _storage(tensor).on_gpu = True
    return result


class PretendGPU(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.values = Counter[str]()  # copied "to the host" and "to the GPU"
        self.calls = 0  # on its tensors
        self.seconds = 0.0  # of CPU time in those calls
        self.overhead = 0.0  # of CPU time in its own checks

    def _moved(self, tensor: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        if args and isinstance(like := args[0], Tensor):
            args = (GPU if on_gpu(like) else CPU, like.dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        wanted = on_gpu(tensor) if device is None else device.type == "cuda"
        if crosses := wanted != on_gpu(tensor):
            self.values["to the GPU" if wanted else "to the host"] += tensor.numel()
        how = {"copy": copy or crosses, "memory_format": layout or torch.preserve_format}
        moved, seconds = self._timed(tensor.to, [dtype or tensor.dtype], how)
        if wanted and not crosses:
            self.seconds += seconds
        return _marked(moved) if wanted else moved

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, tensors = function.__name__, _tensors((args, kwargs))
        if name in BOOKKEEPING:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._moved(*args, **kwargs) if name == "to" else self._moved(args[0], CPU)
        uses_gpu = any(map(on_gpu, tensors))
        if uses_gpu and function == Tensor.device.__get__:
            return GPU
        if uses_gpu and name in ("numpy", "__array__"):
            raise TypeError("A GPU's tensor cannot be a NumPy array.")
        if kwargs.get("device") is not None:
            uses_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs = kwargs | {"device": CPU}
            if name in ("tensor", "as_tensor"):
                return self._moved(function(*args, **kwargs), GPU if uses_gpu else CPU)
            tensors = []  # such as `zeros_like`, whose argument may be anywhere
        is_lenient = name in LENIENT and on_gpu(args[0])
        if uses_gpu and not is_lenient and any(t.ndim and not on_gpu(t) for t in tensors):
            raise RuntimeError(f"{name} mixes tensors of the GPU and the host.")
        if not uses_gpu:
            return self._timed(function, args, kwargs)[0]
        if name in READS:
            self.values["to the host"] += args[0].numel()
        result, seconds = self._timed(function, args, kwargs)
        if name != "__get__":
            self.calls, self.seconds = self.calls + 1, self.seconds + seconds
        return _marked(result)

    def _timed(self, function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, float]:
        start = time.thread_time()
        result = function(*args, **kwargs)
        seconds = time.thread_time() - start
        self.overhead -= seconds
        return result, seconds

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        start = time.thread_time()
        try:
            return self._call(function, args, kwargs or {})
        finally:
            self.overhead += time.thread_time() - start


@contextlib.contextmanager
def pretend_gpu(memory: int = 8 << 30) -> Iterator[PretendGPU]:
    """In this block and this thread, models are loaded onto the pretend GPU."""
    real_load = torch.load

    def load(path: Any, device: torch.device, **options: Any) -> Any:
        found = real_load(path, CPU, **options)
        return tree_map_only(Tensor, lambda tensor: tensor.to(device), found)

    with (
        mock.patch("finefield.core.runtime.best_device", lambda: GPU),
        mock.patch("finefield.core.runtime.has_fast_bfloat16", lambda _: False),
        mock.patch("torch.load", load),
        mock.patch("torch.cuda.get_device_properties", lambda _: mock.Mock(total_memory=memory)),
        PretendGPU() as gpu,
    ):
        yield gpu
