"""Work on a long series in blocks, so that memory stays flat and a killed run can resume."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from finefield.files import replacing

BLOCK_VALUES = 1 << 21  # 8 MiB, of which xclim and xsdba make about ten copies
Read = Callable[[slice], np.ndarray]  # some steps -> (step, cell)


def slices(count: int, values_in_each: int) -> list[slice]:
    """Of `count` items, so that a slice has at most `BLOCK_VALUES` values, or else one item."""
    size = max(1, BLOCK_VALUES // max(1, values_in_each))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def by_cells(read: Read, steps: list[slice], cells: list[slice]) -> Iterator[np.ndarray]:
    """(step, cell) at all steps, for each slice of cells.

    Files are stored map by map, so they are read once and transposed in a temporary folder.
    """
    with tempfile.TemporaryDirectory(prefix="finefield-") as folder:
        files = [Path(folder, str(number)) for number in range(len(cells))]
        for some in steps:
            values = read(some).astype(np.float32, copy=False)
            for file, part in zip(files, cells, strict=True):
                with file.open("ab") as stream:
                    stream.write(values[:, part].tobytes())
        for file, part in zip(files, cells, strict=True):
            yield np.fromfile(file, np.float32).reshape(-1, part.stop - part.start)


def remembered(work: Path | None, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` gives. It is kept in the folder `work`, where a rerun finds it."""
    if work is None:
        return compute()
    if not (file := work / f"{name}.npy").exists():
        values = compute()
        with replacing(file) as draft:
            np.save(draft, values)
    return np.load(file)
