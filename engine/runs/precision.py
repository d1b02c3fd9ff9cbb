"""How far a store's maps are rounded. Their last bits are noise, which no compressor can shrink."""

import math
from typing import NamedTuple

import numcodecs
import numpy as np

from finefield.variables import Variable

STEPS_PER_WIDTH = 1000  # at least, in a variable's typical width: 1/128 K for temperature
MANTISSA_BITS = 7


class Precision(NamedTuple):
    step: float | None  # a power of two; None keeps a value's leading bits, whatever its size

    @property
    def statement(self) -> str:
        if self.step is None:
            return f"rounded by at most {2 ** -(MANTISSA_BITS + 1):.2%}"
        return f"rounded to multiples of {self.step}"

    def rounded(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values, np.float32)
        if self.step is None:
            return numcodecs.BitRound(MANTISSA_BITS).encode(values).view(np.float32)
        return np.rint(values / self.step) * self.step


def precision_of(name: str, variable: Variable) -> Precision:
    """Of one of a result's maps. An amount or a spread, however small, never becomes zero."""
    if variable.accumulates or name == "spread":
        return Precision(None)
    return Precision(2.0 ** math.floor(math.log2(variable.typical[1] / STEPS_PER_WIDTH)))
