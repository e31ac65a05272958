"""Clusters that are axis-aligned boxes. The closure of some rows is their bounding box.

Membership is decided by comparisons alone, so it is exact. The pool is kept in cells, so that a box
that grows is tried only on the cells that it meets. `box_cells.py` chooses a cell's questions.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Assumption, Closure, Cover, Step, Suggestion
from fastrecover.assumptions.concepts.box_cells import Cell, inverse_half_width, overlap
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.points import UNLABELLED
from fastrecover.points.groups import groups
from fastrecover_kernels.convex.boxes import BoxTable, box_table, locate
from fastrecover_kernels.jit import Floats, Ints


@dataclass(frozen=True)
class Boxes(Assumption):
    """Each cluster is all the rows in some closed, axis-aligned box, as a decision tree's leaf is.

    No margin is needed, and the units of each column do not matter. A cluster takes at least one
    question for each of its extreme rows, of which there are up to 2m.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X = np.random.default_rng(0).random((5000, 2))
    >>> y = (X[:, 0] > 0.3) * (1 + (X[:, 1] > 0.6))
    >>> result = fr.recover(X, lambda rows: y[rows], fr.Boxes(), checks=0, seed=0)
    >>> bool((result.labels == y).all()), result.n_queries < 70
    (True, True)
    """

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        return _BoxClosure(pool, rng)


def _cover(boxes: BoxTable, block: Floats, start: int, codes: Ints) -> None:
    parallel.run(locate, len(block), 20 + boxes.size / 8, block, boxes, codes)


class _BoxClosure(Closure):
    def __init__(self, pool: Pool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self.low, self.high = np.empty((2, 0, pool.X.shape[1]))
        self._grown: dict[int, int] = {}  # The latest answer that enlarged each box.
        self._seen = 0  # The positions before this are in cells.
        self._cells: list[Cell] = []
        self._cell_low, self._cell_high = self.low.copy(), self.high.copy()
        self._unfinished: list[int] = []  # A stack of the cells that may have a row to ask about.

    def add(self, position: int, code: int) -> None:
        if code >= len(self.low):
            empty = np.full((code + 1 - len(self.low), self.low.shape[1]), np.finfo(float).max)
            self.low, self.high = np.vstack([self.low, empty]), np.vstack([self.high, -empty])
        point, low, high = self.pool.X[position], self.low[code], self.high[code]
        if ((point < low) | (point > high)).any():
            np.minimum(low, point, out=low)
            np.maximum(high, point, out=high)
            self._grown[code] = position

    def flood(self) -> None:
        if self._seen < len(self.pool):
            self._take_in()
        for code, answer in self._grown.items():
            for at in overlap(self._cell_low, self._cell_high, self.low[code], self.high[code]):
                self._cells[at].meet([code])
                self._fill(self._cells[at].inside(self.low[code], self.high[code]), code, answer)
        self._grown.clear()

    def _fill(self, positions: Ints, code: int, answer: int | None = None) -> None:
        """Prove these positions, which lie in a box that `answer` has just enlarged."""
        pool = self.pool
        inside = positions[pool.codes[positions] != code]
        taken = inside[pool.codes[inside] != UNLABELLED]
        if len(taken) and not pool.asked[taken].any() and answer is not None:
            raise Contradiction(int(pool.rows[answer]), UNLABELLED)  # Two boxes share a row.
        pool.prove(taken[pool.asked[taken]] if len(taken) else inside, code)

    def _take_in(self) -> None:
        """Try the known boxes on the pool's new rows, and put those in a cell."""
        pool, start = self.pool, self._seen
        fresh = np.arange(start, len(pool))
        found = np.full(len(fresh), UNLABELLED, np.int32)
        self.cover(len(fresh), False)(pool.X[start:], 0, found)
        for code, places in groups(found):
            self._fill(fresh[places], code)
        self._seen = len(pool)
        if ((pool.codes[start:] == UNLABELLED) & ~pool.asked[start:]).any():
            # The new rows lie in the slabs that the old cells were cut along.
            fresh, self._cells, self._unfinished = np.arange(len(pool)), [], []
        cell = Cell(pool.X, fresh)
        cell.meet(overlap(self.low, self.high, cell.low, cell.high).tolist())
        self._place(len(self._cells), cell)

    def _place(self, at: int, cell: Cell) -> None:
        """Replace a cell, or add one at the end."""
        if at == len(self._cells):
            self._unfinished.append(at)
            self._cell_low = np.vstack([self._cell_low[:at], cell.low])
            self._cell_high = np.vstack([self._cell_high[:at], cell.high])
        self._cells[at : at + 1] = [cell]
        self._cell_low[at], self._cell_high[at] = cell.low, cell.high

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        pool, wanted = self.pool, count + len(pending)
        best: list[int] = []
        spare: list[int] = []
        depth = len(self._unfinished)
        while depth and len(best) < wanted:
            at = self._unfinished[depth - 1]
            if halves := self._cells[at].halves(pool.X, self.low, self.high):
                self._place(at, halves[0])
                self._place(len(self._cells), halves[1])
                self._unfinished.insert(depth, self._unfinished.pop())
                depth += 1
                continue
            leaders, others = self._cells[at].best(
                pool.X, pool.codes, pool.asked, self.low, self.high, wanted
            )
            best += leaders.tolist()
            spare += others.tolist()
            depth -= 1
            if not len(leaders):
                del self._unfinished[depth]
        waiting = set(pending.tolist())
        chosen = [position for position in best + spare if position not in waiting][:count]
        # The extremes of a small pool are seldom those of X, so ask for a large one at the start.
        return Suggestion(np.array(chosen, np.int64), fringe=not len(self.low))

    def cover(self, rows: int, hold_back: bool) -> Cover:
        return partial(_cover, box_table(self.low, self.high))

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        values = self.pool.X[earlier]
        low, high = values.min(axis=0), values.max(axis=0)
        if ((point < low) | (point > high)).any():
            return None
        extremes = earlier[np.union1d(values.argmin(axis=0), values.argmax(axis=0))]
        because = tuple(sorted(self.pool.rows[extremes].tolist()))
        text = f"Row {row} lies in the bounding box of rows {', '.join(map(str, because))}."
        return Step(row, because, text, {"low": low, "high": high})

    def likeliest(self, point: Floats) -> Sequence[int]:
        scale = inverse_half_width(self._cell_low.min(axis=0), self._cell_high.max(axis=0))
        with np.errstate(over="ignore"):
            beyond = np.maximum(self.low / 2 - point / 2, point / 2 - self.high / 2) * scale
        return np.maximum(beyond, 0).sum(axis=1).argsort(kind="stable").tolist()
