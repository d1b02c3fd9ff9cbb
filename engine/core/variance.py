"""The posterior's variance at every cell, C(a, a) - cᵀ (H C Hᵀ + R)⁻¹ c, without any sampling.

Two things make it cheap. A patch of cells is conditioned on its nearest stations, which are all of
them unless there are many. And within a block of cells, each long term's random field is cut down
to its few leading modes, so that c is a matrix product.
"""

import itertools
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.case import relative
from finefield.core.covariance import GridCovariance, SiteCovariance
from finefield.core.kernels import Kernel, distances
from finefield.core.kriging import cholesky
from finefield.core.observations import Window, inside
from finefield.core.threads import side_by_side

STATIONS = {"cpu": 128, "cuda": 2048}  # that a patch is conditioned on
BLOCKS_AT_ONCE = {"cpu": 32, "cuda": 256}
BLOCK, SMALLEST_BLOCK = 16, 4  # cells along a side
# A patch is halved until its stations reach this many sides from its middle.
PATCH_REACH, BLOCK_REACH = 1.1, 0.8
SHORT_SIDES = 0.75  # of a block: a term that is shorter is evaluated cell by cell
SHORT_REACH = 4.0  # lengths, beyond which such a term does not see a station
NODES = 4  # along a block's side, at which a longer term is evaluated
SMALLEST_MODE = 1e-3  # of a term's variance


def posterior_variance(
    prior: GridCovariance, stations: SiteCovariance, noise: Tensor, window: Window
) -> Tensor:
    """(y, x) on a window of the whole grid that lies in the prior's. `noise` is R's diagonal."""
    variance = prior.amplitudes.new_empty(prior.amplitudes.shape[1:])

    def fill(patch: Window, block: int, near: Tensor) -> None:
        own = stations.take(near)
        observed = prior.at(own.cells[inside(own.cells, patch)])
        among, shared = own.between(own.joined(observed)).tensor_split([len(near)], 1)
        factor = cholesky(among, noise[near])
        identity = torch.eye(len(near), dtype=factor.dtype, device=factor.device)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        part = relative(patch, prior.window)
        variance[part] = _on_patch(prior.amplitudes[:, *part], patch, block, own, whitening.float())
        # An exact station leaves less variance in its cell than the modes miss.
        explained = (whitening @ shared.double()).square().sum(0).float()
        at = tuple((observed.cells - own.cells.new_tensor([a.start for a in prior.window])).T)
        variance[at] = variance[at].minimum(observed.amplitudes.square().sum(0) - explained)

    patches = list(_patches(stations, window))
    list(side_by_side(lambda patch: fill(*patch), patches, variance.device))
    return variance[relative(window, prior.window)].clamp_(min=0)


def _patches(stations: SiteCovariance, window: Window) -> Iterator[tuple[Window, int, Tensor]]:
    """Parts of the window, each with its blocks' side and its stations.

    They are the squares of a quadtree on the whole grid, so that tiles agree with each other.
    """
    device = stations.cells.device
    count = STATIONS[device.type]
    if len(stations.cells) <= count:
        yield window, BLOCK, torch.arange(len(stations.cells), device=device)
        return
    squares = [(0, 0, 1 << max(axis.stop for axis in window).bit_length())]
    while squares:
        top, left, side = squares.pop()
        rows, columns = (
            slice(max(start, axis.start), min(start + side, axis.stop))
            for start, axis in zip((top, left), window, strict=True)
        )
        if rows.start >= rows.stop or columns.start >= columns.stop:
            continue
        middle = torch.tensor([[top, left]], device=device) + (side - 1) / 2
        apart, near = distances(middle, stations.aspect, stations.cells)[0].topk(count, 0, False)
        needed = side * (PATCH_REACH if side > BLOCK else BLOCK_REACH)
        if side <= SMALLEST_BLOCK or apart[-1] >= needed:
            yield (rows, columns), min(side, BLOCK), near
        else:
            half = side // 2
            squares += itertools.product((top, top + half), (left, left + half), [half])


