"""The first pass over a block: which cluster's expanded hull, if any, each row may lie in.

A bounding-volume hierarchy of boxes finds the candidate clusters. Each hull lies between two balls
in its own chart: a row in the inner ball is proved, and one between them is left to the level LP.
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.frame import Charts, off_hull, place
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import (
    WIDTH,
    bits_greater,
    larger,
    load,
    load_scalar,
    splat,
    store_scalar,
)

TILE = 256  # Rows that descend the tree together, and stay in the first-level cache.


class BoxTree(NamedTuple):
    """Boxes in a complete tree whose node v has children 8v + 1 to 8v + 8, one in each lane."""

    low: Floats  # (nodes, m, 8)
    high: Floats  # (nodes, m, 8)
    leaves: Ints  # The box at each child past the last node


@inline_kernel
def _children(X: Floats, row: int, tree: BoxTree, node: int) -> int:
    """A bit for each child of a node whose box holds X[row]."""
    m, worst = X.shape[1], splat(tree.low, 0)
    for j in range(m):
        x, at = splat(worst, load_scalar(X, row * m + j)), (node * m + j) * WIDTH
        worst = larger(worst, larger(load(tree.low, at) - x, x - load(tree.high, at)))
    return ~bits_greater(worst, splat(worst, 0)) & (2**WIDTH - 1)


@inline_kernel
def _descend(X: Floats, tree: BoxTree, pairs: Ints, count: int, below: Ints) -> int:
    """From (row, node) `pairs` to those one level `below`. Returns their number."""
    size = 0
    for i in range(count):
        row, node = load_scalar(pairs, 2 * i), load_scalar(pairs, 2 * i + 1)
        children = _children(X, row, tree, node)
        for lane in range(WIDTH):  # Without a branch, which could not be predicted.
            store_scalar(below, 2 * size, row)
            store_scalar(below, 2 * size + 1, WIDTH * node + 1 + lane)
            size += children >> lane & 1
    return size


@kernel
def boxes_holding(X: Floats, start: int, stop: int, codes: Ints, tree: BoxTree) -> Ints:
    """A pair (row, box) for each box that holds an unlabelled row (code -1), in order of row."""
    pairs, count = np.zeros((stop - start, 2), np.int64), 0
    for row in range(start, stop):
        store_scalar(pairs, 2 * count, row)
        count += load_scalar(codes, row) < 0
    while count and pairs[0, 1] < len(tree.low):
        below = np.empty((WIDTH * count + 1, 2), np.int64)
        pairs, count = below, _descend(X, tree, pairs, count, below)
    for i in range(count):
        leaf = load_scalar(pairs, 2 * i + 1) - len(tree.low)
        store_scalar(pairs, 2 * i + 1, load_scalar(tree.leaves, leaf))
    return pairs[:count]


@ParallelKernel
def assign_regions(
    start: int,
    stop: int,
    X: Floats,
    tree: BoxTree,
    charts: Charts,
    inner: Floats,
    outer: Floats,
    labels: Ints,
    codes: Ints,
    likeliest: Ints,
) -> None:
    """Find the chart in which each unlabelled row is deepest within `outer`, in squared norm.

    Within `inner` too, the row gets that chart's label. Otherwise the chart is its `likeliest`.
    """
    y = np.zeros(charts.shift.shape[1])
    work, shares = np.zeros(charts.gain.shape[1]), np.empty(TILE)
    for low in range(start, stop, TILE):
        high = min(low + TILE, stop)
        shares.fill(1.0)
        likeliest[low:high].fill(-1)
        pairs = boxes_holding(X, low, high, codes, tree)
        for i in range(len(pairs)):
            row, c = load_scalar(pairs, 2 * i), load_scalar(pairs, 2 * i + 1)
            norm = place(X, row, charts, c, y, 0)
            share = norm / load_scalar(outer, c)
            if load_scalar(charts.rank, c) < X.shape[1] and share <= 1:
                share = share if off_hull(X, row, charts, c, norm, work) <= 1 else np.inf
            # Arithmetic in place of branches, as these too could not be predicted.
            better, old = share <= load_scalar(shares, row - low), load_scalar(likeliest, row)
            store_scalar(shares, row - low, min(load_scalar(shares, row - low), share))
            store_scalar(likeliest, row, old + better * (c - old))
            proved, code = better & (norm <= load_scalar(inner, c)), load_scalar(codes, row)
            store_scalar(codes, row, code + proved * (load_scalar(labels, c) - code))
        for row in range(low, high):
            labelled = load_scalar(codes, row) >= 0  # Its `likeliest` goes back to -1.
            store_scalar(likeliest, row, load_scalar(likeliest, row) | -labelled)
