"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for any number of classes."""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, inline_kernel, kernel
from fastrecover_kernels.rows import mix, uniform

_ABREAST = 16  # Rows that walk down a tree together, so that their loads overlap.


class Trees(NamedTuple):
    """One row a tree, one column a node. A leaf has an infinite cut and is its own left child."""

    column: Ints
    cut: Floats
    left: Ints  # The right child comes next.
    code: Ints


@inline_kernel
def _purity(values: Floats, cut: float, codes: Ints, rows: Ints, counts: Ints) -> float:
    """The sum over both sides of Σ count² / size, which is largest at the best Gini split."""
    for row in rows:
        counts[2 * codes[row] + (values[row] > cut)] += 1
    above, squares_above, squares = 0, 0, 0
    for row in rows:
        side = values[row] > cut
        count = counts[2 * codes[row] + side]
        above += side
        squares_above += side * count
        squares += count
    for row in rows:
        counts[2 * codes[row]] = counts[2 * codes[row] + 1] = 0
    return squares_above / above + (squares - squares_above) / (rows.size - above)


@inline_kernel
def _choose_cut(
    columns: Floats, codes: Ints, rows: Ints, tries: int, deck: Ints, counts: Ints, state: Ints
) -> tuple[int, float]:
    """The best of `tries` random cuts, each in another column; column -1 if the rows coincide."""
    best, best_column, best_cut = 0.0, -1, 0.0
    for dealt in range(deck.size):
        pick = dealt + int(uniform(state, 0) * (deck.size - dealt))
        deck[dealt], deck[pick] = deck[pick], deck[dealt]
        values = columns[deck[dealt]]
        low = high = values[rows[0]]
        for row in rows:
            low, high = min(low, values[row]), max(high, values[row])
        if low == high:
            continue
        share = uniform(state, 0)
        cut = float(np.float32((1 - share) * low + share * high))
        cut = cut if low <= cut < high else low
        purity = _purity(values, cut, codes, rows, counts)
        if purity > best:
            best, best_column, best_cut = purity, deck[dealt], cut
        tries -= 1
        if not tries:
            break
    return best_column, best_cut


@kernel
def grow(columns: Floats, codes: Ints, k: int, tries: int, seed: int, trees: Trees) -> None:
    """Grow trees until their leaves are pure. `columns` is m x n float32; a tree has 2n nodes."""
    m, n = columns.shape
    order, deck, state = np.empty(n, np.int32), np.empty(m, np.int32), np.empty(1, np.uint64)
    counts, spans = np.zeros(2 * k, np.int32), np.empty(4 * n, np.int32)
    for tree in range(len(trees.code)):
        state[0] = mix(np.uint64(seed + tree))
        for i in range(n):
            order[i] = i
        for i in range(m):
            deck[i] = i
        spans[0], spans[1], node, size = 0, n, 0, 1
        while node < size:
            low, high = spans[2 * node], spans[2 * node + 1]
            rows = order[low:high]
            code = codes[rows[int(uniform(state, 0) * rows.size)]]
            column, cut = -1, 0.0
            for row in rows:
                if codes[row] != code:
                    column, cut = _choose_cut(columns, codes, rows, tries, deck, counts, state)
                    break
            trees.code[tree, node], trees.column[tree, node] = code, max(column, 0)
            trees.cut[tree, node], trees.left[tree, node] = np.inf, node
            if column >= 0:
                middle = low
                for i in range(low, high):
                    order[i], order[middle] = order[middle], order[i]
                    middle += columns[column, order[middle]] <= cut
                trees.cut[tree, node], trees.left[tree, node] = cut, size
                spans[2 * size], spans[2 * size + 1] = low, middle
                spans[2 * size + 2], spans[2 * size + 3] = middle, high
                size += 2
            node += 1


@kernel
def vote(X: Floats, trees: Trees, votes: Floats) -> None:
    """Add 1 to votes[i, c] for each tree that gives row i the code c."""
    nodes = np.empty(_ABREAST, np.uint32)
    for low in range(0, len(X), _ABREAST):
        count = min(_ABREAST, len(X) - low)
        for tree in range(len(trees.code)):
            column, cut, left = trees.column[tree], trees.cut[tree], trees.left[tree]
            nodes[:] = 0
            moved = True
            while moved:
                moved = False
                for i in range(count):
                    node = nodes[i]
                    nodes[i] = left[node] + (X[low + i, column[node]] > cut[node])
                    moved |= nodes[i] != node
            for i in range(count):
                votes[low + i, trees.code[tree, nodes[i]]] += 1
