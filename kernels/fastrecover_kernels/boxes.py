"""Rows against closed, axis-aligned boxes. Membership is by comparison alone, so it is exact."""

import numpy as np

from fastrecover_kernels.frame import WIDTH
from fastrecover_kernels.jit import Floats, Ints, OverPoints, kernel, leaf
from fastrecover_kernels.triage import BoxTree, boxes_holding


@leaf
def _holds(low: Floats, high: Floats, box: int, X: Floats, row: int) -> bool:
    inside = True
    for j in range(X.shape[1]):
        inside &= (low[box, j] <= X[row, j]) & (X[row, j] <= high[box, j])
        if j % 8 == 7 and not inside:  # A branch on every column would mostly be mispredicted.
            break
    return inside


@OverPoints
def locate(start: int, stop: int, X: Floats, tree: BoxTree, codes: Ints) -> None:
    """Give each row with a negative code the number of the first box that holds it, if any does."""
    found, excess = np.zeros(len(tree.low) + len(tree.leaves) + WIDTH, np.int64), np.zeros(WIDTH)
    for row in range(start, stop):
        if codes[row] < 0 and boxes_holding(X, row, tree, excess, found):
            codes[row] = found[0]


@kernel
def strangers(X: Floats, rows: Ints, codes: Ints, low: Floats, high: Floats, box: int) -> Ints:
    """Those of `rows` that lie in this box but do not have its code."""
    found, count = np.empty(rows.size, np.int64), 0
    for row in rows:
        if codes[row] != box and _holds(low, high, box, X, row):
            found[count] = row
            count += 1
    return found[:count]


@kernel
def approach(
    X: Floats,
    rows: Ints,
    low: Floats,
    high: Floats,
    scale: Floats,
    first_face: int,
    distance: Floats,
    face: Ints,
) -> None:
    """Lower each `distance[i]` to that from `rows[i]` to one box, in the scaled maximum norm.

    `face[i]` then names the face that the row is farthest beyond, counting from `first_face`.
    """
    for i in range(rows.size):
        row, worst, side = rows[i], 0.0, 0
        for j in range(X.shape[1]):
            beyond = max(low[j] - X[row, j], X[row, j] - high[j]) * scale[j]
            if beyond > worst:
                worst, side = beyond, 2 * j + (X[row, j] > high[j])
        if worst <= distance[i]:
            distance[i], face[i] = worst, first_face + side
