"""A record applied to the dates of one job."""

from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from finefield.core.bias import Bias, CorrectedCase, is_gap
from finefield.core.case import Case
from finefield.core.config import ModelConfig
from finefield.core.covariance import Term
from finefield.core.record import ErrorRecord
from finefield.core.stations import Stations
from finefield.data import record_file
from finefield.data.domain import Domain
from finefield.errors import InputError
from finefield.settings import Settings


@dataclass(frozen=True, eq=False)
class Correction:
    record: ErrorRecord
    config: ModelConfig
    days: np.ndarray  # of the job's steps
    keeps_persistence: bool  # as the user stated it
    _latest: dict[int, Bias | None] = field(default_factory=dict)  # a date's tiles share it

    @classmethod
    def of(
        cls, record: xr.Dataset, domain: Domain, settings: Settings, config: ModelConfig, model: str
    ) -> Correction:
        context = record_file.context_of(domain, settings, model)
        placed, days = (
            record_file.placed(record, domain, context),
            record_file.days_of(domain, settings),
        )
        return cls(placed, config, days, settings.persistence is not None)

    def _bias(self, terms: tuple[Term, ...], step: int) -> Bias | None:
        if (bias := self._latest.get(step)) is None:
            bias = self.record.bias(self.config, terms, self.days[step])
            self._latest.clear()
            self._latest[step] = bias
        return bias

    def applied(self, case: Case) -> Case:
        terms = case.terms
        if sum(term.rank for term in terms) + 1 != self.record.amplitudes.shape[1]:
            raise InputError("The record has other covariance terms than this run. Learn it again.")
        if (bias := self._bias(terms, case.step)) is None:
            return case
        own = None if self.keeps_persistence else self.record.persistence(self.config, terms)
        return CorrectedCase.of(case, bias, case.persistence if own is None else own)

    def undone(self, stations: Stations, step: int) -> Stations:
        """Under the prior without the record, in which no station's own past predicts it."""
        terms = tuple(term for term in stations.terms if not is_gap(term))
        if not stations or (bias := self._bias(terms, step)) is None:
            return stations
        plain = replace(stations, terms=terms, sites=bias.undone(stations.sites), known_fit=None)
        return plain if stations.level is None else plain.levelled()
