"""A tree of balls over rows, under any distance that obeys the triangle inequality.

Each node is centred on a row, and its two children share its rows by which centre is nearer. So a
query that follows the nearer centre ends among its neighbours even where no bound can prune, as in
high dimension, and every distance computed on the way is one to a real row.

Rows carry tags. A query with a code passes over the rows of that code, and every query over `GONE`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrecover_kernels.distance import distance
from fastrecover_kernels.jit import Floats, Ints, OverPoints, kernel, leaf
from fastrecover_kernels.rows import mix

ANY, GONE = -1, -2
LOW, HIGH, CHILD, CENTRE, PARENT, TAG = range(6)
RADIUS, EDGE, BONUS = range(3)
NEAREST, FIRST, FARTHEST = range(3)

_LEAF = 16
_SAMPLE = 12
_DEPTH = 512  # A child has at most 15/16 of its parent's rows, and there are fewer than 2**31.
_SHRINK = 1 - 1e-11  # Keeps a bound valid despite the rounding of the distances in it.


class Tree(NamedTuple):
    """Rows are addressed by slot: a node holds the slots from `LOW` to `HIGH`.

    `links` and `sizes` have a row for each node. The children are `CHILD` and the next; a leaf has
    0. `TAG` is the tag that all its rows not `GONE` share, or else `ANY`. `EDGE` is the most by
    which one of its rows is farther from its centre than from its sibling's. `BONUS` is the largest
    `bonus` of its rows.
    """

    kind: int
    X: Floats
    links: Ints
    sizes: Floats
    tags: Ints
    bonus: Floats
    leaves: Ints


@leaf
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


@leaf
def _threshold(among: Floats, count: int, a: int, b: int) -> float:
    """The cut in d(x, a) - d(x, b) nearest to 0 that has two of the sample on either side."""
    low = lower = math.inf
    high = higher = -math.inf
    for other in range(count):
        lean = among[a, other] - among[b, other]
        low, lower = min(low, max(lower, lean)), min(lower, lean)
        high, higher = max(high, min(higher, lean)), max(higher, lean)
    return min(max(0.0, low), high) if count > 6 else 0.0


@leaf
def _divide(
    order: Ints, spare: Ints, to: Floats, low: int, high: int, cut: float, sizes: Floats, child: int
) -> int:
    """Move the first child's rows to the front, size both children, and return the boundary."""
    firsts = 0
    for at in range(low, high):
        lean = to[at, 0] - to[at, 1]
        firsts += (lean < cut) | ((lean == cut) & (at & 1 == 0))
    lopsided = 16 * min(firsts, high - low - firsts) < high - low
    front, back = low, 0
    radius0 = radius1 = 0.0
    edge0 = edge1 = -math.inf
    for at in range(low, high):
        lean = to[at, 0] - to[at, 1]
        first = at & 1 == 0 if lopsided else (lean < cut) | ((lean == cut) & (at & 1 == 0))
        order[front] = spare[back] = order[at]
        front, back = front + first, back + 1 - first
        radius0 = max(radius0, to[at, 0] if first else 0.0)
        radius1 = max(radius1, 0.0 if first else to[at, 1])
        edge0 = max(edge0, lean if first else -math.inf)
        edge1 = max(edge1, -math.inf if first else -lean)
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
        links[node, CHILD], links[node, TAG], sizes[node, BONUS] = 0, ANY, 0.0
        if high - low <= _LEAF:
            for at in range(low, high):
                leaves[at] = node
        else:
            count = min(_SAMPLE, int(math.sqrt(high - low)))
            stride = (high - low) // count
            for at in range(count):
                lot = np.int64(mix(np.uint64(node * _SAMPLE + at)) >> np.uint64(33))
                spare[at] = order[low + at * stride + lot % stride]
            a, b = _medoids(kind, X, spare, among, count)
            links[nodes, CENTRE], links[nodes + 1, CENTRE] = spare[a], spare[b]
            for side in range(2):
                centre = np.int64(links[nodes + side, CENTRE])
                for at in range(low, high):
                    to[at, side] = distance(kind, X, np.int64(order[at]), X, centre)
            cut = _threshold(among, count, a, b)
            middle = _divide(order, spare, to, low, high, cut, sizes, nodes)
            links[nodes, LOW], links[nodes, HIGH], links[nodes, PARENT] = low, middle, node
            links[nodes + 1, LOW], links[nodes + 1, HIGH] = middle, high
            links[nodes + 1, PARENT], links[node, CHILD] = node, nodes
            nodes += 2
        node += 1
    return nodes


@leaf
def _shared(a: int, b: int) -> int:
    return max(a, b) if a == b or min(a, b) == GONE else ANY


@leaf
def _summarise(tree: Tree, node: int) -> None:
    """Renew a leaf's `TAG` and `BONUS`, and those above it for as long as they change."""
    links, sizes = tree.links, tree.sizes
    tag, bonus = GONE, 0.0
    for slot in range(links[node, LOW], links[node, HIGH]):
        tag, bonus = _shared(tag, tree.tags[slot]), max(bonus, tree.bonus[slot])
    while tag != links[node, TAG] or bonus != sizes[node, BONUS]:
        links[node, TAG], sizes[node, BONUS] = tag, bonus
        node = links[node, PARENT]
        if node < 0:
            break
        child = links[node, CHILD]
        tag = _shared(links[child, TAG], links[child + 1, TAG])
        bonus = max(sizes[child, BONUS], sizes[child + 1, BONUS])


