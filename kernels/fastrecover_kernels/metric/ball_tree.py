"""A ball tree (a generalised-hyperplane tree), under any distance with the triangle inequality.

Each node is centred on a row, and its two children share its rows by which centre is nearer. So a
query that follows the nearer centre ends among its neighbours even where no bound can prune, as in
high dimension, and every distance computed on the way is one to a real row.

Rows carry tags. A query with a code passes over the rows of that code. Every query passes over the
rows that are `GONE` (deleted), and none over those tagged `ANY`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, inline_kernel, kernel
from fastrecover_kernels.metric.distance import distance
from fastrecover_kernels.rows import mix

ANY, GONE = -1, -2
LOW, HIGH, CHILD, CENTRE, PARENT, TAG = range(6)
RADIUS, EDGE, REACH = range(3)

_LEAF = 16  # The most rows in a leaf: scanning so few costs no more than descending further.
_SAMPLE = 12  # Rows from which a node's two centres are chosen, at a cost cubic in this.
_LOPSIDED = 16  # A split that leaves one side under 1 / this is made even, to bound the depth.


class Tree(NamedTuple):
    """Rows are addressed by slot: a node holds the slots from `LOW` to `HIGH`.

    `links` and `sizes` have a row for each node. The children are `CHILD` and the next; a leaf has
    0. `TAG` is the tag that all its rows not `GONE` share, or else `ANY`. `EDGE` is the most by
    which one of its rows is farther from its centre than from its sibling's. `REACH` is the largest
    `reach` of its rows, which is the radius of a ball about each.
    """

    kind: int
    X: Floats
    links: Ints
    sizes: Floats
    tags: Ints
    reach: Floats
    leaves: Ints


@inline_kernel
def _medoids(kind: int, X: Floats, rows: Ints, among: Floats, count: int) -> tuple[int, int]:
    """The two of the first `count` rows that leave the rest nearest to one of them."""
    for a in range(count):
        among[a, a] = 0.0
        for b in range(a):
            among[a, b] = among[b, a] = distance(kind, X, np.int64(rows[a]), X, np.int64(rows[b]))
    least, first, second = math.inf, 0, 1
    for a in range(count):
        for b in range(a):
            cost = 0.0
            for other in range(count):
                cost += min(among[a, other], among[b, other])
            if cost < least:
                least, first, second = cost, a, b
    return first, second


@inline_kernel
def _threshold(among: Floats, count: int, a: int, b: int) -> float:
    """The cut in d(x, a) - d(x, b) nearest to 0 that has two of the sample on either side."""
    low = lower = math.inf
    high = higher = -math.inf
    for other in range(count):
        excess = among[a, other] - among[b, other]
        low, lower = min(low, max(lower, excess)), min(lower, excess)
        high, higher = max(high, min(higher, excess)), max(higher, excess)
    return min(max(0.0, low), high) if count > 6 else 0.0


@inline_kernel
def _divide(
    order: Ints, spare: Ints, to: Floats, low: int, high: int, cut: float, sizes: Floats, child: int
) -> int:
    """Move the first child's rows to the front, size both children, and return the boundary."""
    firsts = 0
    for at in range(low, high):
        excess = to[at, 0] - to[at, 1]
        firsts += (excess < cut) | ((excess == cut) & (at & 1 == 0))
    lopsided = _LOPSIDED * min(firsts, high - low - firsts) < high - low
    front, back = low, 0
    radius0 = radius1 = 0.0
    edge0 = edge1 = -math.inf
    for at in range(low, high):
        excess = to[at, 0] - to[at, 1]
        first = at & 1 == 0 if lopsided else (excess < cut) | ((excess == cut) & (at & 1 == 0))
        order[front] = spare[back] = order[at]
        front, back = front + first, back + 1 - first
        radius0 = max(radius0, to[at, 0] if first else 0.0)
        radius1 = max(radius1, 0.0 if first else to[at, 1])
        edge0 = max(edge0, excess if first else -math.inf)
        edge1 = max(edge1, -math.inf if first else -excess)
    for at in range(back):
        order[front + at] = spare[at]
    sizes[child, RADIUS], sizes[child + 1, RADIUS] = radius0, radius1
    sizes[child, EDGE], sizes[child + 1, EDGE] = edge0, edge1
    return front


@kernel
def grow(kind: int, X: Floats, order: Ints, links: Ints, sizes: Floats, leaves: Ints) -> int:
    """Build a tree, with room for 2n nodes, and return their number.

    `order` is permuted to give each slot's row. `CENTRE` is left as a row, not yet a slot.
    """
    n = len(order)
    to, spare = np.empty((n, 2)), np.empty(n + _SAMPLE, np.int32)
    among = np.empty((_SAMPLE, _SAMPLE))
    links[0, LOW], links[0, HIGH], links[0, CENTRE], links[0, PARENT] = 0, n, 0, -1
    sizes[0, RADIUS] = sizes[0, EDGE] = math.inf
    node, nodes = 0, 1
    while node < nodes:
        low, high = np.int64(links[node, LOW]), np.int64(links[node, HIGH])
        links[node, CHILD], links[node, TAG], sizes[node, REACH] = 0, ANY, 0.0
        if high - low <= _LEAF:
            for at in range(low, high):
                leaves[at] = node
        else:
            count = min(_SAMPLE, int(math.sqrt(high - low)))
            stride = (high - low) // count
            for at in range(count):
                draw = np.int64(mix(np.uint64(node * _SAMPLE + at)) >> np.uint64(33))
                spare[at] = order[low + at * stride + draw % stride]
            a, b = _medoids(kind, X, spare, among, count)
            links[nodes, CENTRE], links[nodes + 1, CENTRE] = spare[a], spare[b]
            for at in range(low, high):
                for side in range(2):
                    centre = np.int64(links[nodes + side, CENTRE])
                    to[at, side] = distance(kind, X, np.int64(order[at]), X, centre)
            cut = _threshold(among, count, a, b)
            middle = _divide(order, spare, to, low, high, cut, sizes, nodes)
            links[nodes, LOW], links[nodes, HIGH], links[nodes, PARENT] = low, middle, node
            links[nodes + 1, LOW], links[nodes + 1, HIGH] = middle, high
            links[nodes + 1, PARENT], links[node, CHILD] = node, nodes
            nodes += 2
        node += 1
    return nodes


@inline_kernel
def _shared(a: int, b: int) -> int:
    return max(a, b) if a == b or min(a, b) == GONE else ANY


@inline_kernel
def summarise(tree: Tree, node: int) -> None:
    """Renew a leaf's `TAG` and `REACH`, and those above it for as long as they change."""
    links, sizes = tree.links, tree.sizes
    tag, reach = GONE, 0.0
    for slot in range(links[node, LOW], links[node, HIGH]):
        tag, reach = _shared(tag, tree.tags[slot]), max(reach, tree.reach[slot])
    while tag != links[node, TAG] or reach != sizes[node, REACH]:
        links[node, TAG], sizes[node, REACH] = tag, reach
        node = links[node, PARENT]
        if node < 0:
            break
        child = links[node, CHILD]
        tag = _shared(links[child, TAG], links[child + 1, TAG])
        reach = max(sizes[child, REACH], sizes[child + 1, REACH])


@kernel
def refresh(tree: Tree, slots: Ints) -> None:
    """Bring the nodes up to date after the tags or reaches of these slots were written."""
    last = -1
    for slot in slots:
        if tree.leaves[slot] != last:
            last = tree.leaves[slot]
            summarise(tree, last)
