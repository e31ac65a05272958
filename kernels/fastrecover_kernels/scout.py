"""Distances from a few points to all, with the points stored by columns."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, OverPoints

_TILE = 512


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
