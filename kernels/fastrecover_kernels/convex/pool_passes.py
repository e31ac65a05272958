"""Linear scans that help to choose questions: nearest centre, box filter, pivoted Gram-Schmidt.

The points are stored by columns, as (m, n), so that each loop vectorises across points.
"""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, kernel

_TILE = 512  # Points whose running sums stay in the first-level cache.
_SCANNED = 3  # Columns that a box test reads whole. The rest are read for the survivors.


@ParallelKernel
def update_nearest(
    start: int, stop: int, columns: Floats, centres: Floats, codes: Ints, near: Floats, owner: Ints
) -> None:
    """Where a centre is nearer than `near` says, write its squared distance and its code."""
    squares = np.empty(_TILE)
    for low in range(start, stop, _TILE):
        high = min(low + _TILE, stop)
        best, owners = near[low:high], owner[low:high]
        for c in range(len(centres)):
            squares.fill(0)
            for j in range(len(columns)):
                column, centre = columns[j, low:high], centres[c, j]
                for i in range(column.size):
                    squares[i] += (column[i] - centre) ** 2
            code = codes[c]
            for i in range(best.size):
                owners[i] = code if squares[i] < best[i] else owners[i]
                best[i] = min(best[i], squares[i])


@kernel
def in_box(columns: Floats, low: Floats, high: Floats) -> Ints:
    """The points from `low` to `high` in every column."""
    inside = np.ones(columns.shape[1], np.bool_)
    for j in range(min(len(columns), _SCANNED)):
        column, least, most = columns[j], low[j], high[j]
        for i in range(inside.size):
            inside[i] &= (least <= column[i]) & (column[i] <= most)
    kept = np.flatnonzero(inside)
    for j in range(_SCANNED, len(columns)):
        count = 0
        for point in kept:
            kept[count] = point
            count += (low[j] <= columns[j, point]) & (columns[j, point] <= high[j])
        kept = kept[:count]
    return kept


@kernel
def off_plane(columns: Floats, points: Ints, corners: int, count: int, flat: float) -> Ints:
    """Up to `count` of the points, each the furthest from the span of those before it.

    The first `corners` of them start that span. A squared distance from it below `flat` times that
    from the first corner does not count.
    """
    m, size = len(columns), len(points)
    offsets, axis, along = np.empty((m, size)), np.empty(m), np.empty(size)
    least, heights, found = np.zeros(size), np.zeros(size), np.empty(count, np.int64)
    for j in range(m):
        for i in range(size):
            offsets[j, i] = columns[j, points[i]] - columns[j, points[0]]
            heights[i] += offsets[j, i] ** 2
    for i in range(size):
        least[i] = flat * heights[i]
    for turn in range(1, corners + count):
        best = turn
        if turn >= corners:
            best = 0
            for i in range(corners, size):
                best = i if heights[i] - least[i] > heights[best] - least[best] else best
            if not best:
                return found[: turn - corners]
            found[turn - corners] = points[best]
        if heights[best] > least[best] and turn < corners + count - 1:
            along.fill(0)
            for j in range(m):
                row, axis[j] = offsets[j], offsets[j, best] / np.sqrt(heights[best])
                for i in range(size):
                    along[i] += axis[j] * row[i]
            heights.fill(0)
            for j in range(m):
                row, part = offsets[j], axis[j]
                for i in range(size):
                    row[i] -= part * along[i]
                    heights[i] += row[i] ** 2
    return found
