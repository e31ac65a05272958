"""The level of a point y in a hull, by the simplex method.

    level(y) = (min |a|_1 - 1) / 2    subject to    sum a_j (v_j, 1) = (y, 1)

Signs are free, so any basis is feasible and any basis is a warm start. Pivots may run in float32:
the two bounds that come out hold whatever the rounding on the way.

- Above: any weights a, with residual e, give (|a|_1 + |e|_2 - 1) / 2, in whitened coordinates.
- Below: any direction w gives (w.y - max w.v_j) / (max w.v_j - min w.v_j).
"""

from typing import Any, NamedTuple

import numpy as np

from fastrecover_kernels.frame import WIDTH
from fastrecover_kernels.jit import Floats, Ints, OverPoints, kernel, leaf
from fastrecover_kernels.simd import (
    iota,
    lanes,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
    store,
    total,
    where_greater,
)

UNROLL = 4  # Vectors priced at once. `columns` is padded to a multiple, with copies of a vertex.


class Program(NamedTuple):
    """N vertices of rank r. D is r + 1 padded to whole vectors of the pivots' precision."""

    vertices: Floats  # (N, R) float64, as `frame.locate` gives them
    columns: Floats  # (r, N padded)
    bases: Ints  # (2^b, r + 1): a starting basis for each orthant of the first b coordinates
    inverses: Floats  # (2^b, r + 1, D): their inverses, by columns
    radius: float  # The largest norm of a vertex
    epsilon: float  # The pivots' precision


class Bounds(NamedTuple):
    """What is known of each point's level. The last four have no rows unless they are wanted."""

    lower: Floats
    upper: Floats
    pivots: Ints
    bases: Ints
    inverses: Floats
    weights: Floats  # On the basis: they give `upper`.
    directions: Floats  # They give `lower`.


@leaf
def price(columns: Floats, w: Floats, prices: Floats) -> tuple[float, float]:
    """Write w.v_j for every vertex; return the least and the greatest."""
    rank, count = columns.shape
    step = lanes(columns)
    low, high = splat(columns, np.inf), splat(columns, -np.inf)
    for j in range(0, count, UNROLL * step):
        a = b = c = d = splat(columns, 0)
        for i in range(rank):
            factor, at = splat(columns, w[i]), i * count + j
            a = a + factor * load(columns, at)
            b = b + factor * load(columns, at + step)
            c = c + factor * load(columns, at + 2 * step)
            d = d + factor * load(columns, at + 3 * step)
        store(prices, j, a)
        store(prices, j + step, b)
        store(prices, j + 2 * step, c)
        store(prices, j + 3 * step, d)
        high = larger(high, larger(larger(a, b), larger(c, d)))
        low = smaller(low, smaller(smaller(a, b), smaller(c, d)))
    return smallest(low), largest(high)


@leaf
def position(values: Floats, value: float) -> int:
    """The first index that holds `value`, in an array of whole vectors; its size if none does."""
    zero, target = splat(values, 0), splat(values, value)
    none = splat(values, values.size)
    found, index = none, iota(values)
    for at in range(0, values.size, lanes(values)):
        found = smaller(found, where_greater(abs(load(values, at) - target), zero, none, index))
        index = index + splat(values, lanes(values))
    return int(smallest(found))


@leaf
def _solve(inverse: Floats, points: Floats, row: int, last: float, out: Floats) -> None:
    """out = inverse @ (points[row], last)."""
    rank, size = inverse.shape[0] - 1, out.size
    for at in range(0, size, lanes(out)):
        acc = splat(out, last) * load(inverse, rank * size + at)
        for i in range(rank):
            acc = acc + splat(out, points[row, i]) * load(inverse, i * size + at)
        store(out, at, acc)


@leaf
def _dual(inverse: Floats, signs: Floats, w: Floats) -> float:
    """w = signs @ inverse; returns the norm of all but its last entry."""
    size, norm, last = signs.size, 0.0, 0.0
    for i in range(inverse.shape[0]):
        acc = splat(signs, 0)
        for at in range(0, size, lanes(signs)):
            acc = acc + load(signs, at) * load(inverse, i * size + at)
        w[i] = total(acc)
        norm, last = norm + last, w[i] * w[i]
    return np.sqrt(norm)


