"""The table of map layers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from finefield.app import palette
from finefield.diagnostics.skill import exceedance
from finefield.experiments.outcome import Outcome

Limits = tuple[float, float]


@dataclass(frozen=True)
class Layer:
    """Limits never depend on the method or λ, so that changing those changes only the picture."""

    title: str
    units: str
    colours: Sequence[str]
    limits: Callable[[Outcome], Limits]
    values: Callable[[Outcome, float], np.ndarray]  # from the outcome and the threshold
    needs_members: bool = False
    shows_stations: bool = False
    shows_true_contour: bool = False


def _temperatures(outcome: Outcome) -> Limits:
    low, high = np.nanquantile(outcome.truth.values, [0.005, 0.995])
    return math.floor(low), math.floor(high) + 1


def _errors(outcome: Outcome, low: float, high: float) -> Limits:
    step = max(round(outcome.typical_error * 4), 1) / 4
    return low * step, high * step


LAYERS = {
    "coarse": Layer(
        "Coarse input", "°C", palette.TEMPERATURE, _temperatures, lambda o, _: o.coarse
    ),
    "truth": Layer("Truth", "°C", palette.TEMPERATURE, _temperatures, lambda o, _: o.truth.values),
    "mean": Layer(
        "Posterior mean and stations",
        "°C",
        palette.TEMPERATURE,
        _temperatures,
        lambda o, _: o.estimate.mean.numpy(),
        shows_stations=True,
    ),
    "spread": Layer(
        "Spread",
        "K",
        palette.MAGNITUDE,
        lambda o: _errors(o, 0, 1.5),
        lambda o, _: o.estimate.spread.numpy(),
        needs_members=True,
    ),
    "error": Layer(
        "Error: mean − truth",
        "K",
        palette.DIVERGING,
        lambda o: _errors(o, -2, 2),
        lambda o, _: o.error,
    ),
    "exceedance": Layer(
        "Chance above {threshold:g} °C, with the true line",
        "%",
        palette.PROBABILITY,
        lambda _: (0, 100),
        lambda o, threshold: 100 * exceedance(o.estimate.members.numpy(), threshold),
        needs_members=True,
        shows_true_contour=True,
    ),
}
