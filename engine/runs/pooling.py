"""The results of a coarse ensemble's members as one result, whose spread is theirs and ours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from finefield.core.noise import seed_from
from finefield.data import times
from finefield.errors import InputError, Option
from finefield.runs.job import Job
from finefield.runs.memory import MOST_VALUES
from finefield.runs.result import FLAGS
from finefield.settings import Settings

MEANS = {"spread": "posterior_mean", "point_spread": "point_mean"}  # what each spread lies around
OWN_DIMS = ("observation", "unused")  # the stations' fates differ from member to member


def of_member(settings: Settings, number: int) -> Settings:
    """Each coarse member has noise of its own. The first keeps the seed."""
    seed = seed_from(settings.seed, "coarse member", number) % 2**32
    return replace(settings, seed=seed) if number else settings


def is_pooled(result: xr.Dataset) -> bool:
    return "coarse_member" in result.coords


def member_job(job: Job, number: int) -> Job:
    """Leave-one-out scores of one coarse member would not be those of the mixture."""
    if job.only:
        raise InputError("An ensemble pools its members. Leave out ", Option("only"), ".")
    return replace(job, settings=of_member(job.settings, number), scores=False)


def check_poolable(jobs: Mapping[str, Job], *, in_memory: bool) -> None:
    values = sum(math.prod(job.shapes["ensemble"]) for job in jobs.values())
    if in_memory and 2 * values > MOST_VALUES:  # the parts, and the whole
        raise InputError(
            f"The pooled members would hold {values:,} values, and the limit in memory is "
            f"{MOST_VALUES // 2:,}. `finefield ensemble` writes any size to a .zarr store."
        )
    (first, ours), *others = ((label, job.inputs.coarse) for label, job in jobs.items())
    for label, theirs in others:
        if times.statistic_of(ours) != times.statistic_of(theirs):
            raise InputError(f"The coarse members {first} and {label} hold different statistics.")
        if times.dates_of(ours) != times.dates_of(theirs):
            raise InputError(
                f"The coarse members {first} and {label} have different times. Give them the same "
                "dates and calendar; a projection's periods need neither."
            )


def pooled(labels: Sequence[str], results: Sequence[xr.Dataset]) -> xr.Dataset:
    """The mixture in which each coarse member is equally likely. Dask arrays stay so.

    Its variance is the mean of the results' own, plus that of their means: `coarse_spread`².
    """
    first = results[0].drop_dims(OWN_DIMS, errors="ignore")
    result = first.drop_dims("member")

    def stacked(name: str) -> xr.Variable:
        return xr.Variable.concat([each[name].variable for each in results], "coarse")

    for name, array in first.data_vars.items():
        if "member" in array.dims:
            joined = xr.Variable.concat([each[name].variable for each in results], "member")
            result[name] = joined.dims, joined.data, array.attrs
        elif name in FLAGS:
            result[name] = array.copy(data=stacked(str(name)).max("coarse").data)
        elif name in MEANS:
            between = stacked(MEANS[str(name)]).var("coarse", skipna=False)
            within = (stacked(str(name)) ** 2).mean("coarse", skipna=False)
            result[name] = array.copy(data=np.sqrt((between + within).data))
        elif array.dtype.kind == "f":
            result[name] = array.copy(data=stacked(str(name)).mean("coarse", skipna=False).data)
    between = stacked("posterior_mean").std("coarse", skipna=False)
    result["coarse_spread"] = first["spread"].copy(data=between.data)
    result["coarse_spread"].attrs["long_name"] = "the coarse members' part of the spread"
    for name, array in result.data_vars.items():
        array.attrs.pop("precision", None)  # a mean of rounded values is not rounded
        if "member" in array.dims:
            array.encoding = dict(first[name].encoding)

    owners = np.repeat(np.array(labels, object), [each.sizes["member"] for each in results])
    numbers = np.arange(len(owners), dtype=np.int32)
    notes = dict.fromkeys(line for each in results for line in each.attrs["notes"].splitlines())
    own = ("finefield_run", "leave_one_out")
    result.attrs = {key: value for key, value in first.attrs.items() if key not in own}
    return result.assign_attrs(notes="\n".join(notes)).assign_coords(
        member=("member", numbers, first["member"].attrs),
        coarse_member=("member", owners, {"long_name": "coarse member that it was drawn from"}),
    )
