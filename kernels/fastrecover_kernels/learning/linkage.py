"""Single linkage as a line: in Prim's order, the widest step that any path between two rows must
take is the largest gap between their places."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, kernel


@kernel
def squares_from(columns: Floats, count: int, point: Floats, out: Floats) -> None:
    """Squared distances from `point` to the first `count` of the points in `columns` (m x n)."""
    for i in range(count):
        out[i] = 0
    for j in range(len(columns)):
        values, centre = columns[j], point[j]
        for i in range(count):
            out[i] += (values[i] - centre) * (values[i] - centre)


@kernel
def prim(columns: Floats, order: Ints, gaps: Floats) -> None:
    """Fill in the order in which points join a minimum spanning tree, and the squared lengths of
    their edges. `columns` (m x n, float32) is shuffled. Both outputs run from last to first."""
    m, n = columns.shape
    point, squares = np.empty(m, np.float32), np.empty(n, np.float32)
    bits = gaps.view(np.int32)  # These order as the floats do, and their minimum vectorises.
    for i in range(n):
        order[i], gaps[i] = i, np.inf
    nearest = 0
    for last in range(n - 1, -1, -1):
        for j in range(m):
            point[j] = columns[j, nearest]
            columns[j, nearest] = columns[j, last]
        order[nearest], order[last] = order[last], order[nearest]
        gaps[nearest], gaps[last] = gaps[last], gaps[nearest]
        squares_from(columns, last, point, squares)
        for i in range(last):
            gaps[i] = squares[i] if squares[i] < gaps[i] else gaps[i]
        least = np.int64(2**63 - 1)
        for i in range(last):
            least = min(least, (np.int64(bits[i]) << 32) + i)
        nearest = int(least & 0xFFFFFFFF)


@kernel
def link(order: Ints, gaps: Floats, answers: Ints, codes: Ints, near: Floats, far: Floats) -> None:
    """For each point, the code of the answer that it reaches by the smallest steps, the widest of
    those steps (`near`), and the same for the next best code (`far`). Unanswered is negative."""
    n = len(order)
    for i in range(n):
        codes[i], near[i], far[i] = -1, np.inf, np.inf
    for back in range(2):
        code, best, second = -1, np.inf, np.inf
        for step in range(n):
            place = n - 1 - step if back else step
            i = order[place]
            if answers[i] >= 0:
                code, best, second = answers[i], 0.0, second if answers[i] == code else best
            far[i] = min(far[i], second, np.inf if code == codes[i] else max(best, near[i]))
            if best < near[i]:
                codes[i], near[i] = code, best
            gap = gaps[place - back]
            best, second = max(best, gap), max(second, gap)
