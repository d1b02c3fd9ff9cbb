"""Everything that a visitor has chosen."""

from dataclasses import dataclass, fields, replace
from typing import Any

import param

from finefield.experiments.sample import REGIONS
from finefield.experiments.trial import Network
from finefield.methods import METHODS
from finefield.settings import Settings

DENSITIES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
STRENGTHS = (0.0, 0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 20.0, 50.0)
TABS = ("Maps", "Scores and spectra", "Calibration", "λ × density", "Export")
HELP = {field.name: field.metadata["help"] for field in fields(Settings)}


@dataclass(frozen=True)
class Request:
    """All that a result depends on, and so its key in the cache."""

    day: int
    use_climatology: bool
    network: Network
    settings: Settings

    def with_(self, density: float | None = None, **settings: Any) -> "Request":
        """Settings that the method ignores are reset, so that they cannot split the cache."""
        changed = replace(self.settings, **settings)
        method = METHODS[changed.method]
        changed = replace(
            changed,
            guidance=changed.guidance if method.guided else "auto",
            members=changed.members if method.is_ensemble else 1,
        )
        network = self.network if density is None else replace(self.network, density=density)
        return replace(self, network=network, settings=changed)


class State(param.Parameterized):
    day: param.Selector = param.Selector(objects=[0], label="Date", doc="The day to downscale.")
    region: param.Selector = param.Selector(objects=list(REGIONS), doc="The place to downscale.")
    density: param.Selector = param.Selector(
        default=1.0,
        objects={f"{density:g}%": density for density in DENSITIES},
        label="Observation density",
        doc="The share of cells with a station. More stations keep the earlier ones.",
    )
    guidance: param.Selector = param.Selector(
        default=1.0,
        objects={f"{strength:g}": strength for strength in STRENGTHS},
        label="Guidance strength λ",
        doc="0 ignores the stations; 1 trusts them as far as their error allows.",
    )
    automatic = param.Boolean(False, label="Choose λ from the density")
    members = param.Integer(8, bounds=(1, 32), label="Ensemble size", doc=HELP["members"])
    method: param.Selector = param.Selector(objects=list(METHODS), doc=HELP["method"])
    obs_error = param.Number(
        0.5, bounds=(0.05, 2.0), step=0.05, label="Observation error (K)", doc=HELP["obs_error"]
    )
    add_noise = param.Boolean(True, label="Add that noise to the observations")
    use_climatology = param.Boolean(True, label="Give every method the climatology")
    threshold = param.Number(
        28.0,
        bounds=(0.0, 45.0),
        step=0.5,
        label="Threshold (°C)",
        doc="The temperature whose chance of being exceeded is mapped.",
    )
    tab = param.Integer(0, bounds=(0, len(TABS) - 1))

    def __init__(self, dates: list[str]) -> None:
        super().__init__()
        self.param.day.objects = {date: day for day, date in enumerate(dates)}

    @property
    def request(self) -> Request:
        obs_error = round(self.obs_error, 2)
        network = Network(self.density, noise=obs_error if self.add_noise else 0.0)
        settings = Settings(
            method=self.method,
            members=self.members,
            guidance="auto" if self.automatic else self.guidance,
            obs_error=obs_error,
            region=REGIONS[self.region],
        )
        return Request(self.day, self.use_climatology, network, settings).with_()
