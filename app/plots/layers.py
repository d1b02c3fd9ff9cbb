"""The tables of map layers and colour scales, and the pictures that they make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from finefield.app.plots import palette
from finefield.app.plots.naming import estimate_name
from finefield.experiments.outcome import Outcome
from finefield.hazards.chance import chance_beyond, gaussian_chance
from finefield.variables import Variable

Limits = tuple[float, float]
Quantity = Literal["value", "difference"]
OVERSHOOT = 0.25  # of a scale's span: how far past it a map's bulk may reach before it is widened
FAINT = 0.25  # of a scale: a map that stays within this share would look flat
SAMPLED_CELLS = 5000  # from which a map's bulk is judged


@dataclass(frozen=True)
class Scale:
    """A kind of colour scale. Its usual limits ignore the method and λ, so that those compare."""

    name: str
    units: Quantity | str  # a quantity of the variable, or units that never change
    limits: Callable[[Outcome], Limits]
    colours: Sequence[str] | None = None  # by default the variable's own
    narrows: bool = False  # for a faint map, as where stations remove most of a wide prior error

    @property
    def centred(self) -> bool:
        return self.colours is palette.DIVERGING


def _whole(low: float, high: float) -> Limits:
    return math.floor(low), math.floor(high) + 1


def _errors(low: float, high: float) -> Callable[[Outcome], Limits]:
    def limits(outcome: Outcome) -> Limits:
        step = max(round(outcome.reference.typical_error * 4), 1) / 4
        return low * step, high * step

    return limits


SCALES = {
    "field": Scale("Field", "value", lambda o: _whole(*o.reference.usual_range)),
    "spread": Scale("Spread", "difference", _errors(0, 1.5), palette.MAGNITUDE, narrows=True),
    "error": Scale("Error", "difference", _errors(-2, 2), palette.DIVERGING),
    "correction": Scale(
        "Correction", "difference", _errors(-6, 6), palette.DIVERGING, narrows=True
    ),
    "chance": Scale("Chance", "%", lambda _: (0, 100), palette.PROBABILITY),
    "height": Scale("Height", "m", lambda o: _whole(*o.reference.height_range), palette.TERRAIN),
    "standard": Scale("Diffusion", "standard deviations", lambda _: (-3, 3), palette.DIVERGING),
    # The pictures that use these bring their own limits.
    "contrast": Scale("A − B", "difference", _errors(-2, 2), palette.DIVERGING),
    "contrast-chance": Scale("A − B", "%", lambda _: (-50, 50), palette.DIVERGING),
    "contrast-height": Scale("A − B", "m", lambda _: (-1, 1), palette.DIVERGING),
    "influence": Scale("Influence", "%", lambda _: (-50, 50), palette.DIVERGING),
    "duration": Scale("Duration", "", lambda _: (0, 1), palette.PROBABILITY),
    "range": Scale("Daily range", "difference", lambda _: (0, 1), palette.MAGNITUDE),
    "excess": Scale("Degree-days", "difference", lambda _: (0, 1), palette.MAGNITUDE),
}
# The scale of a difference of two maps, by their measure. Limits in K mean nothing in %.
CONTRASTS = {"%": "contrast-chance", "m": "contrast-height"}


def widened(limits: Limits, values: np.ndarray, *, centred: bool) -> Limits:
    """The same limits, unless the map would be saturated: then those that hold 99% of it."""
    sample = values.ravel()[:: max(1, values.size // SAMPLED_CELLS)]
    if not (sample := sample[np.isfinite(sample)]).size:
        return limits
    (low, high), (least, most) = limits, np.quantile(sample, [0.005, 0.995]).tolist()
    if max(low - least, most - high) <= OVERSHOOT * (high - low):
        return limits
    low, high = min(low, least), max(high, most)
    step = 10.0 ** math.floor(math.log10((high - low) / 3))
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    return (-max(-low, high), max(-low, high)) if centred else (low, high)


@dataclass(frozen=True)
class Display:
    """A visitor's choice of units, limits, threshold and member, in the engine's units."""

    variable: Variable
    fahrenheit: bool = False
    limits: dict[str, Limits] = field(default_factory=dict)
    threshold: float = 0.0
    below: bool = False
    member: int = 0  # 0 is the mean

    def _conversion(self, quantity: str) -> tuple[str, float, float]:
        """The units shown, and the factor and offset that lead to them."""
        native = {"value": self.variable.units, "difference": self.variable.difference_units}
        units = native.get(quantity, quantity)
        if self.fahrenheit and units in ("degC", "K"):
            return "°F", 1.8, 32.0 * (units == "degC")
        return units.replace("deg", "°"), 1.0, 0.0

    def units(self, quantity: str) -> str:
        return self._conversion(quantity)[0]

    def shown(self, values: Any, quantity: str) -> Any:
        _, factor, offset = self._conversion(quantity)
        return values * factor + offset

    def native(self, value: float, quantity: str) -> float:
        _, factor, offset = self._conversion(quantity)
        return round((value - offset) / factor, 4)

    @property
    def event(self) -> str:
        """Such as 'above 28 °C'."""
        level = f"{self.shown(self.threshold, 'value'):.4g} {self.units('value')}"
        return f"{'below' if self.below else 'above'} {level}"

    def colours(self, scale: str) -> Sequence[str]:
        return SCALES[scale].colours or palette.FIELDS[self.variable.accumulates]


@dataclass(frozen=True, eq=False)
class Picture:
    """The content of one map, in the engine's units. If it has no values, `note` says why."""

    title: str
    values: np.ndarray | None
    scale: str
    automatic: Limits
    note: str = ""
    times: str = ""  # the unit of time that its quantity is multiplied by
    of_method: bool = False  # whether the method matters to it
    shows_stations: bool = False
    shows_true_contour: bool = False

    @property
    def measure(self) -> str:
        return SCALES[self.scale].units

    def shown(self, display: Display) -> np.ndarray:
        return display.shown(self.values, self.measure)

    def colouring(self, display: Display) -> palette.Colouring:
        low, high = display.limits.get(self.scale, self.automatic)
        if SCALES[self.scale].centred:
            high = max(abs(low), abs(high))
            low = -high
        return palette.Colouring(
            display.colours(self.scale),
            display.shown(low, self.measure),
            display.shown(high, self.measure),
            f"{display.units(self.measure)} {self.times}".strip(),
        )

    def minus(self, other: Picture) -> Picture:
        """The difference of two maps, with limits that fit it and are centred on zero."""
        blank = Picture("A − B", None, "contrast", (-1, 1), self.note or other.note)
        if self.measure != other.measure:
            return replace(blank, note="A and B are different quantities; choose two of a kind")
        if self.values is None or other.values is None:
            return blank
        values = self.values - other.values
        reach = float(f"{np.nanquantile(np.abs(values), 0.99):.1g}") or 1.0
        scale = CONTRASTS.get(self.measure, "contrast")
        return Picture(f"{self.title} − {other.title}", values, scale, (-reach, reach))


