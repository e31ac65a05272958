"""The best few entries in each row of a table, which NumPy is slow to find in short rows."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, kernel


@kernel
def top_two(scores: Floats, best: Ints, margins: Floats) -> None:
    """Each row's highest column, and its lead over the next. There are at least two columns."""
    for i in range(len(scores)):
        first, second, at = -np.inf, -np.inf, 0
        for column in range(scores.shape[1]):
            score = scores[i, column]
            second = max(second, min(first, score))
            at = column if score > first else at
            first = max(first, score)
        best[i], margins[i] = at, first - second


@kernel
def keep_nearest(squares: Floats, rows: Ints, columns: Ints, nearest: Ints, best: Floats) -> None:
    """Merge squares[i, j], from rows[i] to columns[j], into each row's list of neighbours.

    `nearest` and `best` hold each list and its squared distances, ascending and with no repeat.
    """
    last = best.shape[1] - 1
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            square = squares[i, j]
            if square < best[row, last]:
                listed = False
                for at in range(last + 1):
                    listed |= nearest[row, at] == column
                if not listed:
                    at = last
                    while at and best[row, at - 1] > square:
                        nearest[row, at], best[row, at] = nearest[row, at - 1], best[row, at - 1]
                        at -= 1
                    nearest[row, at], best[row, at] = column, square
