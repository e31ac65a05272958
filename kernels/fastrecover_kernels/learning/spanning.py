"""A minimum spanning forest from a matrix of distances, by Prim's method."""

import numpy as np

from fastrecover_kernels.jit import Bools, Floats, Ints, kernel


@kernel
def join_order(distances: Floats, roots: Bools) -> tuple[Ints, Floats]:
    """The points in the order in which they join the trees grown from `roots`, and their steps."""
    n = len(roots)
    order, steps, gaps, joined = np.empty(n, np.int64), np.empty(n), np.empty(n), np.zeros(n)
    for i in range(n):
        gaps[i] = 0.0 if roots[i] else np.inf
    bits = gaps.view(np.int64)  # These order as the floats do, and their minimum vectorises.
    for turn in range(n):
        least = bits[0]
        for i in range(n):
            least = min(least, bits[i])
        nearest = 0
        while bits[nearest] != least:
            nearest += 1
        order[turn], steps[turn], joined[nearest] = nearest, gaps[nearest], np.inf
        row = distances[nearest]
        for i in range(n):
            gaps[i] = max(min(gaps[i], row[i]), joined[i])
    return order, steps