def on_common_limits(pictures: Sequence[Picture]) -> list[Picture]:
    """Maps that are seen together and share a colour scale get the widest of their limits."""
    limits: dict[str, Limits] = {}
    for each in pictures:
        low, high = limits.get(each.scale, each.automatic)
        limits[each.scale] = min(low, each.automatic[0]), max(high, each.automatic[1])
    return [replace(each, automatic=limits[each.scale]) for each in pictures]


@dataclass(frozen=True)
class Layer:
    """A kind of map that a visitor can choose: how to get its values from an outcome."""

    name: str
    scale: str
    values: Callable[[Outcome, Display], Any]
    title: str = ""  # if not the name; it may hold {estimate} and {event}
    needs_truth: bool = False
    needs_coarse: bool = False
    needs_members: bool = False
    only_amounts: bool = False  # whether it is offered only for a variable such as rain
    shows_stations: bool = False
    shows_true_contour: bool = False


def _estimate(outcome: Outcome, display: Display) -> np.ndarray:
    estimate = outcome.estimate
    return (estimate.members[display.member - 1] if display.member else estimate.mean).numpy()


def _chance(outcome: Outcome, display: Display) -> np.ndarray:
    members, mean = outcome.estimate.members.numpy(), outcome.estimate.mean.numpy()
    is_amount, level = display.variable.accumulates, display.threshold
    if outcome.estimate.deviation is not None:
        return 100 * gaussian_chance(mean, outcome.spread, level, below=display.below)
    return 100 * chance_beyond(members, mean, level, below=display.below, is_amount=is_amount)


