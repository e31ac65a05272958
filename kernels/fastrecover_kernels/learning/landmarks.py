"""Rows against a few landmarks. `marks` is float32 and m x a, with a a whole number of vectors."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.simd import lanes, load, smaller, smallest, splat, store, total

LARGEST = 1e15
"""Normalised values are clipped to this, so that float32 holds the sum of their squares."""


@inline_kernel
def _squares(point: Floats, marks: Floats, first: int) -> Floats:
    squares = splat(marks, 0)
    for j in range(len(point)):
        offset = load(marks, j * marks.shape[1] + first) - splat(marks, point[j])
        squares = squares + offset * offset
    return squares


@ParallelKernel
def nearest_mark(
    start: int, stop: int, X: Floats, centre: Floats, factor: float, marks: Floats, out: Floats
) -> None:
    """The squared distance from each (row - centre) * factor to the nearest mark."""
    point = np.empty(X.shape[1], np.float32)
    for i in range(start, stop):
        for j in range(len(point)):
            point[j] = min(max((X[i, j] - centre[j]) * factor, -LARGEST), LARGEST)
        least = splat(marks, np.inf)
        for first in range(0, marks.shape[1], lanes(marks)):
            least = smaller(least, _squares(point, marks, first))
        out[i] = smallest(least)


@inline_kernel
def _weigh(affinity: Floats, weights: Floats, out: Floats, i: int) -> None:
    size = weights.shape[1]
    for code in range(len(weights)):
        score = splat(weights, 0)
        for first in range(0, size, lanes(weights)):
            score = score + load(weights, code * size + first) * load(affinity, first)
        out[code, i] = total(score)


@ParallelKernel
def kernel_sums(
    start: int, stop: int, Z: Floats, marks: Floats, weights: Floats, out: Floats
) -> None:
    """out[c, i] is the sum over the marks of weights[c] / (1 + squared distance to Z[i])."""
    size, one = marks.shape[1], splat(marks, 1)
    affinity = np.empty(size, np.float32)
    for i in range(start, stop):
        for first in range(0, size, lanes(marks)):
            store(affinity, first, one / (one + _squares(Z[i], marks, first)))
        _weigh(affinity, weights, out, i)


@ParallelKernel
def weighted_sums(start: int, stop: int, affinity: Floats, weights: Floats, out: Floats) -> None:
    """`kernel_sums` for rows whose affinity to each mark is known."""
    for i in range(start, stop):
        _weigh(affinity[i], weights, out, i)


@ParallelKernel
def class_radius(
    start: int, stop: int, X: Floats, codes: Ints, centres: Floats, axes: Floats, out: Floats
) -> None:
    """The squared length of axes[c] @ (row - centres[c]), for lower triangular axes and code c."""
    offset = np.empty(X.shape[1])
    for i in range(start, stop):
        code, square = codes[i], 0.0
        for a in range(len(offset)):
            offset[a], along = X[i, a] - centres[code, a], 0.0
            for j in range(a + 1):
                along += axes[code, a, j] * offset[j]
            square += along * along
        out[i] = square if square < LARGEST else LARGEST
