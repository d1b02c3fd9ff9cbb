"""`finefield.hazard` over a period, for the ensemble, the coarse field and the truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import ServedData
from finefield.data import times
from finefield.data.lazy import derived
from finefield.errors import InputError, Option
from finefield.experiments.outcome import Outcome
from finefield.hazards.chance import GAUSSIAN_SPREAD
from finefield.hazards.results import hazard
from finefield.progress import Progress


@dataclass(frozen=True)
class HazardRequest:
    requests: tuple[Request, ...]  # one for each date
    threshold: float  # a percentile, if it is local
    local: bool
    below: bool
    heat_index: bool


@dataclass(frozen=True, eq=False)
class Exposure:
    hazard_request: HazardRequest
    outcome: Outcome  # of the first date
    found: dict[str, xr.Dataset]  # by 'Members', 'Coarse' and 'Truth'
    warning: str  # of the first date whose run has one

    @property
    def nbytes(self) -> int:
        return self.outcome.nbytes + sum(found.nbytes for found in self.found.values())


def as_result(
    source: ServedData,
    days: list[int],
    outcomes: list[Outcome],
    maps: list[np.ndarray] | None = None,
) -> xr.Dataset:
    """The outcomes of some dates, as `downscale` would give them; or other `maps` of each."""
    means = maps or [outcome.estimate.mean.numpy() for outcome in outcomes]
    members = [m[None] for m in maps] if maps else [o.estimate.members.numpy() for o in outcomes]
    timeline, ground = source.times(days), source.terrain[outcomes[0].reference.window]
    statistic = f"time: {times.statistic_of(timeline)}"
    ground = ground.assign_attrs(units=source.variable.units, cell_methods=statistic)
    mean = derived(lambda step, cells: means[step][cells], ground, timeline, ground)
    mean = mean if "time" in mean.dims else mean.expand_dims("time")
    ensemble = ("time", "member", *ground.dims), np.stack(members), mean.attrs
    diverged = any(outcome.estimate.diverged for outcome in outcomes)
    result = xr.Dataset({"posterior_mean": mean, "ensemble": ensemble, "diverged": diverged})
    if not maps and outcomes[0].estimate.deviation is not None:
        spreads = np.stack([outcome.estimate.spread.numpy() for outcome in outcomes])
        result["spread"] = mean.dims, spreads, {"long_name": GAUSSIAN_SPREAD}
    return result


def exposure(service: Service, hazard_request: HazardRequest, ticket: Ticket) -> Iterator[Exposure]:
    source, requests = service.source, hazard_request.requests
    service.check(requests[0], runs=len(requests))
    if hazard_request.local and source.archive is None:
        raise InputError("A local percentile needs several dates of a ", Option("truth"), ".")
    if hazard_request.heat_index and source.humidity is None:
        raise InputError("The heat index needs a field of ", Option("humidity"), ".")
    outcomes = [service.outcome(request, ticket) for request in requests]
    days, first = [request.day for request in requests], outcomes[0].reference
    options: dict[str, Any] = {"below": hazard_request.below, "population": source.population}
    if hazard_request.heat_index and source.humidity is not None:
        options["humidity"] = source.humidity.isel(time=days, missing_dims="ignore")

    def work(_: Progress) -> Exposure:
        result = as_result(source, days, outcomes)
        threshold: Any = hazard_request.threshold
        if hazard_request.local:
            found = hazard(result, percentile=threshold, archive=source.archive, **options)
            threshold = found["threshold"]
        else:
            found = hazard(result, threshold, **options)
        coarse = [o.reference.coarse for o in outcomes if o.reference.coarse is not None]
        others = {"Coarse": coarse} if coarse else {}
        truths = [o.reference.truth for o in outcomes if o.reference.truth is not None]
        # A truth with gaps would count a smaller area than the others do.
        present = np.isfinite(first.heights)
        if len(truths) == len(outcomes) and np.isfinite(np.array(truths)[:, present]).all():
            others["Truth"] = truths
        hazards = {"Members": found}
        for name, maps in others.items():
            hazards[name] = hazard(as_result(source, days, outcomes, maps), threshold, **options)
        warnings = (outcome.estimate.warning for outcome in outcomes)
        return Exposure(hazard_request, outcomes[0], hazards, next(filter(None, warnings), ""))

    yield service.get((hazard_request,), work, "quick", ticket)
