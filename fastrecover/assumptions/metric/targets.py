"""The rows of a pool that a flood can meet, with the state of a farthest-first traversal over them.

Each keeps its gap, the distance to its nearest answer. The rows nearest to one cluster's answers
are that cluster's Voronoi cell.
"""

from collections.abc import Iterator

import numpy as np

from fastrecover.assumptions.pool import Pool
from fastrecover.metrics.neighbours import Index, ScanIndex
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import GONE

_MANY = 24  # From this many answers on, it is quicker to search them than to measure from each.
_MOST_TREES = 8  # With more metrics than this, each is searched too seldom to repay a tree.


class Targets:
    """The rows that were open or answered when it was made. A slot is a place among them.

    An index tags an open row `ANY`, which equals `UNLABELLED`, and an answer with its code. So a
    cluster's search meets just the rows that it may prove and the answers that would refute it.

    Attributes
    ----------
    positions, slots
        The pool position of each slot, and the slot of each position or -1.
    gaps, nearest
        For each slot, the distance to the nearest answer and that answer's code. The gap is -1 once
        the row cannot be asked about.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.positions = np.flatnonzero((pool.codes == UNLABELLED) | pool.asked)
        self.slots = np.full(len(pool), -1)
        self.slots[self.positions] = np.arange(len(self.positions))
        self.gaps = np.where(pool.askable()[self.positions], np.inf, -1.0)
        self.nearest = np.full(len(self.positions), UNLABELLED, np.int32)
        self._answers: Ints = np.empty(0, np.int64)  # The positions that the gaps allow for,
        self._closest = np.full(len(self.positions), -1)  # and which is nearest to each slot.
        self._indexes: dict[Metric, Index] = {}
        self._scanned: Floats | None = None
        self._queue: Ints | None = None

    @property
    def truncated(self) -> bool:
        return any(index.truncated for index in self._indexes.values())

    def index(self, metric: Metric) -> Index:
        if metric not in self._indexes:
            if len(self._indexes) < _MOST_TREES:
                index = metric.quick_index(self.pool.X, self.positions)
            else:
                if self._scanned is None:
                    self._scanned = self.pool.X.take(self.positions, axis=0)
                index = ScanIndex(metric, self._scanned)
            codes, asked = self.pool.codes[self.positions], self.pool.asked[self.positions]
            closed = np.flatnonzero(codes != UNLABELLED)
            index.tag(closed, np.where(asked[closed], codes[closed], GONE))
            self._indexes[metric] = index
        return self._indexes[metric]

    def close(self, slots: Ints, tags: Ints | int, but: Index | None = None) -> None:
        """Note that these rows now have a label."""
        self.gaps[slots] = -1.0
        for index in self._indexes.values():
            if index is not but:
                index.tag(slots, tags)

    def queue(self, rng: np.random.Generator) -> Iterator[int]:
        """The askable positions in one random order, so that neighbours seldom share a batch."""
        if self._queue is None:
            self._queue = rng.permutation(self.positions)
        pool, front = self.pool, True
        for position in self._queue:
            if pool.codes[position] == UNLABELLED and not pool.asked[position]:
                front = False
                yield int(position)
            elif front:
                self._queue = self._queue[1:]

    def cell(self, code: int, gaps: Floats) -> Ints:
        """The askable positions whose nearest answer has this code."""
        return self.positions[(self.nearest == code) & (gaps >= 0)]

    def note_answers(self, answers: Ints, metric: Metric, unit: float) -> None:
        """Lower the gaps for some answers, which are positions in clusters with this metric."""
        if len(answers) < _MANY:
            for position in answers.tolist():
                lengths = self.distances(position, metric, unit)
                slots = np.flatnonzero(lengths < self.gaps)
                self._lower(slots, lengths[slots], np.array([position]), 0)
            return
        X, slots = self.pool.X, np.flatnonzero(self.gaps > 0)
        index, rows = metric.quick_index(X, answers), X.take(self.positions[slots], axis=0)
        found, lengths = index.nearest(rows, self.gaps[slots] * unit)
        self._lower(slots[found >= 0], lengths[found >= 0] / unit, answers, found[found >= 0])

    def _lower(self, slots: Ints, gaps: Floats, answers: Ints, which: Ints | int) -> None:
        self.gaps[slots], self.nearest[slots] = gaps, self.pool.codes[answers[which]]
        self._closest[slots] = len(self._answers) + which
        self._answers = np.append(self._answers, answers)

    def distances(self, position: int, metric: Metric, unit: float) -> Floats:
        """From a position to each slot. They are infinite where the gap cannot fall.

        Under one metric, that is where the slot's answer is two gaps away or more (Elkan's bound).
        """
        X, point = self.pool.X, self.pool.X[position, None]
        apart, lengths = np.zeros(len(self._answers) + 1), np.full(len(self.gaps), np.inf)
        if len(self._indexes) == 1:
            apart[:-1] = metric.from_rows(X, self._answers, point)[:, 0] / unit
        slots = np.flatnonzero((apart / 2).take(self._closest) < self.gaps)
        lengths[slots] = metric.from_rows(X, self.positions[slots], point)[:, 0] / unit
        return lengths
