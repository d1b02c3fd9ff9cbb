"""Every station of a task: what it read, what the others predict there, and why it was not used."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from finefield.core.kriging import neighbourhoods
from finefield.core.stations import Stations
from finefield.data.station_report import Fate, names_of, unused_rows
from finefield.experiments.trial import Edits, Network, Table, Task
from finefield.methods import kalman
from finefield.variables import VARIABLES

COLUMNS = ["name", "row", "column", "value", "predicted", "weight", "reason"]
REMOVED = "removed by you"
BATCH = 1000  # stations that are predicted at once, which bounds the memory


@dataclass(frozen=True, eq=False)
class Roster:
    # The `COLUMNS`, the unused stations first. A used one has no reason. Row and column are on the
    # whole grid, and missing outside the region.
    rows: pd.DataFrame

    @property
    def nbytes(self) -> int:
        return int(self.rows.memory_usage(deep=True).sum())


def _predicted(stations: Stations) -> np.ndarray:
    """Each reading from the others, by the model at λ = 1."""
    if len(stations) < 2:
        return np.full(len(stations), np.nan)
    cells, aspect = stations.covariance.cells, stations.covariance.aspect
    batches = torch.arange(len(stations), device=cells.device).split(BATCH)
    parts = [kalman.left_out(stations, neighbourhoods(cells, aspect, own)) for own in batches]
    return (
        torch.cat(parts).clamp(min=VARIABLES[stations.config.variable].plausible[0]).cpu().numpy()
    )


def _reasons(fates: np.ndarray) -> list[str]:
    return [Fate(fate).reason if fate else "" for fate in fates]


def _weighed(task: Task) -> pd.DataFrame:
    """The readings that reached the model."""
    problem, predicted = task.problem, np.full(len(task.stations), np.nan)
    predicted[np.isfinite(problem.weights)] = _predicted(problem.stations)
    rows = task.stations.assign(
        row=task.cells[:, 0],
        column=task.cells[:, 1],
        predicted=predicted,
        weight=problem.weights,
        reason=_reasons(problem.fates),
    )
    return rows[np.isin(problem.fates, [Fate.USED, Fate.OUTLIER, Fate.ON_A_MISSING_CELL])]


def _refused(task: Task, table: Table) -> pd.DataFrame:
    """The stations that the table's checks left out, for this date and region."""
    checked = task.trial.job.table(table.rows)
    rows = unused_rows(checked, checked["fate"].to_numpy())
    # A station whose other hours made up its day was used.
    whole_days = checked.loc[checked["part"] & (checked["fate"] == Fate.USED), "station"]
    rows = rows[~rows["station"].isin(whole_days)]
    is_away = rows["fate"].isin([Fate.OUTSIDE_THE_REGION, Fate.INCOMPLETE, Fate.AT_ANOTHER_TIME])
    cells = rows[["row", "column"]] + [axis.start for axis in task.trial.job.domain.maps]
    return rows.assign(
        row=cells["row"].mask(is_away),
        column=cells["column"].mask(is_away),
        value=rows["value"].mask(rows["fate"].isin([Fate.AT_ANOTHER_TIME, Fate.TOO_FEW_READINGS])),
        reason=_reasons(rows["fate"].to_numpy()),
    )


def _removed(task: Task, network: Network | Table, edits: Edits) -> pd.DataFrame:
    before = task.trial.stations(network)
    rows, columns = task.trial.cells_of(before).T
    is_removed = pd.MultiIndex.from_arrays([rows, columns]).isin(edits.removed)
    return before.assign(row=rows, column=columns, reason=REMOVED)[is_removed]


def roster(task: Task, network: Network | Table, edits: Edits) -> Roster:
    """`task` is what its trial makes of this network and these edits."""
    parts = [_weighed(task)]
    if isinstance(network, Table):
        parts.append(_refused(task, network))
    if edits.removed:
        parts.append(_removed(task, network, edits))
    rows = pd.concat([p.assign(name=names_of(p)).reindex(columns=COLUMNS) for p in parts])
    rows = rows.sort_values("reason", key=lambda reasons: reasons == "", kind="stable")
    return Roster(rows.reset_index(drop=True))
