"""A case's maps at its stations, gathered from tiles and posed as a case again."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.conditioning import Conditioning
from finefield.core.networks.background import Prediction
from finefield.core.regrid import CoarseMap
from finefield.runs.job import Job
from finefield.runs.tiling.scattered import ScatteredCase

Survey = dict[str, Tensor]  # each (..., station)
CONDITIONS = ("guess", "base", "lapse", "relief")


def survey(case: Case, heights: Tensor, cells: Tensor) -> Survey:
    maps = {name: getattr(case.conditioning, name) for name in CONDITIONS}
    maps |= {name: getattr(case, name) for name in ("bilinear", "covariates", "coast")}
    maps |= {"heights": heights, **case.prediction._asdict()}
    return {name: field.cpu()[..., *cells.T] for name, field in maps.items() if field is not None}


def gathered(parts: Sequence[tuple[Tensor, Survey]], count: int) -> Survey:
    """Each part says which of all the stations it has. Those in none are on missing cells."""
    whole = {name: torch.full((*v.shape[:-1], count), math.nan) for name, v in parts[0][1].items()}
    for stations, part in parts:
        for name, values in part.items():
            whole[name][..., stations] = values
    return whole


def scattered_case(job: Job, step: int, found: Survey, places: Tensor) -> ScatteredCase:
    device, nothing = job.model.device, torch.zeros(0)
    row = {name: values[..., None, :].to(device) for name, values in found.items()}
    height, width = job.domain.cell_km
    return ScatteredCase(
        model=job.model,
        conditioning=Conditioning(
            **{name: row[name] for name in CONDITIONS},
            coarse=nothing,
            channels=nothing,
            scalars=nothing,
        ),
        grid=CoarseMap(nothing, nothing, (0, 0), job.domain.factor),
        bilinear=row["bilinear"],
        origin=(0, 0),
        region=(slice(0, 1), slice(0, len(places))),
        aspect=width / height,
        time=job.inputs.dates[step],
        coarse_error=job.settings.coarse_error,
        step=step,
        covariates=row["covariates"],
        coast=row.get("coast"),
        predicted=Prediction(*(row[name] for name in Prediction._fields)),
        sites=places.to(device),
    )
