"""Exhaustive Euclidean search at the speed of a float32 matrix product, with exact results.

For centred rows, |q - x|^2 / 2 = |q|^2 / 2 + |x|^2 / 2 - q.x. The product, with an allowance for
its rounding, rules out nearly every pair. The rest get their real distance.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.simplex import UNROLL, get, heights, lane_buffer, put
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.metric.ball_tree import GONE, Tree
from fastrecover_kernels.metric.distance import EUCLIDEAN, distance
from fastrecover_kernels.metric.tree_search import Queries, wanted
from fastrecover_kernels.simd import LANES, bits_greater, splat

PANEL = LANES  # Rows whose columns lie side by side.
GROUP = 11 * UNROLL  # Queries that share a read of them.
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
def _limit(panels: Panels, score: float, term: float) -> float:
    """What a product must be below for its row to score below `score`."""
    scaled = score * panels.scale
    return scaled * abs(scaled) / 2 - term


@ParallelKernel
def search_by_brute_force(
    start: int, stop: int, tree: Tree, panels: Panels, queries: Queries, todo: Ints
) -> None:
    """Finish a `NEAREST` or `FARTHEST` search for these groups of the queries in `todo`."""
    m = tree.X.shape[1]
    group = np.zeros((GROUP // UNROLL, m, UNROLL), np.float32)
    terms, limits, out = np.empty(GROUP), np.empty(GROUP), lane_buffer(group, 1)
    for first in range(start * GROUP, stop * GROUP, GROUP):
        size, shared = min(GROUP, len(todo) - first), queries.codes[todo[first]]
        limits[:] = -math.inf
        for at in range(size):
            i = todo[first + at]
            terms[at] = _centred(panels, queries.X, i, 1.0, group[at // UNROLL], at % UNROLL)
            limits[at] = _limit(panels, queries.scores[i], terms[at])
            shared = shared if queries.codes[i] == shared else GONE
        for number in range(len(panels.panels)):
            panel = panels.panels[number]
            for at in range(0, size if panels.tags[number] != shared else 0, UNROLL):
                for j, product in enumerate(heights(group, at // UNROLL, panel)):
                    put(out, 0, product + get(panel, m))
                    if not bits_greater(splat(out, limits[at + j]), get(out, 0)):
                        continue
                    i = todo[first + at + j]
                    for lane in range(PANEL):
                        slot = np.int64(panels.slots[number * PANEL + lane])
                        if out[0, lane] < limits[at + j] and wanted(
                            tree.tags[slot], queries.codes[i]
                        ):
                            score = panels.sign * distance(EUCLIDEAN, queries.X, i, tree.X, slot)
                            if score < queries.scores[i]:
                                queries.scores[i], queries.found[i] = score, slot
                                limits[at + j] = _limit(panels, score, terms[at + j])
