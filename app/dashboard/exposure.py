"""The hazard over a period: that of the ensemble, the coarse field and the truth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.service import Service
from finefield.errors import InputError
from finefield.experiments.outcome import Outcome
from finefield.hazards.assessment import assess
from finefield.hazards.heat_index import heat_index
from finefield.hazards.percentile import local_percentile
from finefield.progress import Progress


@dataclass(frozen=True)
class Question:
    requests: tuple[Request, ...]  # one for each date
    threshold: float  # a percentile, if it is local
    local: bool
    below: bool
    heat_index: bool


@dataclass(frozen=True, eq=False)
class Exposure:
    question: Question
    outcome: Outcome  # of the first date
    found: dict[str, xr.Dataset]  # by 'Members', 'Coarse' and 'Truth'

    @property
    def nbytes(self) -> int:
        return self.outcome.nbytes + sum(found.nbytes for found in self.found.values())


def exposure(service: Service, question: Question, errand: Errand) -> Iterator[Exposure]:
    source, requests = service.source, question.requests
    service.check(requests[0], runs=len(requests))
    if question.local and (source.archive is None or question.heat_index):
        raise InputError("A local percentile is of the values in --truth, and not of a heat index.")
    if question.heat_index and source.humidity is None:
        raise InputError("The heat index needs a humidity field: serve with --humidity.")
    outcomes = [service.outcome(request, errand) for request in requests]
    scene, window = service.task(requests[0], errand).trial.scene, outcomes[0].backdrop.window

    def work(_: Progress) -> Exposure:
        threshold: np.ndarray | float = question.threshold
        if question.local and source.archive is not None:
            threshold = local_percentile(
                source.archive[..., *window], question.threshold, source.variable
            )
        weights = {"area": source.grid.areas(window)}
        if source.population is not None:
            weights["people"] = scene.read(source.population, None, "The population")
        steps = {
            "Members": [(o.estimate.members.numpy(), o.estimate.mean.numpy()) for o in outcomes],
            "Coarse": [(o.backdrop.coarse[None], o.backdrop.coarse) for o in outcomes],
        }
        truths = [o.backdrop.truth for o in outcomes if o.backdrop.truth is not None]
        present = np.isfinite(outcomes[0].backdrop.heights)
        # A truth with gaps would count a smaller area than the others do.
        if len(truths) == len(outcomes) and np.isfinite(np.array(truths)[:, present]).all():
            steps["Truth"] = [(truth[None], truth) for truth in truths]
        if question.heat_index and source.humidity is not None:
            humid = [scene.read(source.humidity, "%", "The humidity", r.day) for r in requests]
            steps = {
                name: [
                    (heat_index(a, h), heat_index(b, h))
                    for (a, b), h in zip(pairs, humid, strict=True)
                ]
                for name, pairs in steps.items()
            }
        times = [source.seconds[request.day] for request in requests]
        found = {
            k: assess(
                v,
                times,
                threshold,
                weights,
                below=question.below,
                is_amount=source.variable.accumulates,
            )
            for k, v in steps.items()
        }
        return Exposure(question, outcomes[0], found)

    yield service.get((question,), work, "quick", errand)
