"""Whitening within an affine hull, by pivoted Gram-Schmidt.

A chart gives a set of points coordinates. A point x has offsets u = x * scale - origin * scale, and
coordinates y = shift + u @ axes. Each scale is a power of two, so u is rounded once and does not
overflow. Under weights close to those of the minimum-volume ellipsoid, the set's coordinates have
mean 0 and covariance I. Rows that are loaded as vectors are padded to a multiple of `WIDTH`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Bools, Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import (
    WIDTH,
    dot,
    load,
    load_scalar,
    padded,
    prefetch,
    splat,
    store,
    total,
)

_MOST_EXPONENT = 1000  # Of a scale, either way, so that it and its inverse are normal numbers.
_AHEAD = 16  # Rows between a prefetch and its use: about one trip to memory.


class Charts(NamedTuple):
    """The coordinates of k sets in m columns, stacked. R and M are the rank and m, padded."""

    origin: Floats  # (k, m)
    scale: Floats  # (k, m); 0 for a constant column
    shift: Floats  # (k, R)
    axes: Floats  # (k, m, R)
    rank: Ints  # (k,)
    gain: Floats  # (k, M); u * gain is in units of each column's rounding noise
    span: Floats  # (k, R, M); an orthonormal basis of the affine hull, in those units
    thickness: Floats  # (k,); the squared distance from that hull which noise explains
    reach: Floats  # (k,); the squared norm past which that distance widens


@inline_kernel
def _subtract(a: Floats, i: int, factor: float, b: Floats, j: int, size: int) -> None:
    for at in range(0, size, WIDTH):
        store(a, i + at, load(a, i + at) - splat(a, factor) * load(b, j + at))


@inline_kernel
def _divide(a: Floats, i: int, divisor: float, size: int) -> None:
    for at in range(i, i + size, WIDTH):
        store(a, at, load(a, at) * splat(a, 1 / divisor))


@inline_kernel
def _offset(X: Floats, row: int, charts: Charts, c: int, j: int) -> float:
    m = X.shape[1]
    scale = load_scalar(charts.scale, c * m + j)
    return load_scalar(X, row * m + j) * scale - load_scalar(charts.origin, c * m + j) * scale


@inline_kernel
def place(X: Floats, row: int, charts: Charts, c: int, out: Floats, at: int) -> float:
    """Write the coordinates of X[row] in chart c at flat offset `at`; return their squared norm."""
    m, stride = X.shape[1], charts.shift.shape[1]
    squares, wide = splat(out, 0), stride - stride % (4 * WIDTH)
    for part in range(0, wide, 4 * WIDTH):  # Four sums at once, as each waits on its last term.
        s, shift = c * stride + part, charts.shift
        y0, y1 = load(shift, s), load(shift, s + WIDTH)
        y2, y3 = load(shift, s + 2 * WIDTH), load(shift, s + 3 * WIDTH)
        for j in range(m):
            u, s = splat(out, _offset(X, row, charts, c, j)), (c * m + j) * stride + part
            y0, y1 = y0 + u * load(charts.axes, s), y1 + u * load(charts.axes, s + WIDTH)
            y2 = y2 + u * load(charts.axes, s + 2 * WIDTH)
            y3 = y3 + u * load(charts.axes, s + 3 * WIDTH)
        for i, y in enumerate((y0, y1, y2, y3)):
            store(out, at + part + i * WIDTH, y)
            squares = squares + y * y
    for part in range(wide, stride, WIDTH):
        y = load(charts.shift, c * stride + part)
        for j in range(m):
            u = _offset(X, row, charts, c, j)
            y = y + splat(y, u) * load(charts.axes, (c * m + j) * stride + part)
        store(out, at + part, y)
        squares = squares + y * y
    return total(squares)


@inline_kernel
def off_hull(X: Floats, row: int, charts: Charts, c: int, norm: float, work: Floats) -> float:
    """The squared distance of X[row] from the affine hull; at most 1 where noise explains it."""
    m, stride = X.shape[1], work.size
    if charts.rank[c] == m:
        return 0.0
    for j in range(m):
        if charts.scale[c, j] == 0 and X[row, j] != charts.origin[c, j]:
            return np.inf
        work[j] = _offset(X, row, charts, c, j) * charts.gain[c, j]
    for i in range(charts.rank[c]):
        at = (c * charts.span.shape[1] + i) * stride
        _subtract(work, 0, dot(work, 0, charts.span, at, stride), charts.span, at, stride)
    # The set's own noise tilts its hull, which shows more the further out a point lies.
    lever = max(1.0, norm / charts.reach[c]) if norm > 0 else 1.0
    return dot(work, 0, work, 0, stride) / (charts.thickness[c] * lever)


@ParallelKernel
def locate(
    start: int,
    stop: int,
    X: Floats,
    rows: Ints,
    charts: Charts,
    times: float,
    Y: Floats,
    norms: Floats,
) -> None:
    """Y is `times` the coordinates of X[rows] in chart 0. Off its hull, a norm is infinite."""
    work = np.zeros(charts.gain.shape[1])
    for i in range(start, stop):
        ahead = load_scalar(rows, min(i + _AHEAD, stop - 1)) * X.shape[1]
        prefetch(X, ahead)
        prefetch(X, ahead + X.shape[1] - 1)
        norm = place(X, rows[i], charts, 0, Y, i * Y.shape[1])
        on_hull = norm < np.inf and off_hull(X, rows[i], charts, 0, norm, work) <= 1
        norms[i] = norm * times * times if on_hull else np.inf
        for at in range(i * Y.shape[1], (i + 1) * Y.shape[1], WIDTH):
            store(Y, at, load(Y, at) * splat(Y, times))


@kernel
def unit_scales(sizes: Floats) -> Floats:
    """The power of two that takes each size to about 1."""
    scales = np.empty(len(sizes))
    for i, size in enumerate(sizes):
        exponent = min(max(math.frexp(size)[1], -_MOST_EXPONENT), _MOST_EXPONENT)
        scales[i] = math.ldexp(1.0, -exponent)
    return scales


@kernel
def measure_columns(
    V: Floats, noise: float, least: float, most: float, exact_below: float
) -> tuple[Floats, Floats, Floats, Bools]:
    """Each column's `scale` and `gain`, its largest offset from V[0], and whether it is exact.

    Its noise is `noise` of its magnitude and `least` of its spread, up to `most` of its spread.
    A column of whole numbers below `exact_below` is exact: it has only the `least`.
    """
    count, m = V.shape
    size, spread, exact = np.zeros(m), np.zeros(m), np.ones(m, np.bool_)
    for i in range(count):
        for j in range(m):
            size[j] = max(size[j], abs(V[i, j]))
            exact[j] &= np.floor(V[i, j]) == V[i, j]
    scale, gain = unit_scales(size).reshape(1, m), np.zeros((1, padded(m)))
    for i in range(count):
        for j in range(m):
            spread[j] = max(spread[j], abs(V[i, j] * scale[0, j] - V[0, j] * scale[0, j]))
    for j in range(m):
        exact[j] &= spread[j] > 0 and size[j] < exact_below
        if spread[j] > 0:
            stored = 0.0 if exact[j] else size[j] * scale[0, j] * noise
            gain[0, j] = 1 / min(least * spread[j] + stored, most * spread[j])
        else:
            scale[0, j] = 0.0
    return scale, gain, spread, exact


@kernel
def find_span(V: Floats, scale: Floats, gain: Floats, flat: float) -> tuple[Floats, Floats, Ints]:
    """Gram-Schmidt on the row furthest from the span so far, until the rest are within `flat`.

    Returns the basis, each row's components (below a row of ones), and the rows of a large simplex.
    """
    count, m = V.shape
    stride, most = padded(m), min(m, count - 1)
    Z, span = np.zeros((count, stride)), np.zeros((1, padded(most), stride))
    components, corners = np.zeros((most + 1, padded(count))), np.zeros(most + 1, np.int64)
    for i in range(count):
        components[0, i] = 1.0
        for j in range(m):
            Z[i, j] = (V[i, j] * scale[0, j] - V[0, j] * scale[0, j]) * gain[0, j]
    rank = 0
    while rank < most:
        best, furthest = flat, -1
        for i in range(count):
            distance = dot(Z, i * stride, Z, i * stride, stride)
            if distance > best:
                best, furthest = distance, i
        if furthest < 0:
            break
        at = rank * stride
        _subtract(span, at, -1.0, Z, furthest * stride, stride)
        for earlier in range(0, at, stride):  # A second pass keeps the basis orthogonal.
            _subtract(span, at, dot(span, at, span, earlier, stride), span, earlier, stride)
        _divide(span, at, np.sqrt(dot(span, at, span, at, stride)), stride)
        rank += 1
        corners[rank] = furthest
        for i in range(count):
            components[rank, i] = dot(Z, i * stride, span, at, stride)
            _subtract(Z, i * stride, components[rank, i], span, at, stride)
    return span, components, corners[: rank + 1]


@kernel
def whiten(
    C: Floats, count: int, rank: int, span: Floats, gain: Floats, m: int, rounds: int
) -> tuple[Floats, Floats, Floats]:
    """Make the rows of C orthonormal under weights that favour the extreme columns, in place.

    The first row is all ones, so this also centres. Returns `shift`, `axes` and the weights.
    """
    size, stride, tracked = C.shape[1], span.shape[2], span.shape[2] + WIDTH
    weights, weighted = np.zeros(size), np.zeros(size)
    T = np.zeros((rank + 1, tracked))  # Each row of C as a function of (u, 1).
    T[0, stride] = 1.0
    for i in range(rank):
        for j in range(m):
            T[i + 1, j] = span[0, i, j] * gain[0, j]
    for j in range(count):
        weights[j] = 1 / count
    for turn in range(rounds):
        if turn:  # Titterington's update: each weight grows with its column's squared norm.
            for at in range(0, size, WIDTH):
                norms = splat(C, 0)
                for i in range(rank + 1):
                    norms = norms + load(C, i * size + at) * load(C, i * size + at)
                store(weights, at, load(weights, at) * norms / splat(C, rank + 1))
        for i in range(rank + 1):
            for at in range(0, size, WIDTH):
                store(weighted, at, load(weights, at) * load(C, i * size + at))
            norm = np.sqrt(dot(weighted, 0, C, i * size, size))
            _divide(C, i * size, norm, size)
            _divide(T, i * tracked, norm, tracked)
            for later in range(i + 1, rank + 1):
                overlap = dot(weighted, 0, C, later * size, size) / norm
                _subtract(C, later * size, overlap, C, i * size, size)
                _subtract(T, later * tracked, overlap, T, i * tracked, tracked)
    shift, axes = np.zeros((1, padded(rank))), np.zeros((1, m, padded(rank)))
    for i in range(rank):
        shift[0, i] = T[i + 1, stride]
        for j in range(m):
            axes[0, j, i] = T[i + 1, j]
    return shift, axes, weights[:count]
