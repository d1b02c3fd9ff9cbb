"""What the dashboard still imports from here."""

from typing import Any

from finefield.runs.job import Job, untrained
from finefield.runs.result import DIVERGED, Record, maps_of, numbers_of, result_of

__all__ = ["DIVERGED", "to_dataset", "untrained"]


def to_dataset(*parts: Any) -> Any:
    (estimate,), fates, scene, settings, model, table = parts
    job = Job(model, scene.inputs, settings)
    maps = maps_of(job, job.case(), estimate, scene.region)
    maps = {name: values[..., None, :, :] for name, values in maps.items()}
    return result_of(job, maps, [Record(numbers_of(estimate), fates, {})], table)
