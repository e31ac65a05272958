"""Rows against closed, axis-aligned boxes. Membership is by comparison alone, so it is exact."""

import numpy as np

from fastrecover_kernels.frame import WIDTH
from fastrecover_kernels.jit import Bools, Floats, Ints, OverPoints, kernel
from fastrecover_kernels.triage import BoxTree, boxes_holding


@OverPoints
def locate(start: int, stop: int, X: Floats, tree: BoxTree, codes: Ints) -> None:
    """Give each row with a negative code the number of the first box that holds it, if any does."""
    found, excess = np.zeros(len(tree.low) + len(tree.leaves) + WIDTH, np.int64), np.zeros(WIDTH)
    for row in range(start, stop):
        if codes[row] < 0 and boxes_holding(X, row, tree, excess, found):
            codes[row] = found[0]


@kernel
def within(columns: Floats, low: Floats, high: Floats) -> Bools:
    """Which points, given as (m, count), lie in one box."""
    inside = np.ones(columns.shape[1], np.bool_)
    for j in range(len(columns)):
        least, most, column = low[j], high[j], columns[j]
        for i in range(inside.size):
            inside[i] &= (least <= column[i]) & (column[i] <= most)
    return inside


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
