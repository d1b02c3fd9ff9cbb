"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float], object]  # is told the share that is done; it may raise to stop the run


def no_progress(share: float) -> None:
    """The `Progress` of work that nobody follows."""


def part_of(progress: Progress, start: float, share: float) -> Progress:
    """For a part of the work that begins at `start` and is this share of the whole."""
    return lambda done: progress(min(1.0, start + share * done))
