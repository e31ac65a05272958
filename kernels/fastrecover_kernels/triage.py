"""The first look at each row in a sweep: which cluster's region, if any, it may lie in."""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.frame import WIDTH, Charts, departure, place
from fastrecover_kernels.jit import Floats, Ints, OverPoints, kernel, leaf
from fastrecover_kernels.simd import bits_greater, larger, load, peek, poke, splat

TILE = 256


class BoxTree(NamedTuple):
    """Boxes in a complete tree whose node v has children 8v + 1 to 8v + 8, one in each lane."""

    low: Floats  # (nodes, m, 8)
    high: Floats  # (nodes, m, 8)
    leaves: Ints  # The box at each child past the last node


@leaf
def _children(X: Floats, row: int, tree: BoxTree, node: int) -> int:
    """A bit for each child of a node whose box holds X[row]."""
    m, worst = X.shape[1], splat(tree.low, 0)
    for j in range(m):
        x, at = splat(worst, peek(X, row * m + j)), (node * m + j) * WIDTH
        worst = larger(worst, larger(load(tree.low, at) - x, x - load(tree.high, at)))
    return ~bits_greater(worst, splat(worst, 0)) & (2**WIDTH - 1)


@leaf
def _descend(X: Floats, tree: BoxTree, pairs: Ints, count: int, below: Ints) -> int:
    """From (row, node) `pairs` to those one level `below`. Returns their number."""
    size = 0
    for i in range(count):
        row, node = peek(pairs, 2 * i), peek(pairs, 2 * i + 1)
        children = _children(X, row, tree, node)
        for lane in range(WIDTH):  # Without a branch, which could not be predicted.
            poke(below, 2 * size, row)
            poke(below, 2 * size + 1, WIDTH * node + 1 + lane)
            size += children >> lane & 1
    return size


@kernel
def boxes_holding(X: Floats, start: int, stop: int, codes: Ints, tree: BoxTree) -> Ints:
    """A pair (row, box) for each box that holds an open row (code -1), in order of row."""
    pairs, count = np.zeros((stop - start, 2), np.int64), 0
    for row in range(start, stop):
        poke(pairs, 2 * count, row)
        count += peek(codes, row) < 0
    while count and pairs[0, 1] < len(tree.low):
        below = np.empty((WIDTH * count + 1, 2), np.int64)
        pairs, count = below, _descend(X, tree, pairs, count, below)
    for i in range(count):
        poke(pairs, 2 * i + 1, peek(tree.leaves, peek(pairs, 2 * i + 1) - len(tree.low)))
    return pairs[:count]


@OverPoints
def triage(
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
    """Find the chart in which each open row (code -1) is furthest within `outer`, in squared norm.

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
            row, c = peek(pairs, 2 * i), peek(pairs, 2 * i + 1)
            norm = place(X, row, charts, c, y, 0)
            share = norm / peek(outer, c)
            if peek(charts.rank, c) < X.shape[1] and share <= 1:
                share = share if departure(X, row, charts, c, norm, work) <= 1 else np.inf
            # Arithmetic in place of branches, as these too could not be predicted.
            better, old = share <= peek(shares, row - low), peek(likeliest, row)
            poke(shares, row - low, min(peek(shares, row - low), share))
            poke(likeliest, row, old + better * (c - old))
            proved, code = better & (norm <= peek(inner, c)), peek(codes, row)
            poke(codes, row, code + proved * (peek(labels, c) - code))
        for row in range(low, high):
            poke(likeliest, row, peek(likeliest, row) | -(peek(codes, row) >= 0))
