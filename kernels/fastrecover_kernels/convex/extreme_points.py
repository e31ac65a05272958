"""A greedy coreset for a convex hull: a few points whose hull comes close to that of them all.

Any choice is safe, as the hull of a subset lies inside the whole one.
"""

import numpy as np

from fastrecover_kernels.convex.simplex import get, lane_buffer, put
from fastrecover_kernels.jit import Floats, Ints, kernel
from fastrecover_kernels.simd import iota, lanes, larger, largest, splat, where_greater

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
