"""All that a result depends on, and so its key in the caches."""

from dataclasses import dataclass, replace
from typing import Any

from finefield.experiments.trial import Edits, Network, Table
from finefield.methods import METHODS
from finefield.settings import SAMPLER_RANGES, Settings

SAMPLER_OPTIONS = (*SAMPLER_RANGES, "schedule")


@dataclass(frozen=True)
class Request:
    day: int
    use_climatology: bool
    network: Network | Table
    edits: Edits
    settings: Settings

    def with_(self, density: float | None = None, **settings: Any) -> Request:
        """Settings that the method ignores are reset, so that they cannot split the cache."""
        changed = replace(self.settings, **settings)
        method = METHODS[changed.method]
        ignored = [name for name in SAMPLER_OPTIONS if name not in method.options]
        changed = replace(
            changed,
            guidance=changed.guidance if method.guided else "auto",
            members=changed.members if method.is_ensemble else 1,
            **{name: getattr(Settings, name) for name in ignored},
        )
        network = self.network
        if density is not None and isinstance(network, Network):
            network = replace(network, density=density)
        return replace(self, network=network, settings=changed)

    def on(self, day: int) -> Request:
        return replace(self, day=day)
