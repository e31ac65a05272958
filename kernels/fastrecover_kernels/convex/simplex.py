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
    bits_greater,
    lanes,
    larger,
    load,
    load_scalar,
    smaller,
    splat,
    store,
    where_greater,
)

UNROLL = 6  # Vertices priced at once: their sums fill AVX2's registers. A table is padded to it.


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
def lane_buffer(like: Floats, rows: int) -> Floats:
    """Rows of zeros, each a vector in the precision of `like` that starts on a cache line."""
    raw = np.zeros((rows + 1) * lanes(like), like.dtype)
    skip = (BYTES - np.int64(raw.ctypes.data) % BYTES) % BYTES // raw.itemsize
    return raw[skip : skip + rows * lanes(like)].reshape(rows, lanes(like))


@inline_kernel
def get(rows: Floats, i: int) -> Any:
    return load(rows, i * lanes(rows))


@inline_kernel
def put(rows: Floats, i: int, value: Any) -> None:
    store(rows, i * lanes(rows), value)


@inline_kernel
def compare(price: Any, j: Any, best: Any) -> Any:
    """`best` is the least price, the greatest, and the vertices that have them. Add vertex j."""
    low, high, lowest, highest = best
    return (
        smaller(price, low),
        larger(price, high),
        where_greater(low, price, j, lowest),
        where_greater(price, high, j, highest),
    )


@inline_kernel
def no_price(w: Floats) -> Any:
    return splat(w, np.inf), splat(w, -np.inf), splat(w, 0), splat(w, 0)


@inline_kernel
def _heights(table: Floats, g: int, w: Floats) -> Any:
    """w.v for each vertex of group g. `table` is (groups, rank, UNROLL)."""
    p0 = p1 = p2 = p3 = p4 = p5 = splat(w, 0)
    for i in range(table.shape[1]):
        factor, at = get(w, i), (g * table.shape[1] + i) * UNROLL
        p0 = p0 + factor * splat(w, load_scalar(table, at))
        p1 = p1 + factor * splat(w, load_scalar(table, at + 1))
        p2 = p2 + factor * splat(w, load_scalar(table, at + 2))
        p3 = p3 + factor * splat(w, load_scalar(table, at + 3))
        p4 = p4 + factor * splat(w, load_scalar(table, at + 4))
        p5 = p5 + factor * splat(w, load_scalar(table, at + 5))
    return p0, p1, p2, p3, p4, p5


@inline_kernel
def price(table: Floats, w: Floats, first: int, step: int) -> Any:
    """The extremes of w.v, as `compare` has them, over every `step`-th group from `first`."""
    best, one = no_price(w), splat(w, 1)
    for g in range(first, len(table), step):
        j = splat(w, g * UNROLL)
        for p in _heights(table, g, w):
            best, j = compare(p, j, best), j + one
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
    leaving, passed = zero - one, zero - one
    while bits_greater(zero, slope):
        length, nearest, size, index = never, zero - one, zero, zero
        for i in range(len(t.x)):
            apart, side = abs(index - passed), get(t.signs, i)
            step = where_greater(apart, zero, get(t.steps, i), never)
            put(t.steps, i, step)
            put(t.signs, i, where_greater(apart, zero, side, zero - side))
            nearest = where_greater(length, step, index, nearest)
            size = where_greater(length, step, abs(get(t.u, i)), size)
            length, index = smaller(step, length), index + one
        leaving = where_greater(zero, slope, nearest, leaving)
        slope = where_greater(never, length, slope + size + size, zero)
        passed = where_greater(zero, slope, nearest, zero - one)
    return leaving


@inline_kernel
def put_where_greater(a: Any, b: Any, rows: Floats, i: int, value: Any) -> None:
    """Write `value` to row i in the lanes where a > b."""
    put(rows, i, where_greater(a, b, value, get(rows, i)))


@inline_kernel
def exchange(t: Tableau, leaving: Any, vertex: Any, sign: Any) -> None:
    """Pivot `vertex` into row `leaving`, in the lanes where that is not -1."""
    order, zero, one = len(t.x), splat(sign, 0), splat(sign, 1)
    index, pivot = zero, zero
    for i in range(order):
        apart = abs(index - leaving)
        leaves = where_greater(apart, zero, zero, one)
        put(t.steps, i, leaves)
        pivot = where_greater(apart, zero, pivot, get(t.u, i))
        put(t.u, i, get(t.u, i) - leaves)
        put_where_greater(leaves, zero, t.basis, i, vertex)
        put_where_greater(leaves, zero, t.signs, i, sign)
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
