"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for any number of classes."""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.rows import mix

_ABREAST = 16  # Rows that walk down a tree together, so that their loads overlap.


class Trees(NamedTuple):
    """One row a tree, one column a node. A leaf has an infinite cut and is its own left child."""

    column: Ints
    cut: Floats
    left: Ints  # The right child comes next.
    code: Ints


@inline_kernel
def _uniform(state: Ints) -> float:
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    return (mix(state[0]) >> np.uint64(11)) * 2.0**-53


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
        pick = dealt + int(_uniform(state) * (deck.size - dealt))
        deck[dealt], deck[pick] = deck[pick], deck[dealt]
        values = columns[deck[dealt]]
        low = high = values[rows[0]]
        for row in rows:
            low, high = min(low, values[row]), max(high, values[row])
        if low == high:
            continue
        share = _uniform(state)
        cut = (1 - share) * low + share * high
        cut = cut if low <= cut < high else low
        purity = _purity(values, cut, codes, rows, counts)
        if purity > best:
            best, best_column, best_cut = purity, deck[dealt], cut
        tries -= 1
        if not tries:
            break
    return best_column, best_cut


@ParallelKernel
def grow(
    start: int, stop: int, columns: Floats, codes: Ints, k: int, tries: int, seed: int, trees: Trees
) -> None:
    """Grow trees until their leaves are pure. `columns` is m x n, and `trees` has 2n nodes."""
    m, n = columns.shape
    order, deck, state = np.empty(n, np.int32), np.empty(m, np.int32), np.empty(1, np.uint64)
    counts, spans = np.zeros(2 * k, np.int32), np.empty(4 * n, np.int32)
    for tree in range(start, stop):
        state[0] = mix(np.uint64(seed + tree))
        for i in range(n):
            order[i] = i
        for i in range(m):
            deck[i] = i
        spans[0], spans[1], node, size = 0, n, 0, 1
        while node < size:
            low, high = spans[2 * node], spans[2 * node + 1]
            rows = order[low:high]
            code = codes[rows[int(_uniform(state) * rows.size)]]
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


@inline_kernel
def _descend(X: Floats, rows: Ints, count: int, trees: Trees, tree: int, nodes: Ints) -> None:
    column, cut, left = trees.column[tree], trees.cut[tree], trees.left[tree]
    for i in range(count):
        nodes[i] = 0
    moved = True
    while moved:
        moved = False
        for i in range(count):
            node = nodes[i]
            nodes[i] = left[node] + (X[rows[i], column[node]] > cut[node])
            moved |= nodes[i] != node
    for i in range(count):
        nodes[i] = trees.code[tree, nodes[i]]


@inline_kernel
def _tally(ballots: Ints, i: int, counts: Ints) -> tuple[int, float]:
    """The commonest code in column i, and its lead over the next as a share of the votes."""
    for tree in range(len(ballots)):
        counts[ballots[tree, i]] += 1
    winner, most, second = 0, 0, 0
    for tree in range(len(ballots)):
        code = ballots[tree, i]
        second = max(second, min(most, counts[code]))
        if counts[code] > most:
            winner, most = code, counts[code]
        counts[code] = 0
    return winner, (most - second) / len(ballots)


@ParallelKernel
def vote(
    start: int, stop: int, X: Floats, trees: Trees, k: int, jury: int, codes: Ints, sure: Floats
) -> None:
    """Each row's commonest code and its lead. A row on which `jury` trees agree has a lead of 1."""
    ballots = np.empty((len(trees.code), _ABREAST), np.uint32)
    rows, counts = np.empty(_ABREAST, np.uint64), np.zeros(k, np.int32)
    for low in range(start, stop, _ABREAST):
        count = min(_ABREAST, stop - low)
        for i in range(count):
            rows[i] = low + i
        for tree in range(len(ballots)):
            _descend(X, rows, count, trees, tree, ballots[tree])
            if tree + 1 == jury:
                split = 0
                for i in range(count):
                    codes[rows[i]], sure[rows[i]], agreed = ballots[0, i], 1.0, True
                    for juror in range(jury):
                        agreed &= ballots[juror, i] == ballots[0, i]
                    if not agreed:
                        rows[split] = rows[i]
                        for juror in range(jury):
                            ballots[juror, split] = ballots[juror, i]
                        split += 1
                count = split
                if not count:
                    break
        for i in range(count):
            codes[rows[i]], sure[rows[i]] = _tally(ballots, i, counts)
