"""Exhaustive Euclidean search at the speed of a float32 matrix product, with exact results.

For centred rows, |q - x|^2 / 2 = |q|^2 / 2 + |x|^2 / 2 - q.x. The product, with an allowance for
its rounding, rules out nearly every pair. The rest get their real distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.metric.ball_tree import GONE, Tree
from fastrecover_kernels.metric.distance import EUCLIDEAN, distance
from fastrecover_kernels.metric.tree_search import Queries, wanted
from fastrecover_kernels.simd import load, smaller, smallest, splat, store

PANEL, GROUP = 32, 64  # Rows whose columns lie side by side, and queries that share a read of them.
_HALF = PANEL // 2  # The lanes of a float32 vector.
_UNDERFLOW = 1e-30  # Covers the products that float32 flushes, among rows scaled to at most 1.


class Panels(NamedTuple):
    """`slots` of a tree in `panels` of shape (count, m + 1, PANEL), and the tag each one shares.

    A row x is stored as -sign * y and then (sign / 2 - allowance) |y|^2, where
    y = (x - centre) * scale. The last slot is repeated to fill its panel. `sign` is 1 to find the
    nearest row and -1 for the farthest.
    """

    slots: Ints
    panels: Floats
    tags: Ints
    centre: Floats
    scale: float
    sign: float


@inline_kernel
def _centred(panels: Panels, X: Floats, row: int, factor: float, out: Floats, at: int) -> float:
    """Write factor * y down column `at` of `out`, and return its term in |y|^2."""
    m, square = X.shape[1], 0.0
    for column in range(m):
        y = (X[row, column] - panels.centre[column]) * panels.scale
        out[column, at], square = factor * y, square + y * y
    # Rounding to float32 and summing err by less than (m + 4) 2^-24 (|q|^2 + |x|^2) / 2 each.
    return (panels.sign / 2 - (m + 8) * 2.0**-23) * square - _UNDERFLOW


@kernel
def pack(X: Floats, panels: Panels) -> None:
    """Fill the panels."""
    for at in range(len(panels.slots)):
        panel, row = panels.panels[at // PANEL], np.int64(panels.slots[at])
        panel[-1, at % PANEL] = _centred(panels, X, row, -panels.sign, panel, at % PANEL)


@inline_kernel
def _products(panel: Floats, group: Floats, at: int, out: Floats) -> None:
    """Four queries from `at` against a panel: eight running sums, to keep the multipliers busy."""
    m = len(group)
    a0 = a1 = a2 = a3 = load(panel, m * PANEL)
    b0 = b1 = b2 = b3 = load(panel, m * PANEL + _HALF)
    for column in range(m):
        a, b = load(panel, column * PANEL), load(panel, column * PANEL + _HALF)
        row = np.uint64(column)
        q0, q1 = splat(a, group[row, np.uint64(at)]), splat(a, group[row, np.uint64(at + 1)])
        q2, q3 = splat(a, group[row, np.uint64(at + 2)]), splat(a, group[row, np.uint64(at + 3)])
        a0, a1, a2, a3 = a0 + a * q0, a1 + a * q1, a2 + a * q2, a3 + a * q3
        b0, b1, b2, b3 = b0 + b * q0, b1 + b * q1, b2 + b * q2, b3 + b * q3
    _keep(out, 0, a0, b0)
    _keep(out, 1, a1, b1)
    _keep(out, 2, a2, b2)
    _keep(out, 3, a3, b3)


@inline_kernel
def _keep(out: Floats, query: int, a: Any, b: Any) -> None:
    store(out, query * PANEL, a)
    store(out, query * PANEL + _HALF, b)


@inline_kernel
def _limit(panels: Panels, score: float, term: float) -> float:
    """What a product must be below for its row to score below `score`."""
    scaled = score * panels.scale
    return scaled * abs(scaled) / 2 - term


@ParallelKernel
def search_by_brute_force(
    start: int, stop: int, tree: Tree, panels: Panels, queries: Queries, todo: Ints
) -> None:
    """Finish a `NEAREST` or `FARTHEST` search for these groups of the queries in `todo`."""
    group = np.zeros((tree.X.shape[1], GROUP), np.float32)
    terms, limits, out = np.empty(GROUP), np.empty(GROUP), np.empty((4, PANEL), np.float32)
    for first in range(start * GROUP, stop * GROUP, GROUP):
        size, shared = min(GROUP, len(todo) - first), queries.codes[todo[first]]
        limits[:] = -math.inf
        for at in range(size):
            i = todo[first + at]
            terms[at] = _centred(panels, queries.X, i, 1.0, group, at)
            limits[at] = _limit(panels, queries.scores[i], terms[at])
            shared = shared if queries.codes[i] == shared else GONE
        for number in range(len(panels.panels)):
            panel = panels.panels[number]
            for four in range(0, size if panels.tags[number] != shared else 0, 4):
                _products(panel, group, four, out)
                for at in range(four, four + 4):
                    low = (at - four) * PANEL
                    if smallest(smaller(load(out, low), load(out, low + _HALF))) >= limits[at]:
                        continue
                    i = todo[first + at]
                    for lane in range(PANEL):
                        slot = np.int64(panels.slots[number * PANEL + lane])
                        if out[at - four, lane] < limits[at] and wanted(
                            tree.tags[slot], queries.codes[i]
                        ):
                            score = panels.sign * distance(EUCLIDEAN, queries.X, i, tree.X, slot)
                            if score < queries.scores[i]:
                                queries.scores[i], queries.found[i] = score, slot
                                limits[at] = _limit(panels, score, terms[at])
