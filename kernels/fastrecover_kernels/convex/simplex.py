"""The steps of the simplex method for the level LP, on one problem in each lane of a vector.

A pivot on one small LP is a chain of dependent steps that leaves the processor mostly idle. Side by
side, problems fill it, and share each vertex that is loaded. Every array here has lanes as its
last axis, and no lane's result depends on another's.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, inline_kernel, kernel
from fastrecover_kernels.simd import (
    BYTES,
    lanes,
    larger,
    load,
    smaller,
    splat,
    store,
    where_greater,
)

UNROLL = 8  # Vertices priced at once. Their table is padded to a multiple, with copies of one.


class Tableau(NamedTuple):
    """For LPs of d = rank + 1 rows. Every field is (d, lanes) except `inverse`."""

    inverse: Floats  # (d columns, d rows, lanes): of the basis
    basis: Floats  # Vertex numbers
    x: Floats  # The weights on them
    signs: Floats  # Of x, kept apart so that a zero has one too
    w: Floats  # The dual: signs @ inverse
    entering: Floats  # The lifted vertex that comes in
    u: Floats  # inverse @ entering
    steps: Floats  # How far each weight is from changing sign


@kernel
def vector_buffer(like: Floats, size: int) -> Floats:
    """Zeros in the precision of `like` that start on a cache line."""
    raw = np.zeros(size + lanes(like), like.dtype)
    skip = (BYTES - np.int64(raw.ctypes.data) % BYTES) % BYTES // raw.itemsize
    return raw[skip : skip + size]


@kernel
def lane_buffer(like: Floats, rows: int) -> Floats:
    return vector_buffer(like, rows * lanes(like)).reshape(rows, lanes(like))


@inline_kernel
def get(rows: Floats, i: int) -> Any:
    return load(rows, i * lanes(rows))


@inline_kernel
def put(rows: Floats, i: int, value: Any) -> None:
    store(rows, i * lanes(rows), value)


@inline_kernel
def _compare(price: Any, j: Any, best: Any) -> Any:
    low, high, lowest, highest = best
    return (
        smaller(price, low),
        larger(price, high),
        where_greater(low, price, j, lowest),
        where_greater(price, high, j, highest),
    )


@inline_kernel
def price(table: Floats, w: Floats) -> Any:
    """The least and the greatest of w.v over the vertices, and the vertices that have them.

    `table` is (groups, rank, UNROLL).
    """
    j, one = splat(w, 0), splat(w, 1)
    best = splat(w, np.inf), splat(w, -np.inf), j, j
    for g in range(len(table)):
        p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = splat(w, 0)
        for i in range(table.shape[1]):
            factor = get(w, i)
            p0 = p0 + factor * splat(w, table[g, i, 0])
            p1 = p1 + factor * splat(w, table[g, i, 1])
            p2 = p2 + factor * splat(w, table[g, i, 2])
            p3 = p3 + factor * splat(w, table[g, i, 3])
            p4 = p4 + factor * splat(w, table[g, i, 4])
            p5 = p5 + factor * splat(w, table[g, i, 5])
            p6 = p6 + factor * splat(w, table[g, i, 6])
            p7 = p7 + factor * splat(w, table[g, i, 7])
        for p in (p0, p1, p2, p3, p4, p5, p6, p7):
            best = _compare(p, j, best)
            j = j + one
    return best


@inline_kernel
def inner(a: Floats, b: Floats, start: int, stride: int, count: int) -> Any:
    """The sum over i < count of a[i] * b[start + i * stride], lane by lane."""
    even = odd = splat(a, 0)
    for i in range(0, count - 1, 2):
        even = even + get(a, i) * get(b, start + i * stride)
        odd = odd + get(a, i + 1) * get(b, start + (i + 1) * stride)
    if count % 2:
        even = even + get(a, count - 1) * get(b, start + (count - 1) * stride)
    return even + odd


@inline_kernel
def long_step(t: Tableau, sign: Any, slope: Any) -> Any:
    """Move x along -sign * u while |a|_1 falls, flipping the signs passed.

    Returns the row that leaves the basis: -1 in lanes where `slope` is not negative, or no row can.
    """
    zero, one, never = splat(sign, 0), splat(sign, 1), splat(sign, np.inf)
    for i in range(len(t.x)):
        toward = get(t.signs, i) * get(t.u, i) * sign
        distance = larger(get(t.signs, i) * get(t.x, i), zero) / toward
        put(t.steps, i, where_greater(toward, zero, distance, never))
    # The slope rises by 2 |u_j| at each step. Stop at the first step where it is not negative.
    length, leaving, size, index = never, zero - one, zero, zero
    for i in range(len(t.x)):
        step, even, odd = get(t.steps, i), zero, zero
        for j in range(0, len(t.x) - 1, 2):
            even = where_greater(get(t.steps, j), step, even, even + abs(get(t.u, j)))
            odd = where_greater(get(t.steps, j + 1), step, odd, odd + abs(get(t.u, j + 1)))
        if len(t.x) % 2:
            last = len(t.x) - 1
            even = where_greater(get(t.steps, last), step, even, even + abs(get(t.u, last)))
        step = where_greater(zero, slope + (even + odd) * (one + one), never, step)
        # Of equal steps, the largest pivot is the safest.
        here = abs(get(t.u, i))
        wins = where_greater(length, step, one, where_greater(step, length, zero, here - size))
        leaving, size = (
            where_greater(wins, zero, index, leaving),
            where_greater(wins, zero, here, size),
        )
        length, index = smaller(step, length), index + one
    length = where_greater(zero, slope, length, never)
    leaving = where_greater(never, length, leaving, zero - one)
    length = where_greater(never, length, length, zero)
    for i in range(len(t.x)):
        put(
            t.signs,
            i,
            where_greater(length, get(t.steps, i), zero - get(t.signs, i), get(t.signs, i)),
        )
    return leaving


@inline_kernel
def exchange(t: Tableau, leaving: Any, vertex: Any, sign: Any) -> None:
    """Pivot `vertex` into row `leaving`, in the lanes where that is not -1."""
    order, zero, one = len(t.x), splat(sign, 0), splat(sign, 1)
    index, pivot = zero, zero
    for i in range(order):
        apart = abs(index - leaving)
        put(t.steps, i, where_greater(apart, zero, zero, one))  # Picks out the leaving row.
        pivot = where_greater(apart, zero, pivot, get(t.u, i))
        put(t.u, i, get(t.u, i) - get(t.steps, i))
        put(t.basis, i, where_greater(apart, zero, get(t.basis, i), vertex))
        put(t.signs, i, where_greater(apart, zero, get(t.signs, i), sign))
        index = index + one
    reciprocal = where_greater(zero, leaving, zero, one / pivot)
    factor = inner(t.steps, t.x, 0, 1, order) * reciprocal
    for i in range(order):
        put(t.x, i, get(t.x, i) - factor * get(t.u, i))
    for k in range(order):
        factor, dual = inner(t.steps, t.inverse, k * order, 1, order) * reciprocal, zero
        for i in range(order):
            entry = get(t.inverse, k * order + i) - factor * get(t.u, i)
            put(t.inverse, k * order + i, entry)
            dual = dual + entry * get(t.signs, i)
        put(t.w, k, dual)
