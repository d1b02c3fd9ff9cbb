"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float], object]  # is told the share that is done; it may raise to stop the run


def no_progress(share: float) -> None:
    """The `Progress` of work that nobody follows."""
