"""Best-first branch and bound on a ball tree: the one traversal behind every kind of search.

A search looks for rows that score below a bound. `NEAREST` scores the distance and `FARTHEST` its
negative, and both find the least. `FIRST` scores the distance less the row's reach, and stops at
any. `REMOVE` scores the distance, finds all, and leaves them `GONE`.

In high dimension no bound prunes, and showing that nothing is near costs a distance a row. So a
search gives up after `patience` distances without a find, and says that it is unfinished.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Bools, Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.metric.ball_tree import (
    CENTRE,
    CHILD,
    EDGE,
    GONE,
    HIGH,
    LOW,
    RADIUS,
    REACH,
    TAG,
    Tree,
    summarise,
)
from fastrecover_kernels.metric.distance import distance

NEAREST, FARTHEST, FIRST, REMOVE = range(4)

_ROUND_DOWN = 1 - 1e-11  # Keeps a bound valid despite the rounding of the distances in it.


class Queries(NamedTuple):
    """One entry a query. `scores` holds the bound before a search, and the score found after it.

    `found` is a slot or -1. `REMOVE` leaves both alone, and lists its finds in `removed`.
    """

    X: Floats
    codes: Ints
    scores: Floats
    found: Ints
    unfinished: Bools
    work: Ints  # Distances computed, about
    removed: Ints  # Their number, then a row (query, slot) for each. Threads cannot share it.


@inline_kernel
def _wanted(tag: int, code: int) -> bool:
    return (tag != GONE) & (tag != code)


@inline_kernel
def _bound(mode: int, sizes: Floats, node: int, own: float, sibling: float) -> float:
    """A lower bound on the signed distance to a node's rows, from those to two centres."""
    radius = sizes[node, RADIUS]
    if mode == FARTHEST:
        return -(own + radius / _ROUND_DOWN)
    if radius == 0:  # Exact, so that a crowd of duplicates is passed over as a tie.
        return own
    if own == math.inf:
        return 0.0
    # d(x, own) - d(x, sibling) changes at most twice as fast as x moves.
    return max(
        0.0, own * _ROUND_DOWN - radius, (own * _ROUND_DOWN - sibling - sizes[node, EDGE]) / 2
    )


@inline_kernel
def _push(keys: Floats, nodes: Ints, at: int, key: float, node: int) -> None:
    while at and keys[(at - 1) >> 1] > key:
        keys[at], nodes[at], at = keys[(at - 1) >> 1], nodes[(at - 1) >> 1], (at - 1) >> 1
    keys[at], nodes[at] = key, node


@inline_kernel
def _pop(keys: Floats, nodes: Ints, last: int) -> None:
    """Drop the least entry of a heap that ends at `last`."""
    at, below = 0, 1
    while below < last:
        below += keys[below + 1] < keys[below]
        if keys[below] >= keys[last]:
            break
        keys[at], nodes[at], at, below = keys[below], nodes[below], below, 2 * below + 1
    keys[at], nodes[at] = keys[last], nodes[last]


@inline_kernel
def _open(tree: Tree, mode: int, node: int, key: float, best: float, code: int) -> bool:
    reach = tree.sizes[node, REACH] if mode == FIRST else 0.0
    return (key - reach < best) & _wanted(tree.links[node, TAG], code)


@inline_kernel
def _visit(tree: Tree, mode: int, queries: Queries, i: int, node: int) -> tuple[float, float, bool]:
    """Score a leaf's rows, or the centres of a node's children.

    Returns the last two distances, and whether anything was found.
    """
    links, tags, code = tree.links, tree.tags, queries.codes[i]
    child = links[node, CHILD]
    low, high = (child, child + 2) if child else (links[node, LOW], links[node, HIGH])
    before, length, hit = 0.0, 0.0, False
    for at in range(low, high):
        slot = np.int64(links[at, CENTRE] if child else at)
        counts = _wanted(tags[slot], code)
        if not (child or counts):
            continue
        before, length = length, distance(tree.kind, queries.X, i, tree.X, slot)
        reach = tree.reach[slot] if mode == FIRST else 0.0
        score = -length if mode == FARTHEST else length - reach
        if not (score < queries.scores[i] and counts):
            continue
        if mode != REMOVE:
            queries.found[i], queries.scores[i], hit = slot, score, True
            if mode == FIRST:
                break
        elif not child:
            removed, tags[slot], hit = queries.removed, GONE, True
            removed[0, 0] += 1
            removed[removed[0, 0], 0], removed[removed[0, 0], 1] = i, slot
    return before, length, hit


@ParallelKernel
def search(start: int, stop: int, tree: Tree, mode: int, patience: int, queries: Queries) -> None:
    links, sizes = tree.links, tree.sizes
    keys, nodes = np.empty(len(links) // 2 + 2), np.empty(len(links) // 2 + 2, np.int32)
    for i in range(start, stop):
        code, node, key, waiting, idle = queries.codes[i], 0, -math.inf, 0, 0
        queries.found[i], queries.unfinished[i], queries.work[i] = -1, False, 0
        while True:
            if _open(tree, mode, node, key, queries.scores[i], code):
                first, second, hit = _visit(tree, mode, queries, i, node)
                child = int(links[node, CHILD])
                seen = 2 if child else links[node, HIGH] - links[node, LOW]
                queries.work[i] += seen
                if hit and mode == FIRST:
                    break
                if hit and mode == REMOVE:
                    summarise(tree, node)
                idle = 0 if hit and mode == REMOVE else idle + seen
                if child:  # Go on with the likelier child, and let the other wait.
                    excess = 2 * (first - second) - sizes[child, EDGE] + sizes[child + 1, EDGE]
                    side = 1 if (excess > 0) != (mode == FARTHEST) else 0
                    own, sibling = (second, first) if side else (first, second)
                    node, other = child + side, child + 1 - side
                    later = max(key, _bound(mode, sizes, other, sibling, own))
                    key = max(key, _bound(mode, sizes, node, own, sibling))
                    if _open(tree, mode, other, later, queries.scores[i], code):
                        _push(keys, nodes, waiting, later, other)
                        waiting += 1
                    continue
            if not waiting or (mode != FIRST and keys[0] >= queries.scores[i]):
                break
            if idle > patience:
                queries.unfinished[i] = True
                break
            node, key, waiting = int(nodes[0]), keys[0], waiting - 1
            _pop(keys, nodes, waiting)
