"""Writing files so that none is left half written or replaced unasked."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from finefield.errors import InputError, Option


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Refuse a destination before the work is done, not after."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass ", Option("overwrite"), ".")
    check_folder(path)


def check_folder(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write in {folder}. Choose another folder.")


@contextmanager
def resumable(advice: str = "Run it again to resume.") -> Iterator[None]:
    """Notes on a failed write, or on Ctrl-C, that the work in the block is not lost."""
    try:
        yield
    except (OSError, KeyboardInterrupt) as error:
        error.add_note(advice)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only if the block finishes.

    Raises:
        OSError: if the writing fails. HDF5 and torch report a full disk as a RuntimeError.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
            yield Path(folder, path.name)
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}") from error
    except RuntimeError as error:
        raise OSError(f"Cannot write {path}, perhaps as its disk is full: {error}") from error
