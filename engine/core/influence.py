"""What a new station would do, under the Gaussian posterior. Its covariance is P = C - K H C."""

import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.noise import Noise
from finefield.core.problem import Posterior
from finefield.progress import Progress, no_progress

PROBES = 16  # random fields that rank the cells roughly
CANDIDATES = 4  # per suggestion; their gains are then computed exactly
APART = 4  # cells: a candidate is the best within this distance


def _times_covariance(posterior: Posterior, field: Tensor) -> Tensor:
    """P times a (y, x) field, which counts only on the region's cells that have values."""
    wanted = torch.zeros_like(field)
    case = posterior.problem.case
    wanted[case.region] = case.mean[case.region].isfinite().float()
    stations = posterior.covariance_at(posterior.problem.stations.sites)
    product, at_stations = posterior.covariance.multiply((field * wanted)[None], stations)
    if posterior.strength:
        product = product - posterior.spread(posterior.solve(at_stations))
    return product[0] * wanted


def _column(posterior: Posterior, cell: tuple[int, int]) -> Tensor:
    """(y, x) of the region: the posterior covariance with one of its cells."""
    case = posterior.problem.case
    spike = torch.zeros_like(case.mean)
    spike[case.region][cell] = 1
    return _times_covariance(posterior, spike)[case.region]


def influence(posterior: Posterior, cell: tuple[int, int], obs_error: float) -> Tensor:
    """(y, x): how far the mean would move if a new station at `cell` read one unit above it."""
    case, column = posterior.problem.case, _column(posterior, cell)
    return (
        (column / (column[cell] + obs_error**2))
        .where(case.mean[case.region].isfinite(), torch.nan)
        .cpu()
    )


def _rough_gains(posterior: Posterior, obs_error: float, progress: Progress) -> Tensor:
    """Σ_a P(a, c)² / (P(c, c) + R) for every cell c, from (P z)² and from members."""
    case = posterior.problem.case
    squares, variance = torch.zeros_like(case.mean), torch.zeros_like(case.mean)
    for probe in range(PROBES):
        progress(probe / PROBES)
        noise = Noise(0, range(probe, probe + 1), 0, case.device)
        white = noise.field("probe", case.origin, case.mean.shape)[0]
        squares += _times_covariance(posterior, white) ** 2
        prior = posterior.draw_prior(noise)
        member = posterior.update(prior, posterior.weights(prior, noise))[0]
        variance += (member - posterior.mean).nan_to_num() ** 2
    return (squares / (variance + PROBES * obs_error**2 + 1e-9))[case.region]


def suggest(
    posterior: Posterior, count: int, obs_error: float, progress: Progress = no_progress
) -> tuple[Tensor, Tensor]:
    """The cells, (station, 2), where new stations in turn cut the region's variance most.

    Also the cut that each makes in the mean variance, given those before it.
    """
    rough = _rough_gains(posterior, obs_error, lambda share: progress(share / 2))
    peaks = (rough == functional.max_pool2d(rough[None], 2 * APART + 1, 1, APART)[0]) & (rough > 0)
    cells = peaks.nonzero()[rough[peaks].argsort(descending=True)[: CANDIDATES * count]]
    found: list[Tensor] = []
    for row, column in cells.tolist():
        progress(0.5 + len(found) / len(cells) / 2)
        found.append(_column(posterior, (row, column)))
    columns, chosen, cuts = torch.stack(found), [], []
    open_cells = torch.ones_like(cells[:, 0], dtype=torch.bool)
    for _ in range(min(count, len(cells))):
        among = columns[:, *cells.T]
        total = among.diagonal() + obs_error**2 + 1e-9
        gains = (columns.square().sum((1, 2)) / total).where(open_cells, -1)
        best = int(gains.argmax())
        columns = columns - (among[:, best] / total[best])[:, None, None] * columns[best]
        open_cells[best] = False
        chosen.append(best)
        cuts.append(gains[best])
    case = posterior.problem.case
    return cells[chosen].cpu(), (torch.stack(cuts) / case.mean[case.region].isfinite().sum()).cpu()
