"""Sums over time, kept for each member and cell. Time is counted in steps."""

import numpy as np


class Spells:
    """Takes one step at a time, so that memory does not grow with the period."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.steps, self.longest, self.excess, self._running = np.zeros((4, *shape), np.float32)

    def add(self, excess: np.ndarray, *, follows: bool) -> None:
        """`excess` is how far past the threshold each value is. A gap in time ends every spell."""
        past = np.heaviside(excess, 0)  # unlike a comparison, it keeps a missing value missing
        self._running = past * (1 + follows * self._running)
        self.steps += past
        self.excess += past * excess
        np.maximum(self.longest, self._running, out=self.longest)