@leaf
def _long_step(x: Floats, u: Floats, sign: float, signs: Floats, slope: float, work: Floats) -> int:
    """Move x along -sign * u while |a|_1 falls, flipping the signs passed. Returns who leaves."""
    zero, never = splat(x, 0), splat(x, np.inf)
    for at in range(0, x.size, lanes(x)):
        toward = load(signs, at) * load(u, at) * splat(x, sign)
        distance = larger(load(signs, at) * load(x, at), zero) / toward
        store(work, at, where_greater(toward, zero, distance, never))
    while True:
        nearest = never
        for at in range(0, x.size, lanes(x)):
            nearest = smaller(nearest, load(work, at))
        length = smallest(nearest)
        if not length < np.inf:
            return -1
        leaving = position(work, length)
        slope += 2 * abs(u[leaving])
        if slope >= 0:
            return leaving
        signs[leaving] = -signs[leaving]
        work[leaving] = np.inf


@leaf
def _exchange(values: Floats, start: int, u: Floats, leaving: int, pivot: float) -> None:
    """Rewrite one column for the new basis, given its entry `pivot` over u[leaving]."""
    factor, zero = splat(u, pivot), splat(u, 0)
    index = iota(u) - splat(u, leaving)
    for at in range(0, u.size, lanes(u)):
        rest = load(values, start + at) - factor * load(u, at)
        store(values, start + at, where_greater(abs(index), zero, rest, factor))
        index = index + splat(u, lanes(u))


@leaf
def _upper_bound(
    Y: Floats, row: int, V: Floats, basis: Ints, weights: Floats, residual: Floats
) -> tuple[float, float]:
    """The bound that these weights prove, in float64, and the last entry of their residual."""
    size, squares, mass, rest = Y.shape[1], splat(Y, 0), 0.0, 1.0
    for at in range(0, size, WIDTH):
        acc = load(Y, row * size + at)
        for i in range(basis.size):
            acc = acc - splat(Y, weights[i]) * load(V, basis[i] * size + at)
        store(residual, at, acc)
        squares = squares + acc * acc
    for i in range(basis.size):
        mass, rest = mass + abs(weights[i]), rest - weights[i]
    # The residual counts double, as the whitening itself was rounded.
    return (mass - 1) / 2 + np.sqrt(total(squares) + rest * rest), rest


@leaf
def _restart(Y: Floats, row: int, program: Program, basis: Ints, inverse: Floats) -> None:
    cell, bit, i = 0, 1, 0
    while bit < len(program.bases):
        cell += bit * (Y[row, i] > 0)
        bit, i = 2 * bit, i + 1
    for i in range(basis.size):
        basis[i] = program.bases[cell, i]
    for at in range(0, inverse.size, lanes(inverse)):
        store(inverse, at, load(program.inverses, cell * inverse.size + at))


