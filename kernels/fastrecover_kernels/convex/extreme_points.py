"""How far points reach along given directions, which chooses what to test and against what.

`extreme_points` is a greedy coreset for a convex hull: a few points whose hull comes close to that
of them all. Any choice is safe, as the hull of a subset lies inside the whole one.
"""

import numpy as np

from fastrecover_kernels.convex.simplex import get, lane_buffer, price, put
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, kernel
from fastrecover_kernels.simd import (
    iota,
    lanes,
    larger,
    largest,
    load_scalar,
    splat,
    store_scalar,
    where_greater,
)

_ROUNDING = 1e-5  # What float32 leaves of a point that is already taken, in whitened units.


@kernel
def extreme_points(table: Floats, least: int, count: int, enough: float) -> Ints:
    """Take, up to `count` times, the point that sticks out furthest past those already taken.

    Each is measured along its own direction from the origin. After `least` of them, it stops once
    none sticks out by `enough`. `table` is (groups, rank, lanes).
    """
    groups, rank, width = table.shape
    norms, excess = lane_buffer(table, groups), lane_buffer(table, groups)
    for g in range(groups):
        for lane in range(width):
            for i in range(rank):
                norms[g, lane] += table[g, i, lane] ** 2
            norms[g, lane] = excess[g, lane] = np.sqrt(norms[g, lane])
    taken, last, zero = np.empty(count, np.int64), np.zeros(rank, table.dtype), splat(table, 0)
    for turn in range(count):
        most, where, index = zero, zero, iota(table)
        for g in range(groups):
            height = zero
            for i in range(rank):
                height = height + get(table, g * rank + i) * splat(table, last[i])
            past = get(norms, g) - height / get(norms, g)
            past = where_greater(get(excess, g), past, past, get(excess, g))
            put(excess, g, past)
            where, most = where_greater(past, most, index, where), larger(past, most)
            index = index + splat(table, lanes(table))
        best = largest(most)
        if not best > (_ROUNDING if turn < least else enough):
            return taken[:turn]
        taken[turn] = int(largest(where_greater(splat(table, best), most, zero, where)))
        for i in range(rank):
            last[i] = table[taken[turn] // width, i, taken[turn] % width]
    return taken


@ParallelKernel
def widen_slabs(start: int, stop: int, table: Floats, normals: Floats, slabs: Floats) -> None:
    """Widen the slabs to hold the vertices in `table`. An item is a vector of them.

    Along its normal, a slab's column has its low side, its high side, the height of its point,
    and by how many widths that point is beyond it.
    """
    rank, width = table.shape[1], lanes(table)
    w, sides = lane_buffer(table, rank + 1), lane_buffer(table, 2)
    for first in range(start * width, stop * width, width):
        count = min(width, len(normals) - first)
        for lane in range(count):
            for k in range(rank):
                store_scalar(w, k * width + lane, load_scalar(normals, (first + lane) * rank + k))
        least, most, _, _ = price(table, w, 0, 1)
        put(sides, 0, least)
        put(sides, 1, most)
        for lane in range(count):
            i = np.uint64(first + lane)
            low, high = min(slabs[0, i], sides[0, lane]), max(slabs[1, i], sides[1, lane])
            slabs[0, i], slabs[1, i] = low, high
            slabs[3, i] = (slabs[2, i] - high) / (high - low) if high > low else 0.0
