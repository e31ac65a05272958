"""The member of the stack that follows the data's shape: label propagation on a neighbour graph.

Each row of the pool starts with the label of the answer that it reaches by the shortest steps. A
few rounds of averaging over neighbours, with the answers held fixed, then leave doubt only where
two labels meet. A row outside the pool takes the scores of the nearest of some pool rows.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fastrecover.learning.members import LEAST_SHARE, Fit, Member
from fastrecover.learning.model import Rows, squared_distances
from fastrecover.points.groups import rows_by_code
from fastrecover.threads import map_on_threads
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.selection import keep_nearest

_NEIGHBOURS = 10  # Fewer break a cluster into parts, and more bridge narrow gaps.
_ROWS_A_CELL, _CELLS_A_ROW = 150, 3  # Neighbours are looked for among rows that share a cell.
_TILE = 2048  # Rows whose distances are held at once.
_STEP_POWER = 4  # A path costs the sum of its steps to this power, so that it goes around gaps.
_SHARPNESS = 3.0  # A row's farthest neighbour counts e^-3 of one at distance 0.
_ROUNDS = 5  # Of averaging. More gave no fewer questions.
_DENSE_CLASSES = 16  # With more, most shares are 0, and a sparse table is quicker.
_ANCHOR_VALUES, _MOST_ANCHORS = 2**19, 2048  # Of pool rows that other rows are compared with.


class Propagation(Member):
    weight = 0.6

    def __init__(self, pool: Rows, rng: np.random.Generator) -> None:
        self._rng = rng
        self._connect(pool)

    def _connect(self, pool: Rows) -> None:
        self._pool, n = pool, len(pool.Z)
        nearest, squares = nearest_neighbours(pool.Z, self._rng)
        tails, places = np.nonzero((nearest >= 0) & (nearest != np.arange(n)[:, None]))
        heads, lengths = nearest[tails, places], squares[tails, places].astype(np.float64)
        lengths += np.finfo(np.float32).tiny  # A sparse table has no edge of length 0.
        costs = sparse.csr_array((lengths ** (_STEP_POWER / 2), (tails, heads)), (n, n))
        self._costs = costs.maximum(costs.T)
        reach = np.zeros(n)
        np.maximum.at(reach, tails, np.sqrt(lengths))
        relative = np.minimum(lengths / reach[tails] / np.maximum(reach[heads], 1e-30), 10)
        links = sparse.csr_array((np.exp(-_SHARPNESS * relative), (tails, heads)), (n, n))
        links = links + links.T
        sums = np.maximum(links.sum(axis=1), np.finfo(float).tiny)
        self._mean = (sparse.diags_array(1 / sums) @ links).astype(np.float32)

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        if pool is not self._pool:
            self._connect(pool)
        n, positions = len(pool.Z), pool.find(training.numbers)
        answers = np.full(n + 1, -1)  # The spare entry is for a position of -1.
        answers[positions] = codes
        answered = answers[:n] >= 0
        starts = np.flatnonzero(answered)
        sources = dijkstra(self._costs, True, starts, True, min_only=True)[2]
        reached = np.flatnonzero(sources >= 0)
        entries = np.ones(len(reached), np.float32), (reached, answers[sources[reached]])
        shares: Any = sparse.csr_array(entries, (n, k))
        shares = shares.toarray() if k <= _DENSE_CLASSES else shares
        held = sparse.diags_array(answered, dtype=np.float32)
        step = sparse.diags_array(~answered, dtype=np.float32) @ self._mean + held
        for _ in range(_ROUNDS):
            shares = step @ shares
        most = min(_MOST_ANCHORS, _ANCHOR_VALUES // pool.Z.shape[1])
        anchors = np.arange(0, n, 1 + n // most)
        return Fit(partial(_by_anchor, pool.Z[anchors], shares[anchors]), partial(_logs, shares))


def _logs(shares: Any, which: Any) -> Floats:
    some = shares[which]
    return np.log((some.toarray() if sparse.issparse(some) else some) + np.float32(LEAST_SHARE))


def _by_anchor(anchors: Floats, shares: Any, rows: Rows) -> Floats:
    # A row's own norm is the same for every anchor, so it is left out.
    scores = rows.Z @ anchors.T
    scores -= np.einsum("ij,ij->i", anchors, anchors) / 2
    return _logs(shares, scores.argmax(axis=1))


def nearest_neighbours(Z: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Nearly each row's nearest rows, itself among them, and their squared distances.

    It is an inverted file: each row joins the cells of its few nearest random centres, and is
    compared with the other rows of those cells. A list that is left short ends in -1.
    """
    n = len(Z)
    centres = Z[rng.choice(n, max(1, n // _ROWS_A_CELL), replace=False)]
    cells, to_centres = _blank(n, _CELLS_A_ROW)
    nearest, squares = _blank(n, _NEIGHBOURS + 1)

    def assign(rows: Ints) -> None:
        distances = squared_distances(Z[rows], centres)
        keep_nearest(distances, rows, np.arange(len(centres)), cells, to_centres)

    map_on_threads(assign, np.array_split(np.arange(n), 1 + n // _TILE))
    for centre, entries in zip(centres, rows_by_code(cells.ravel(), len(centres)), strict=True):
        # A crowded cell, as of repeated rows, is cut into parts, so that time stays linear.
        for rows in np.array_split(entries // np.int64(_CELLS_A_ROW), 1 + len(entries) // _TILE):
            offsets = Z[rows] - centre  # Near 0, a product keeps the digits of short distances.
            keep_nearest(squared_distances(offsets, offsets), rows, rows, nearest, squares)
    return nearest, squares


def _blank(n: int, width: int) -> tuple[Ints, Floats]:
    return np.full((n, width), -1, np.int32), np.full((n, width), np.inf, np.float32)
