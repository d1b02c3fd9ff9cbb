"""Which of a source's days and places are trained on, and a checksum of its files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from finefield.errors import InputError
from finefield.training.recipe import Box, TrainingSource

VALIDATION_SHARE = 0.2  # of the days, the latest, where a recipe names none


def split_days(
    source: TrainingSource, label: str, days: np.ndarray, present: np.ndarray, splits: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The steps to train on and to validate on, among those that are `present`.

    With `splits`, a source that names no validation days has its latest days held out.
    """
    usable, held = present & source.training.among(days), np.zeros_like(present)
    extent = f"{label}, from {days[0]} to {days[-1]},"
    if source.validation:
        held = present & source.validation.among(days)
        absent = set(map(str, source.validation.dates)) - set(days[held])
        if absent or not held.any():
            lacking = f"day {min(absent)}" if absent else "days"
            raise InputError(f"{extent} lacks the validation {lacking}. Check the split.")
    elif splits and usable.any():
        distinct = np.unique(days[usable])
        held = usable & (days >= distinct[int((1 - VALIDATION_SHARE) * len(distinct))])
    if not (usable & ~held).any():
        raise InputError(f"{extent} has no day left to train on. Check the split.")
    return np.flatnonzero(usable & ~held), np.flatnonzero(held)


def in_box(lon: np.ndarray, lat: np.ndarray, box: Box | None) -> np.ndarray:
    if box is None:
        return np.zeros(np.broadcast(lon, lat).shape, bool)
    west, south, east, north = box
    return (lat >= south) & (lat <= north) & ((lon - west) % 360 <= east - west)


def checksum(paths: Iterable[Path]) -> str:
    """Of every file, so that training never resumes on other data."""
    total = hashlib.sha256()
    for path in paths:
        for part in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
            with part.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()[:12]
