"""Which row to ask about under a hull margin. Nothing here decides a label.

First come rows that raise a cluster's rank, by pivoted Gram-Schmidt. Then farthest-first traversal
meets new clusters. Last comes the fringe: the rows just outside a cluster's expanded hull.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Suggestion
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.frame import unit_scale
from fastrecover.metrics.farthest_first import farthest_first
from fastrecover.points import UNLABELLED
from fastrecover_kernels.convex.pool_passes import in_box, off_plane, update_nearest
from fastrecover_kernels.jit import Floats, Ints

_CANDIDATES = 4096  # A sample this large has a row nearly as far out as any.
_FARTHEST = 1e100  # Scaled values are clipped to this, so that their squares add up.
_CHOICE = 32  # A batch is spread over so many of the outermost rows for each question.
_FLAT = 1e-11  # A squared distance from an affine hull, over the squared size, that is rounding.


class QuerySelector:
    """Keeps each pool row's nearest answer, with every column scaled to the same spread."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._columns: Floats = np.empty((pool.X.shape[1], 0))
        # The nearest answer's squared distance and code.
        self._near, self._owner = np.empty(0), np.empty(0, np.int32)
        # For a row on a fringe, its level there and that cluster. It is -inf for the other rows.
        self._levels, self._fringe_of = np.empty(0, np.float32), np.empty(0, np.int32)
        self._distant: Ints = np.empty(0, np.int64)  # Holds every askable row that is on no fringe.
        self._answers: list[int] = []
        self._read = 0  # So many of them are counted in `_near`.

    def refresh(self, copies: Ints) -> None:
        """Take in the rows that the pool has gained. `copies` repeat earlier rows."""
        self._original = np.ones(len(self.pool), np.bool_)
        self._original[copies] = False
        X, old = self.pool.X, len(self._near)
        if not old:
            self._scale = unit_scale(X[:_CANDIDATES].min(axis=0), X[:_CANDIDATES].max(axis=0))
            self._origin = X[0] * self._scale
            spread = np.abs(X[:_CANDIDATES] * self._scale - self._origin).mean(axis=0)
            self._spread = np.where(spread > 0, spread, 1.0)
        fresh = self._scaled(X[old:])
        self._columns = np.ascontiguousarray(np.concatenate([self._columns, fresh], axis=1))
        near, owner = self._nearest(fresh, self._answers, self.pool.codes[self._answers])
        self._near, self._owner = np.append(self._near, near), np.append(self._owner, owner)
        self._levels = np.pad(self._levels, (0, len(near)), constant_values=-np.inf)
        self._fringe_of = np.pad(self._fringe_of, (0, len(near)), constant_values=UNLABELLED)
        self._distant = np.append(self._distant, np.arange(old, len(X)))

    def _scaled(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            columns = np.multiply(X.T, self._scale[:, None], order="C")
            columns -= self._origin[:, None]
            columns /= self._spread[:, None]
        return np.clip(columns, -_FARTHEST, _FARTHEST, out=columns)

    def note(self, positions: Sequence[int]) -> None:
        """Take in some answers."""
        self._answers += positions

    def note_fringe(self, positions: Ints, levels: Floats, code: int) -> None:
        """Record that these rows are on a cluster's fringe. Each keeps the one it is nearest."""
        before = self._fringe_of[positions]
        nearer = (before == code) | (before == UNLABELLED) | (levels < self._levels[positions])
        positions = positions[nearer]
        self._levels[positions], self._fringe_of[positions] = levels[nearer], code

    def within(self, low: Floats, high: Floats) -> Ints:
        """The positions in a box, and perhaps a few on its edge. Copies follow their originals."""
        found = in_box(self._columns, *self._scaled(np.array([low, high])).T.copy())
        return found[self._original[found] | self.pool.asked[found]]

    def suggest(
        self, count: int, pending: Ints, spanning: Iterable[tuple[int, Ints]]
    ) -> tuple[Suggestion, list[int]]:
        """First the rows that raise a cluster's rank the most, then those far from every answer.

        `spanning` gives the clusters whose rank may still rise, each with a simplex of its rows.
        Also returns those for which no such row is left.
        """
        pool, rest = self.pool, self._distant
        self._distant = rest[(pool.codes[rest] == UNLABELLED) & (self._fringe_of[rest] < 0)]
        distant = self._distant[~pool.asked[self._distant]]
        if len(pending):
            distant = np.setdiff1d(distant, pending, assume_unique=True)
        if len(distant):
            new, self._read = self._answers[self._read :], len(self._answers)
            self._nearest(self._columns, new, pool.codes[new], (self._near, self._owner))
        chosen: list[int] = []
        spanned, owners = [], self._owner[distant]
        for code, corners in spanning:
            mine = distant[owners == code]
            corners = np.append(corners, pending[self._owner[pending] == code])
            points = np.append(corners, mine[:: 1 + len(mine) // _CANDIDATES])
            wanted = min(count - len(chosen), len(self._columns))
            found = off_plane(self._columns, points, len(corners), wanted, _FLAT).tolist()
            chosen += found
            if not found and not len(pending):
                spanned.append(code)
            if len(chosen) == count:
                return Suggestion(np.array(chosen)), spanned
        fringe = not len(distant)
        # An answer on the fringe may prove all the rest of it, so the fringe waits its turn.
        rows = self._outermost(count, pending) if fringe else distant
        if count == 1 and not len(pending) and len(rows):
            best = 0 if fringe else int(self._near[rows].argmax())
            return Suggestion(rows[best : best + 1], fringe), spanned
        chosen += self._spread_out(rows, count - len(chosen), [*pending.tolist(), *chosen], fringe)
        return Suggestion(np.array(chosen, np.int64), fringe), spanned

    def _spread_out(self, rows: Ints, count: int, taken: list[int], ranked: bool) -> list[int]:
        """Up to `count` of the rows, by farthest-first traversal from the answers and `taken`.

        If they are `ranked`, answers are ignored, and each choice gives way to the best near it.
        """
        rows = rows[~np.isin(rows, taken)]
        columns = self._columns.take(rows, axis=1)
        gaps = np.minimum(self._nearest(columns, taken)[0], np.inf if ranked else self._near[rows])
        picks = farthest_first(gaps, count, lambda at: self._nearest(columns, [rows[at]])[0])
        if ranked:
            cells = self._nearest(columns, [*taken, *rows[picks]])[1]
            cells[picks] = len(taken) + np.arange(len(picks))
            numbers, firsts = np.unique(cells, return_index=True)
            picks = sorted(firsts[numbers >= len(taken)].tolist())
        return rows[picks].tolist()

    def _outermost(self, count: int, pending: Ints) -> Ints:
        """Askable rows of the highest levels, the highest first, from which to choose `count`."""
        pool, levels = self.pool, self._levels
        askable = pool.askable()
        levels[~askable], askable[pending] = -np.inf, False
        rows, most = np.flatnonzero(askable), _CHOICE * (count + len(pending))
        rows = rows[np.argpartition(-levels[rows], most)[:most]] if len(rows) > most else rows
        return rows[np.argsort(-levels[rows], kind="stable")]

    def _nearest(
        self, columns: Floats, positions: Sequence[int], codes: Any = None, known: Any = None
    ) -> tuple[Floats, Ints]:
        """Each column's squared distance from the nearest of these positions, and that one's code.

        Codes count from 0 by default. An earlier result, `known`, is brought up to date in place.
        """
        size, centres = columns.shape[1], self._columns.T[positions].copy("C")
        near, owner = known or (np.full(size, np.inf), np.full(size, UNLABELLED, np.int32))
        codes = np.arange(len(positions), dtype=np.int32) if codes is None else codes
        cost = (centres.size + 2 * len(codes)) / 8
        parallel.run(update_nearest, size, cost, columns, centres, codes, near, owner)
        return near, owner
