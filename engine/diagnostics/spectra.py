"""Radially averaged power spectra, for any rectangle and with missing cells."""

import numpy as np
from scipy import fft, ndimage

COAST_TAPER = 6  # cells over which the window falls to zero at a missing cell


def _window(present: np.ndarray) -> np.ndarray:
    """A Hann window that also fades out toward missing cells, so that no edge leaks power."""
    height, width = present.shape
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    if not present.all():
        inland = np.minimum(ndimage.distance_transform_edt(present) / COAST_TAPER, 1)
        window *= np.sin(inland * np.pi / 2) ** 2
    return window.astype(np.float32)


def radial_spectrum(fields: np.ndarray, aspect: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles per mean cell side, and the mean power of (..., y, x) in each ring.

    White noise has its variance as its power. `aspect` is a cell's width over its height.
    """
    height, width = fields.shape[-2:]
    power, energy = np.zeros((height, width // 2 + 1)), 0.0
    for field in fields.reshape(-1, height, width):
        window = _window(np.isfinite(field))
        field = np.nan_to_num(field)
        if window.any():
            field = field - np.average(field, weights=window)
        power += np.abs(fft.rfft2(field * window)) ** 2
        energy += float(np.square(window).sum())

    along_y, along_x = fft.fftfreq(height) * aspect**0.5, fft.rfftfreq(width) * aspect**-0.5
    side = min(height, width)
    ring = np.rint(np.hypot(along_y[:, None], along_x) * side).astype(int).ravel()
    # The half plane holds the other half's twins, except in its first and its Nyquist column.
    twins = np.tile(np.where(fft.rfftfreq(width) % 0.5 == 0, 1.0, 2.0), height)
    count, total = np.bincount(ring, twins), np.bincount(ring, twins * power.ravel())
    last_whole_ring = 0.5 * side * min(aspect**0.5, aspect**-0.5)
    rings = np.flatnonzero(count)
    rings = rings[(rings > 0) & (rings <= last_whole_ring)]
    return rings / side, total[rings] / count[rings] / energy