def _on_patch(
    maps: Tensor, patch: Window, side: int, stations: SiteCovariance, whitening: Tensor
) -> Tensor:
    """(map, y, x) amplitudes -> (y, x), by way of whole blocks."""
    (top, bottom), (left, right) = ((axis.start % side, -axis.stop % side) for axis in patch)
    padded = functional.pad(maps, (left, right, top, bottom))
    blocks = padded.unfold(1, side, side).unfold(2, side, side).flatten(-2)
    down, across = blocks.shape[1:3]
    starts = (torch.arange(a.start // side * side, a.stop, side, device=maps.device) for a in patch)
    size = BLOCKS_AT_ONCE[maps.device.type]
    parts = zip(
        blocks.flatten(1, 2).split(size, 1), torch.cartesian_prod(*starts).split(size), strict=True
    )
    each = side_by_side(
        lambda part: _on_blocks(*part, side, stations, whitening), list(parts), maps.device
    )
    found = torch.cat([*each])
    whole = found.view(down, across, side, side).transpose(1, 2).reshape(padded.shape[1:])
    return whole[top : top + maps.shape[1], left : left + maps.shape[2]]


def _on_blocks(
    maps: Tensor, corners: Tensor, side: int, stations: SiteCovariance, whitening: Tensor
) -> Tensor:
    """(map, block, cell) amplitudes and (block, 2) first cells -> (block, cell)."""
    aspect, steps = stations.aspect, torch.arange(side, device=maps.device)
    offsets = stations.cells - corners[:, None]  # (block, station, 2)
    gaps = distances(offsets - offsets.clamp(0, side - 1), aspect, offsets.new_zeros(1, 2))
    gaps, order = gaps[..., 0].sort(1)
    closest = gaps.amin(0)  # (station,): of each rank, in any block
    own = maps.split([term.rank for term in stations.terms])

    # c is the sum of each feature, (block, cell), times its loads, (block, station).
    features, loads, short = [], [], []
    from_nodes = distances(_nodes(side).to(maps.device), aspect, offsets)
    for (term, theirs), ours in zip(stations.by_term(), own, strict=True):
        if (found := _modes(term.kernel, side, maps.device)) is None:
            short.append((term.kernel, ours, theirs))
            continue
        weights, modes = found
        correlation = weights @ term.kernel.correlation(from_nodes)
        features.append((ours.transpose(0, 1)[:, :, None] * modes).flatten(1, 2))
        loads.append((theirs[:, None] * correlation[:, None]).flatten(1, 2))
    whitened = [torch.cat(loads, 1) @ whitening.T] if loads else []

    # The short terms give one feature for each station in their reach: its part of c.
    reaches = closest.new_tensor([SHORT_REACH * kernel.length for kernel, _, _ in short])
    counts = torch.searchsorted(closest, reaches, right=True).tolist()
    near = order[:, : max(counts, default=0)]
    places = offsets.take_along_dim(near[..., None], 1)
    apart = distances(places, aspect, torch.cartesian_prod(steps, steps))
    shared = torch.zeros_like(apart)
    for (kernel, ours, theirs), count in zip(short, counts, strict=True):
        products = torch.einsum("mbs,mbc->bsc", theirs[:, near[:, :count]], ours)
        shared[:, :count].addcmul_(products, kernel.correlation(apart[:, :count]))
    explained = torch.cat([*whitened, whitening.T[near]], 1).mT @ torch.cat([*features, shared], 1)
    return maps.square().sum(0) - explained.square_().sum(1)


def _nodes(side: int) -> Tensor:
    line = (torch.arange(NODES) + 0.5) * side / NODES - 0.5
    return torch.cartesian_prod(line, line)


@cache
def _modes(kernel: Kernel, side: int, device: torch.device) -> tuple[Tensor, Tensor] | None:
    """The leading eigenfunctions of a kernel in a block; None if it is too short for a few.

    Returns:
        The weights that turn the field at the nodes into each mode's coefficient, of unit
        variance, (mode, node); and the modes themselves, (mode, cell).
    """
    if kernel.length < SHORT_SIDES * side:
        return None
    nodes, cells = _nodes(side), torch.cartesian_prod(torch.arange(side), torch.arange(side))
    among, with_cells = (
        kernel.correlation(distances(nodes, kernel.aspect, others).double())
        for others in (nodes, cells)
    )
    whitening = torch.linalg.inv(torch.linalg.cholesky(among + 1e-7 * torch.eye(len(nodes))))
    rotation, sizes, _ = torch.linalg.svd(whitening @ with_cells, full_matrices=False)
    weights = rotation.T[sizes**2 > SMALLEST_MODE * len(cells)] @ whitening
    return weights.float().to(device), (weights @ with_cells).float().to(device)
