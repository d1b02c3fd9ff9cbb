"""Coarse fields made from fine ones, for training, evaluation and the sample."""

import numpy as np
from scipy import fft, ndimage

BENCHMARK_ERROR = ((0.85, 24.0), (0.53, 8.0))  # each part's weight, and its blur in fine cells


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
    """A stand-in for a coarse model's error: a real analysis is not the truth's block mean."""
    return np.sum([float(weight) * smooth_noise(shape, blur, rng) for weight, blur in parts], 0)
