"""The distance between two rows, in float64 whatever their precision, and maps of single rows.

Differences are taken first, so an offset costs no accuracy. Every result depends only on the rows
that it is about, and on neither their order nor their neighbours in a block.
"""

import math
from typing import Any

import numpy as np

from fastrecover_kernels.jit import Floats, ParallelKernel, inline_kernel
from fastrecover_kernels.simd import WIDTH, larger, largest, load_doubles, total

EUCLIDEAN, CITYBLOCK, CHEBYSHEV, HAMMING, JACCARD = range(5)

# A sum of squares between these has lost nothing to overflow or underflow.
_LEAST_SQUARE, _MOST_SQUARE = 1e-280, 1e300


@inline_kernel
def _gap(A: Floats, i: int, B: Floats, j: int, column: int) -> float:
    at = np.uint64(column)  # Unsigned indices spare the test for a negative one.
    return np.float64(A[np.uint64(i), at]) - np.float64(B[np.uint64(j), at])


@inline_kernel
def _gaps(A: Floats, i: int, B: Floats, j: int, column: int) -> Any:
    m = A.shape[1]
    return load_doubles(A, i * m + column) - load_doubles(B, j * m + column)


@inline_kernel
def _squares(A: Floats, i: int, B: Floats, j: int) -> float:
    m, done, result = A.shape[1], 0, 0.0
    if m >= WIDTH:
        gaps = _gaps(A, i, B, j, 0)
        even, done = gaps * gaps, WIDTH
        odd = even - even
        while done + 2 * WIDTH <= m:  # Two sums, so that neither waits for the other.
            gaps, more = _gaps(A, i, B, j, done), _gaps(A, i, B, j, done + WIDTH)
            even, odd, done = even + gaps * gaps, odd + more * more, done + 2 * WIDTH
        if done + WIDTH <= m:
            gaps = _gaps(A, i, B, j, done)
            odd, done = odd + gaps * gaps, done + WIDTH
        result = total(even + odd)
    for column in range(done, min(m, done + WIDTH - 1)):
        gap = _gap(A, i, B, j, column)
        result += gap * gap
    return result


@inline_kernel
def _absolutes(A: Floats, i: int, B: Floats, j: int) -> tuple[float, float]:
    """The sum and the largest of the absolute differences."""
    m, done, summed, most = A.shape[1], 0, 0.0, 0.0
    if m >= WIDTH:
        sums = tops = abs(_gaps(A, i, B, j, 0))
        done = WIDTH
        while done + WIDTH <= m:
            gaps = abs(_gaps(A, i, B, j, done))
            sums, tops, done = sums + gaps, larger(tops, gaps), done + WIDTH
        summed, most = total(sums), largest(tops)
    for column in range(done, min(m, done + WIDTH - 1)):
        gap = abs(_gap(A, i, B, j, column))
        summed, most = summed + gap, max(most, gap)
    return summed, most


@inline_kernel
def _mismatch(kind: int, A: Floats, i: int, B: Floats, j: int) -> float:
    unequal = one = either = 0
    for column in range(A.shape[1]):
        a, b = A[i, column], B[j, column]
        unequal += a != b
        one += (a != 0) != (b != 0)
        either += (a != 0) | (b != 0)
    return unequal / A.shape[1] if kind == HAMMING else one / max(either, 1)


@inline_kernel
def distance(kind: int, A: Floats, i: int, B: Floats, j: int) -> float:
    """From row i of A to row j of B."""
    if kind == EUCLIDEAN:
        square = _squares(A, i, B, j)
        if _LEAST_SQUARE < square < _MOST_SQUARE:
            return math.sqrt(square)
    elif kind >= HAMMING:
        return _mismatch(kind, A, i, B, j)
    summed, most = _absolutes(A, i, B, j)
    if kind == CITYBLOCK:
        return summed
    if kind == CHEBYSHEV or most == 0 or most == math.inf:
        return most
    square = 0.0
    for column in range(A.shape[1]):
        square += (_gap(A, i, B, j, column) / most) ** 2
    return most * math.sqrt(square)


@ParallelKernel
def fill_distances(
    start: int, stop: int, kind: int, A: Floats, B: Floats, paired: bool, out: Floats
) -> None:
    """out[i, j] is from A[i] to B[j]. If `paired`, its one column is from A[i] to B[i]."""
    for i in range(start, stop):
        for j in range(out.shape[1]):
            out[i, j] = distance(kind, A, i, B, i if paired else j)


@ParallelKernel
def transform(start: int, stop: int, X: Floats, origin: Floats, L: Floats, out: Floats) -> None:
    """out = (X - origin) @ L. Unlike BLAS, it gives equal rows equal images."""
    for i in range(start, stop):
        for axis in range(L.shape[1]):
            out[i, axis] = 0.0
        for column in range(L.shape[0]):
            offset = X[i, column] - origin[column]
            for axis in range(L.shape[1]):
                out[i, axis] += offset * L[column, axis]
