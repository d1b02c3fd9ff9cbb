"""From the model's space back to the variable's units, on the region."""

from collections.abc import Callable

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.problem import Posterior
from finefield.core.regrid import masked_like

# In the model's space. Where the first guess is dry, rain fades in as gauges lift the mean by
# GAUGE_RAMP from its prior value, or from DRY_MEAN if that is higher.
GAUGE_RAMP, DRY_MEAN = 0.5, -0.6


def _may_rain(posterior: Posterior) -> Tensor:
    """(y, x), from 0 to 1. Where the coarse field is dry, only wet gauges can make it rain."""
    problem, case = posterior.problem, posterior.problem.case
    share = case.model.config.space.fade_in(case.conditioning.guess)
    if problem.any_wet:
        lifted = (posterior.mean - case.mean.clamp(min=DRY_MEAN)) / GAUGE_RAMP
        share = torch.maximum(share, lifted)
    return share.clamp(0, 1)


def restorer(posterior: Posterior) -> Callable[[Tensor], Tensor]:
    """Make the function that decodes one (y, x) map of the case and cuts it to the region.

    Under an exact coarse field, that function also restores the block means.
    """
    case = posterior.problem.case
    space = case.model.config.space
    share = _may_rain(posterior) if case.has_uncertain_amount else 1.0

    def restore(modelled: Tensor) -> Tensor:
        if case.coarse_error == 0:
            modelled = masked_like(modelled, case.mean)
            field = space.conserving(case.grid, modelled, case.conditioning.coarse)
        else:
            field = space.decode(modelled * share)
        return case.finish(field)

    return restore


def with_amounts_of(case: Case, members: Tensor, references: Tensor) -> Tensor:
    """Members scaled to the amounts that other members have in each coarse cell.

    All are (member, y, x) in the model's space.
    """
    space, device, scaled = case.model.config.space, case.grid.rows.device, []
    for member, reference in zip(members.to(device), references.to(device), strict=True):
        field = space.conserving(case.grid, member, case.grid.block_mean(space.decode(reference)))
        scaled.append(space.forward(field).where(field > 0, member.clamp(max=0)))
    return torch.stack(scaled).to(members)
