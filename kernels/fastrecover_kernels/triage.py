"""The first look at each row in a sweep: which cluster's region, if any, it may lie in."""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.frame import WIDTH, Charts, departure, place
from fastrecover_kernels.jit import Floats, Ints, OverPoints, leaf
from fastrecover_kernels.simd import larger, load, peek, poke, splat, store


class BoxTree(NamedTuple):
    """Boxes in a complete tree whose node v has children 8v + 1 to 8v + 8, one in each lane."""

    low: Floats  # (nodes, m, 8)
    high: Floats  # (nodes, m, 8)
    leaves: Ints  # The box at each child past the last node


@leaf
def boxes_holding(X: Floats, row: int, tree: BoxTree, excess: Floats, found: Ints) -> int:
    """Write the boxes that hold X[row] to `found`, which has room for every node and leaf."""
    nodes, m = len(tree.low), X.shape[1]
    found[0], head, tail = 0, 0, 1
    while head < tail and found[head] < nodes:  # Breadth first, so the leaves come last.
        node = found[head]
        worst = splat(excess, 0)
        for j in range(m):
            x, at = splat(excess, peek(X, row * m + j)), (node * m + j) * WIDTH
            worst = larger(worst, larger(load(tree.low, at) - x, x - load(tree.high, at)))
        store(excess, 0, worst)
        for lane in range(WIDTH):
            poke(found, tail, WIDTH * node + 1 + lane)
            tail += peek(excess, lane) <= 0
        head += 1
    for i in range(head, tail):
        poke(found, i - head, peek(tree.leaves, peek(found, i) - nodes))
    return tail - head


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
    """Give each open row (code -1) the label of a chart in which its squared norm is <= `inner`.

    Failing that, `likeliest` is the chart in which it is furthest within `outer`, or else -1.
    """
    found = np.zeros(len(tree.low) + len(tree.leaves) + WIDTH, np.int64)
    excess, y, work = (
        np.zeros(WIDTH),
        np.zeros(charts.shift.shape[1]),
        np.zeros(charts.gain.shape[1]),
    )
    for row in range(start, stop):
        code, best, least = codes[row], -1, 1.0
        if code < 0:
            for i in range(boxes_holding(X, row, tree, excess, found)):
                c = found[i]
                norm = place(X, row, charts, c, y, 0)
                if norm <= least * outer[c] and departure(X, row, charts, c, norm, work) <= 1:
                    best, least = c, norm / outer[c]
                    code = labels[c] if norm <= inner[c] else code
        codes[row], likeliest[row] = code, best if code < 0 else -1
