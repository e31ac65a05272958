"""Rows against closed, axis-aligned boxes. Membership is by comparison alone, so it is exact."""

from typing import TypeAlias

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import (
    WIDTH,
    bits_greater,
    larger,
    load,
    load_scalar,
    padded,
    splat,
    store_scalar,
)

TILE = 256  # Rows that are tested together, and stay in the first-level cache.

BoxTable: TypeAlias = Floats
"""(groups, 2 m, WIDTH): the low corner and then the high one of a box in each lane."""


def box_table(low: Floats, high: Floats) -> BoxTable:
    """From corners of shape (k, m). Spare lanes get an empty box."""
    corners = np.full((padded(len(low)), 2 * low.shape[1]), np.inf)
    corners[: len(low)] = np.hstack([low, high])
    return corners.reshape(-1, WIDTH, corners.shape[1]).transpose(0, 2, 1).copy()


@kernel
def room_for_pairs(boxes: BoxTable) -> Ints:
    return np.empty((TILE * WIDTH * len(boxes) + 1, 2), np.int64)


@inline_kernel
def boxes_holding(
    X: Floats, start: int, stop: int, codes: Ints, boxes: BoxTable, pairs: Ints
) -> int:
    """List (row, box) for each box that holds an unlabelled row of a tile. Returns their number."""
    m, count, zero = X.shape[1], 0, splat(boxes, 0)
    for row in range(start, stop):
        for group in range(len(boxes) if load_scalar(codes, row) < 0 else 0):
            worst = zero
            for j in range(m):
                x, at = splat(zero, load_scalar(X, row * m + j)), (2 * group * m + j) * WIDTH
                worst = larger(worst, larger(load(boxes, at) - x, x - load(boxes, at + m * WIDTH)))
            holding = ~bits_greater(worst, zero) & (2**WIDTH - 1)
            for lane in range(WIDTH if holding else 0):  # No branch, as it could not be predicted.
                store_scalar(pairs, 2 * count, row)
                store_scalar(pairs, 2 * count + 1, WIDTH * group + lane)
                count += holding >> lane & 1
    return count


@ParallelKernel
def locate(start: int, stop: int, X: Floats, boxes: BoxTable, codes: Ints) -> None:
    """Give each row with a negative code the number of the first box that holds it, if any does."""
    pairs = room_for_pairs(boxes)
    for low in range(start, stop, TILE):
        count = boxes_holding(X, low, min(low + TILE, stop), codes, boxes, pairs)
        for i in range(count - 1, -1, -1):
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
