"""Exhaustive Euclidean search at the speed of a float32 matrix product, with exact results.

For centred rows, |q - x|^2 / 2 = |q|^2 / 2 + |x|^2 / 2 - q.x. The product, with an allowance for
its rounding, rules out nearly every pair. The rest get their real distance.
"""

import numpy as np

from fastrecover.metrics.neighbours import Distances, chunks
from fastrecover.parallel import slices
from fastrecover.threads import map_on_threads
from fastrecover.tolerances import SINGLE_EPSILON, SINGLE_UNDERFLOW
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import GONE, Tree
from fastrecover_kernels.metric.tree_search import Queries

RANGE = 1e300  # Lengths from its inverse up to it can be inverted and scaled by.
_CENTRE_ROWS = 64  # Their mean is near enough to the middle to centre float32 products.
_QUERIES, _ROWS = 256, 1024  # The sides of a tile of products, which stays in the cache.


def finish_search(euclidean: Distances, tree: Tree, queries: Queries, sign: int) -> bool:
    """Finish the search for the nearest rows, or with `sign` -1 for the farthest.

    Returns False, and does nothing, if the rows are too far apart to be scaled.
    """
    todo, slots = np.flatnonzero(queries.unfinished), np.flatnonzero(tree.tags != GONE)
    some = tree.X[slots[:: 1 + len(slots) // _CENTRE_ROWS]]
    centre = np.sum(some / len(some), axis=0, keepdims=True)
    extent = max(euclidean.between(X, centre).max() for X in (tree.X, queries.X))
    if not 1 / RANGE < extent < RANGE:
        return False
    m, tags = centre.size, tree.tags[slots]

    def lifted(X: Floats, factor: int) -> Floats:
        """`factor` times each centred row, and then its term in the signed sum, rounded down."""
        Y = np.subtract(X, centre, dtype=np.float64) * (factor / extent)
        # Rounding to float32 and summing err by less than (m + 4) epsilon (|q|^2 + |x|^2) / 2.
        terms = (sign / 2 - (m + 8) * SINGLE_EPSILON) * np.vecdot(Y, Y) - SINGLE_UNDERFLOW
        return np.column_stack([Y, terms])

    rows = np.empty((len(slots), m + 1), np.float32)
    for part in chunks(len(slots), m):
        rows[part] = lifted(tree.X[slots[part]], -sign)

    def measure(asking: Ints, tried: Ints) -> None:
        scores = sign * euclidean.between(queries.X[asking], tree.X[tried])
        scores[queries.codes[asking, None] == tree.tags[tried]] = np.inf
        better = scores.min(axis=1) < queries.scores[asking]
        queries.scores[asking[better]] = scores[better].min(axis=1)
        queries.found[asking[better]] = tried[scores[better].argmin(axis=1)]

    @np.errstate(over="ignore")  # A bound too large to square rules nothing out.
    def search(asking: Ints) -> None:
        Q = lifted(queries.X[asking], 1)
        terms, Q = Q[:, m], np.insert(Q[:, :m], m, 1, axis=1).astype(np.float32)
        codes = queries.codes[asking]
        # Queries that share a code need not meet its rows at all.
        live = np.flatnonzero((tags != codes[0]) | (codes[-1] != codes[0]))
        for tile in (live[part] for part in slices(len(live), _ROWS)):
            products, scaled = rows.take(tile, axis=0) @ Q.T, queries.scores[asking] / extent
            limits = scaled * np.abs(scaled) / 2 - terms
            if len(hopeful := np.flatnonzero(products.min(axis=0, initial=np.inf) < limits)):
                close = products.take(hopeful, axis=1) < limits[hopeful]
                close &= tags[tile, None] != codes[hopeful]
                if close.any():
                    measure(asking[hopeful[close.any(axis=0)]], slots[tile][close.any(axis=1)])

    todo = todo[queries.codes[todo].argsort(kind="stable")]
    map_on_threads(search, [todo[part] for part in slices(len(todo), _QUERIES)])
    return True
