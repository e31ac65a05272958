"""Rows against closed, axis-aligned boxes. Membership is by comparison alone, so it is exact."""

from fastrecover_kernels.convex.region_assignment import TILE, BoxTree, boxes_holding
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, kernel


@ParallelKernel
def locate(start: int, stop: int, X: Floats, tree: BoxTree, codes: Ints) -> None:
    """Give each row with a negative code the number of the first box that holds it, if any does."""
    for low in range(start, stop, TILE):
        pairs = boxes_holding(X, low, min(low + TILE, stop), codes, tree)
        for i in range(len(pairs) - 1, -1, -1):
            codes[pairs[i, 0]] = pairs[i, 1]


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
