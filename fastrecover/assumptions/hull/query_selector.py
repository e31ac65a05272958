"""Which row to ask about under a hull margin. Nothing here decides a label.

First come rows that raise a cluster's rank, by pivoted Gram-Schmidt. Then farthest-first traversal
meets new clusters. Last comes the fringe: the rows just outside a cluster's expanded hull.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Suggestion
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.scaling import unit_scale
from fastrecover.points import UNLABELLED
from fastrecover_kernels.convex.pool_passes import in_box, off_plane, update_nearest
from fastrecover_kernels.jit import Floats, Ints

_CANDIDATES = 4096  # A sample this large has a row nearly as far out as any.
_FARTHEST = 1e100  # Scaled values are clipped to this, so that their squares add up.
_SMALL_CELL = 16  # An answer among under 1 / this of the pool updates only its own cluster's rows.
_FLAT = 1e-11  # A squared distance from an affine hull, over the squared size, that is rounding.


class QuerySelector:
    """Keeps each pool row's nearest answer, with every column scaled to the same spread."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._columns: Floats = np.empty((pool.X.shape[1], 0))
        self._near, self._owner = self._blank(0)  # The nearest answer's squared distance and code.
        self._gaps: Floats = np.empty(0)  # Finite for the rows on a fringe.
        self._answers: list[int] = []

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
        near, owner = self._blank(fresh.shape[1])
        self._lower(fresh, self._answers, near, owner)
        self._near, self._owner = np.append(self._near, near), np.append(self._owner, owner)
        self._gaps = np.append(self._gaps, np.full(len(near), np.inf))

    def _scaled(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            columns = np.multiply(X.T, self._scale[:, None], order="C")
            columns -= self._origin[:, None]
            columns /= self._spread[:, None]
        return np.clip(columns, -_FARTHEST, _FARTHEST, out=columns)

    def note(self, positions: Sequence[int], code: int) -> None:
        """Take in some answers for one cluster."""
        self._answers += positions
        mine = np.flatnonzero(self._owner == code)
        if _SMALL_CELL * len(mine) > len(self._near) or (self._owner[positions] != code).any():
            self._lower(self._columns, positions, self._near, self._owner)
        else:  # With many clusters, an answer that was expected changes little for the others.
            near = self._near[mine]
            self._lower(self._columns.take(mine, axis=1), positions, near, self._owner[mine])
            self._near[mine] = near

    def note_fringe(self, positions: Ints, gaps: Floats) -> None:
        """Record that these rows are on a cluster's fringe, the larger gaps further out."""
        self._gaps[positions] = np.minimum(self._gaps[positions], gaps)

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
        askable = self.pool.askable()
        askable[pending] = False
        chosen: list[int] = []
        spanned = []
        for code, corners in spanning:
            mine = np.flatnonzero(self._owner == code)
            mine = mine[askable[mine] & np.isinf(self._gaps[mine])]
            corners = np.append(corners, pending[self._owner[pending] == code])
            points = np.append(corners, mine[:: 1 + len(mine) // _CANDIDATES])
            wanted = min(count - len(chosen), len(self._columns))
            found = off_plane(self._columns, points, len(corners), wanted, _FLAT).tolist()
            chosen += found
            if not found and not len(pending):
                spanned.append(code)
            if len(chosen) == count:
                return Suggestion(np.array(chosen)), spanned
        distant = askable & np.isinf(self._gaps)
        fringe = not chosen and not distant.any()
        # An answer on the fringe may prove all the rest of it, so the fringe waits its turn.
        scores = np.where(askable if fringe else distant, self._near, -1.0)
        apart = [*pending.tolist(), *chosen]
        while len(chosen) < count:
            self._lower(self._columns, apart, scores, self._blank(len(scores))[1])
            scores[apart] = -1
            first = fringe and not apart
            best = int((np.where(askable, self._gaps, -1) if first else scores).argmax())
            if scores[best] < 0:
                break
            apart = [best]
            chosen.append(best)
        return Suggestion(np.array(chosen, np.int64), fringe), spanned

    @staticmethod
    def _blank(size: int) -> tuple[Floats, Ints]:
        return np.full(size, np.inf), np.full(size, UNLABELLED, np.int32)

    def _lower(self, columns: Floats, positions: Sequence[int], near: Floats, owner: Ints) -> None:
        if positions:
            centres, codes = self._columns.T[positions].copy("C"), self.pool.codes[positions]
            cost = (centres.size + 2 * len(codes)) / 8
            parallel.run(update_nearest, len(near), cost, columns, centres, codes, near, owner)
