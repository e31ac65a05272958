"""Passes over a pool, with the points stored by columns."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, OverPoints, kernel

_TILE = 512
_SCANNED = 3  # Columns that a box test reads whole. The rest are read for the survivors.


@OverPoints
def lower_nearest(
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