LAYERS = {
    "coarse": Layer("Coarse input", "field", lambda o, _: o.reference.coarse, needs_coarse=True),
    "truth": Layer("Truth", "field", lambda o, _: o.reference.truth, needs_truth=True),
    "mean": Layer("Mean or member", "field", _estimate, "{estimate}", shows_stations=True),
    # Rain is skewed, so its mean smears drizzle over the cells that most members leave dry.
    "median": Layer(
        "Median",
        "field",
        lambda o, _: np.median(o.estimate.members.numpy(), axis=0),
        "Median of the members",
        needs_members=True,
        only_amounts=True,
        shows_stations=True,
    ),
    "spread": Layer("Spread", "spread", lambda o, _: o.spread, needs_members=True),
    "error": Layer(
        "Error",
        "error",
        lambda o, display: _estimate(o, display) - o.reference.truth,
        "{estimate} − truth",
        needs_truth=True,
    ),
    "exceedance": Layer(
        "Chance", "chance", _chance, "Chance {event}", needs_members=True, shows_true_contour=True
    ),
    "bilinear": Layer(
        "Interpolation", "field", lambda o, _: o.reference.bilinear, needs_coarse=True
    ),
    "correction": Layer(
        "Correction",
        "correction",
        lambda o, display: _estimate(o, display) - o.reference.bilinear,
        "{estimate} − interpolation",
        needs_coarse=True,
    ),
    "guess": Layer("First guess", "field", lambda o, _: o.reference.guess),
    "departure": Layer(
        "Departure",
        "correction",
        lambda o, display: _estimate(o, display) - o.reference.guess,
        "{estimate} − first guess",
    ),
    "terrain": Layer("Terrain", "height", lambda o, _: o.reference.heights),
}
NO_TRUTH = "This needs a truth on a grid, and there is none"


def overview(has_truth: bool, has_coarse: bool) -> list[str]:
    """The six maps that are shown together."""
    first, change = ("coarse", "correction") if has_coarse else ("guess", "departure")
    second, fifth = ("truth", "error") if has_truth else ("terrain", change)
    return [first, second, "mean", "spread", fifth, "exceedance"]


def _why_empty(layer: Layer, outcome: Outcome, display: Display) -> str:
    member = display.member if "{estimate}" in layer.title else 0
    if layer.needs_truth and outcome.reference.truth is None:
        return NO_TRUTH
    if (layer.needs_members or member) and not outcome.complete:
        return "Drawing the members…"
    if layer.needs_members and not outcome.has_members and outcome.estimate.deviation is None:
        return "This needs an ensemble of two or more"
    if member > (count := len(outcome.estimate.members)):
        return f"The ensemble ends at member {count}"
    return ""


def picture(key: str, outcome: Outcome, display: Display, method: str = "") -> Picture:
    """A layer of an outcome. Its title is more exact if `method`, which gave it, is known."""
    layer, estimate = LAYERS[key], outcome.estimate
    note, scale = _why_empty(layer, outcome, display), SCALES[layer.scale]
    values, limits = None if note else layer.values(outcome, display), scale.limits(outcome)
    if values is not None and not estimate.diverged:  # artefacts should look as wild as they are
        limits = widened(limits, values, centred=scale.centred)
        faint = FAINT * limits[0], FAINT * limits[1]
        if scale.narrows and widened(faint, values, centred=scale.centred) == faint:
            limits = faint
    used_stations = bool(estimate.guidance and len(outcome.stations))
    mean = estimate_name(method, len(estimate.members), used_stations=used_stations)
    name = f"Member {display.member}" if display.member else mean
    title = layer.title.format(estimate=name, event=display.event) or layer.name
    of_method = layer.needs_members or "{estimate}" in layer.title
    return Picture(
        title=f"{title}, {estimate.fault}" if of_method and estimate.fault else title,
        values=values,
        scale=layer.scale,
        automatic=limits,
        note=note,
        of_method=of_method,
        shows_stations=layer.shows_stations,
        shows_true_contour=layer.shows_true_contour,
    )
