"""The progress bar of a command."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from finefield.progress import Progress

SHAPE = "{l_bar}{bar}| {elapsed}<{remaining}"


@contextmanager
def progress_bar(label: str | None = None) -> Iterator[Progress]:
    """Work that takes under two seconds shows none, nor does any where stderr is redirected."""
    with tqdm(desc=label, total=1, delay=2, bar_format=SHAPE, disable=None) as bar:
        yield lambda done: bar.update(done - bar.n)
