"""A Euclidean minimum spanning forest by Prim's method, with no matrix of distances."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, kernel
from fastrecover_kernels.simd import (
    iota,
    lanes,
    load,
    smaller,
    smallest,
    splat,
    store,
    where_greater,
)


@kernel
def prim(columns: Floats, squares: Floats, order: Ints) -> None:
    """Sort points by when they join the forest, from the last to the first, in place.

    `columns` holds the float32 points, one a column, and `order` their names. `squares` starts at 0
    for a root and at infinity for the rest, and ends as each joining edge's squared length. Both
    float arrays are padded with infinity to whole vectors. `columns` is used up.
    """
    m, stride = columns.shape
    point, joined = np.empty(m, np.float32), np.empty(len(order), np.float32)
    nearest = int(np.argmin(squares))
    for last in range(len(order) - 1, -1, -1):
        # The points still outside stay at the front: the last one takes the place of the nearest.
        for j in range(m):
            point[j] = columns[j, nearest]
            columns[j, nearest] = columns[j, last]
        order[nearest], order[last] = order[last], order[nearest]
        joined[last] = squares[nearest]
        squares[nearest] = squares[last]
        columns[0, last] = squares[last] = np.inf
        least, place = splat(squares, np.inf), splat(squares, 0)
        for at in range(0, last, lanes(squares)):
            square = splat(squares, 0)
            for j in range(m):
                offset = load(columns, j * stride + at) - splat(squares, point[j])
                square = square + offset * offset
            square = smaller(square, load(squares, at))
            store(squares, at, square)
            place = where_greater(least, square, splat(squares, at), place)
            least = smaller(square, least)
        best, never = splat(squares, smallest(least)), splat(squares, np.inf)
        nearest = int(smallest(where_greater(least, best, never, place + iota(squares))))
    for i in range(len(order)):
        squares[i] = joined[i]