@kernel
def refresh(tree: Tree, slots: Ints) -> None:
    """Bring the nodes up to date after the tags or bonuses of these slots were written."""
    last = -1
    for slot in slots:
        if tree.leaves[slot] != last:
            last = tree.leaves[slot]
            _summarise(tree, last)


@leaf
def _wanted(tag: int, code: int) -> bool:
    return (tag != GONE) & (tag != code)


@leaf
def _least(sizes: Floats, node: int, own: float, sibling: float) -> float:
    """A lower bound on distances to a node's rows, from those to its and its sibling's centre."""
    radius = sizes[node, RADIUS]
    if radius == 0:  # Exact, so that a crowd of duplicates is passed over as a tie.
        return own
    if own == math.inf:
        return 0.0
    # d(x, own) - d(x, sibling) changes at most twice as fast as x moves.
    return max(0.0, own * _SHRINK - radius, (own * _SHRINK - sibling - sizes[node, EDGE]) / 2)


@leaf
def _promise(mode: int, sizes: Floats, node: int, own: float, sibling: float) -> float:
    """A lower bound on the scores of a node's rows."""
    if mode == FARTHEST:
        return -(own + sizes[node, RADIUS] / _SHRINK)
    return _least(sizes, node, own, sibling) - (sizes[node, BONUS] if mode == FIRST else 0.0)


@leaf
def _score(mode: int, tree: Tree, slot: int, length: float) -> float:
    return -length if mode == FARTHEST else length - (tree.bonus[slot] if mode == FIRST else 0.0)


@leaf
def _search(
    tree: Tree, mode: int, Q: Floats, i: int, code: int, best: float, stack: Ints, bounds: Floats
) -> tuple[int, float, int]:
    kind, X, links, sizes, tags = tree.kind, tree.X, tree.links, tree.sizes, tree.tags
    found, work, top = -1, 0, 1
    stack[0], bounds[0] = 0, -math.inf
    while top:
        top -= 1
        node = stack[top]
        if bounds[top] >= best or not _wanted(links[node, TAG], code):
            continue
        child = links[node, CHILD]
        low, high = (child, child + 2) if child else (links[node, LOW], links[node, HIGH])
        before = length = 0.0
        work += high - low
        for at in range(low, high):
            slot = links[at, CENTRE] if child else at
            before, length = length, distance(kind, Q, i, X, slot)
            score = _score(mode, tree, slot, length)
            if score < best and _wanted(tags[slot], code):
                found, best = slot, score
                if mode == FIRST:
                    return found, best, work
        if child:
            lean = 2 * (before - length) - sizes[child, EDGE] + sizes[child + 1, EDGE]
            swap = np.int64((lean <= 0) != (mode == FARTHEST))  # The likelier child goes on top.
            stack[top + swap], stack[top + 1 - swap] = child, child + 1
            bounds[top + swap] = _promise(mode, sizes, child, before, length)
            bounds[top + 1 - swap] = _promise(mode, sizes, child + 1, length, before)
            top += 2
    return found, best, work


@OverPoints
def search(
    start: int,
    stop: int,
    tree: Tree,
    mode: int,
    Q: Floats,
    codes: Ints,
    scores: Floats,
    found: Ints,
    work: Ints,
) -> None:
    """For each query, find a slot that scores below `scores`, and write its score there.

    The score is the distance for `NEAREST` and its negative for `FARTHEST`, and the least is found.
    For `FIRST` it is the distance less the row's bonus, and any will do. `found` is -1 where there
    is none, and `work` counts the distances computed.
    """
    stack, bounds = np.empty(_DEPTH, np.int32), np.empty(_DEPTH)
    for i in range(start, stop):
        found[i], scores[i], work[i] = _search(tree, mode, Q, i, codes[i], scores[i], stack, bounds)


@kernel
def gather(
    tree: Tree, Q: Floats, code: int, radius: float, take: bool, pairs: Ints, lengths: Floats
) -> int:
    """List (query, slot) `pairs` within `radius`, with their `lengths`, and return how many.

    With `take`, a row is `GONE` once found. Without it there must be one query only.
    """
    kind, X, links, sizes, tags = tree.kind, tree.X, tree.links, tree.sizes, tree.tags
    stack, count = np.empty(_DEPTH, np.int32), 0
    for i in range(len(Q)):
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            if not _wanted(links[node, TAG], code):
                continue
            child, had = links[node, CHILD], count
            low, high = (child, child + 2) if child else (links[node, LOW], links[node, HIGH])
            before = length = 0.0
            for at in range(low, high):
                if child or _wanted(tags[at], code):
                    slot = links[at, CENTRE] if child else at
                    before, length = length, distance(kind, Q, i, X, slot)
                    if not child and length <= radius:
                        pairs[count, 0], pairs[count, 1], lengths[count] = i, at, length
                        tags[at] = GONE if take else tags[at]
                        count += 1
            if child:
                stack[top] = child
                top += _least(sizes, child, before, length) <= radius
                stack[top] = child + 1
                top += _least(sizes, child + 1, length, before) <= radius
            elif take and count > had:
                _summarise(tree, node)
    return count
