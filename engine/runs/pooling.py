"""The results of a coarse ensemble's members as one result, whose spread is theirs and ours."""

from dataclasses import replace

from finefield.core.noise import seed_from
from finefield.settings import Settings


def of_member(settings: Settings, number: int) -> Settings:
    """Each coarse member has noise of its own. The first keeps the seed."""
    seed = seed_from(settings.seed, "coarse member", number) % 2**32
    return replace(settings, seed=seed) if number else settings
