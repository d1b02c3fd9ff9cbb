"""Coarse fields made from fine ones, for training, evaluation and the sample."""

import numpy as np
import torch
from scipy import fft, ndimage

from finefield.core.space import Space, error_scale
from finefield.variables import Variable

BENCHMARK_ERROR = ((0.85, 24.0), (0.53, 8.0))  # each part's weight, and its blur in fine cells
DISPLACEMENT = 4.0  # cells, along each axis, per unit of coarse error
MISSED_BEYOND = 2.2  # √mm: rain whose error is drier than this is missed, however heavy


def smooth_noise(shape: tuple[int, ...], blur: float, rng: np.random.Generator) -> np.ndarray:
    """Gaussian-blurred white noise whose expected variance is one."""
    padded = [fft.next_fast_len(n + round(4 * blur), real=True) for n in shape]
    white = fft.rfft2(rng.standard_normal(padded, dtype=np.float32))
    smooth = fft.irfft2(ndimage.fourier_gaussian(white, blur, n=padded[1]), padded)
    return smooth[: shape[0], : shape[1]] * np.float32(2 * np.sqrt(np.pi) * blur)


def smooth_error(
    shape: tuple[int, ...],
    rng: np.random.Generator,
    parts: tuple[tuple[float, float], ...] = BENCHMARK_ERROR,
) -> np.ndarray:
    """A synthetic coarse-model error: the sum of smooth noise fields, by (weight, blur)."""
    return np.sum([float(weight) * smooth_noise(shape, blur, rng) for weight, blur in parts], 0)


def add_coarse_error(
    truth: np.ndarray, error: np.ndarray, variable: Variable, rng: np.random.Generator
) -> np.ndarray:
    """Add a coarse model's smooth `error`, in coarse-error units, to a fine field.

    Rain is displaced, then made heavier or lighter, missed, or invented.
    """
    if not variable.accumulates or not error.any():
        return truth + error
    size = float(np.sqrt(np.mean(error**2)))
    shift = np.round(rng.normal(0, DISPLACEMENT * size, 2))
    moved = ndimage.shift(truth, shift, order=0, mode="nearest")
    moved = np.where(np.isnan(moved + truth), truth, moved)
    space = Space("sqrt", is_amount=True, has_depth=True)
    root = space.encode(torch.from_numpy(moved))
    wrong = space.decode(root + torch.from_numpy(error) * error_scale(root)).numpy()
    return wrong * np.clip(2 * (error + MISSED_BEYOND - size), 0, 1)