@leaf
def _descend(
    Y: Floats, row: int, program: Program, accept: float, reject: float, work: Any
) -> tuple[float, int]:
    """Pivot until the point seems accepted, is rejected, or is optimal. Returns the lower bound."""
    basis, inverse, x, signs, u, w, best_w, steps, prices = work
    rank, size, one = basis.size - 1, x.size, splat(x, 1)
    _solve(inverse, Y, row, 1.0, x)
    for at in range(0, size, lanes(x)):
        # A nudge that differs from lane to lane breaks the ties on which the method could cycle.
        lane = iota(x) + splat(x, at + 1.3)
        nudged = load(x, at) + splat(x, 4 * program.epsilon) * (one + one / lane)
        nudged = where_greater(splat(x, rank + 2), lane, nudged, splat(x, 0))
        store(x, at, nudged)
        store(signs, at, where_greater(splat(x, 0), nudged, splat(x, -1), one))
    lower, slack, pivots = 0.0, (rank + 2) * program.epsilon, 0
    while pivots < 100 + 30 * rank:
        negative = splat(x, 0)
        for at in range(0, size, lanes(x)):
            negative = negative - smaller(load(x, at), splat(x, 0))
        if total(negative) <= max(accept, 0.0):
            break
        error = _dual(inverse, signs, w) * slack * program.radius
        low, high = price(program.columns, w, prices)
        height = 0.0
        for i in range(rank):
            height += w[i] * Y[row, i]
        bound = (height - high - error) / (high - low + 2 * error)
        if bound > lower:
            lower = bound
            for at in range(0, size, lanes(x)):
                store(best_w, at, load(w, at))
        sign = 1.0 if high + w[rank] > -(low + w[rank]) else -1.0
        extreme = high if sign > 0 else low
        slope = 1 - sign * (extreme + w[rank])
        if lower > reject or not slope < -2 * error:
            break
        entering = min(position(prices, extreme), len(program.vertices) - 1)
        _solve(inverse, program.vertices, entering, 1.0, u)
        leaving = _long_step(x, u, sign, signs, slope, steps)
        if leaving < 0:
            break
        reciprocal = 1 / u[leaving]
        _exchange(x, 0, u, leaving, x[leaving] * reciprocal)
        for i in range(rank + 1):
            _exchange(inverse, i * size, u, leaving, inverse[i, leaving] * reciprocal)
        basis[leaving], signs[leaving] = entering, sign
        pivots += 1
    return lower, pivots


@kernel
def vector_buffer(like: Floats, size: int) -> Floats:
    """Zeros in the precision of `like` that start on a cache line."""
    raw = np.zeros(size + lanes(like), like.dtype)
    skip = (64 - np.int64(raw.ctypes.data) % 64) % 64 // raw.itemsize
    return raw[skip : skip + size]


@OverPoints
def bound_levels(
    start: int, stop: int, Y: Floats, program: Program, accept: float, reject: float, out: Bounds
) -> None:
    """Tighten each row's bounds until upper <= accept, lower > reject, or no pivot helps."""
    like = program.columns
    _, order, size = program.inverses.shape
    basis, inverse = np.zeros(order, np.int64), vector_buffer(like, order * size)
    square = inverse.reshape(order, size)
    x, signs, u = vector_buffer(like, size), vector_buffer(like, size), vector_buffer(like, size)
    w, best_w = vector_buffer(like, size), vector_buffer(like, size)
    steps, prices = vector_buffer(like, size), vector_buffer(like, like.shape[1])
    work = (basis, square, x, signs, u, w, best_w, steps, prices)
    weights, residual = np.zeros(order), np.zeros((1, Y.shape[1]))
    for row in range(start, stop):
        _restart(Y, row, program, basis, square)
        best_w.fill(0)
        lower, out.pivots[row] = _descend(Y, row, program, accept, reject, work)
        upper = np.inf
        for i in range(order):
            weights[i] = x[i]
        for refinement in range(4 if lower <= reject or len(out.bases) else 0):
            upper, rest = _upper_bound(Y, row, program.vertices, basis, weights, residual)
            if upper <= accept or refinement == 3:
                break
            _solve(square, residual, 0, rest, u)
            for i in range(order):
                weights[i] += u[i]
        out.lower[row], out.upper[row] = lower, upper if upper < np.inf else np.inf
        if len(out.bases):
            for i in range(order):
                out.bases[row, i], out.weights[row, i] = basis[i], weights[i]
            for i in range(order - 1):
                out.directions[row, i] = best_w[i]
        if len(out.inverses):
            for at in range(0, inverse.size, lanes(inverse)):
                store(out.inverses, row * inverse.size + at, load(inverse, at))


@kernel
def extremes(columns: Floats, directions: Floats) -> Ints:
    """The lowest and the highest vertex along each direction."""
    prices = vector_buffer(columns, columns.shape[1])
    found = np.zeros(2 * len(directions), np.int64)
    for i in range(len(directions)):
        low, high = price(columns, directions[i], prices)
        found[2 * i], found[2 * i + 1] = position(prices, low), position(prices, high)
    return found
