"""From the model's space back to the variable's units, on the region."""

from collections.abc import Callable

import torch
from torch import Tensor

from finefield.core.problem import Posterior
from finefield.core.regrid import masked_like

# In the model's space. Where the first guess is dry, rain fades in as gauges lift the mean by
# GAUGE_RAMP from its prior value, or from DRY_MEAN if that is higher.
GAUGE_RAMP, DRY_MEAN = 0.5, -0.6
NEVER_WET = -10.0  # so deep that no block is topped up there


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


def amount_matcher(posterior: Posterior) -> Callable[[Tensor, Tensor], Tensor]:
    """Make the function that scales members to other members' amounts in each coarse cell.

    All are (member, y, x) in the model's space. The amounts agree once both are restored.
    """
    case, share = posterior.problem.case, _may_rain(posterior)
    space = case.model.config.space

    def matched(member: Tensor, reference: Tensor) -> Tensor:
        wanted = case.grid.block_mean(space.decode(reference * share))
        faded = masked_like((member * share).where(share > 0, NEVER_WET), member)
        field = space.conserving(case.grid, faded, wanted)
        return (space.forward(field) / share).where(field * share > 0, member.clamp(max=0))

    return lambda members, references: torch.stack(
        [*map(matched, members, references, strict=True)]
    )
