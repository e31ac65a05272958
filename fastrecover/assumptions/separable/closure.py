"""Closure under `Separable`: bisect the borders, search for unseen clusters, then label.

While some row has two possible clusters, the question is the row nearest to the middle of their
version space, which is the row of least lead (see `version_spaces.py`). Such rows are found by a
scan that goes round the pool, a window at a time. LPs run only once the best row might already
follow from the answers: on that row alone, and now and then in a round over all the open rows.

A row with one cluster left is not labelled while another cluster may be unseen: that is, until all
k are met or, with k left out, until the search has nothing promising left.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastrecover.assumptions.closure import Closure, Cover, Step, Suggestion
from fastrecover.assumptions.hull.duplicate_rows import DuplicateCover, DuplicateRows
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.assumptions.separable.certificate import certify
from fastrecover.assumptions.separable.cone import lift, typical
from fastrecover.assumptions.separable.search import most_widening
from fastrecover.assumptions.separable.version_spaces import OPEN_LEAD, VersionSpaces
from fastrecover.geometry.frame import Frame
from fastrecover.points import UNLABELLED
from fastrecover.points.groups import groups
from fastrecover.threads import serial_blas
from fastrecover_kernels.jit import Bools, Floats, Ints

_FRAME_ROWS = 2048  # Enough to whiten by. Rows off their affine hull are added as they turn up.
_WINDOW, _LEAST_WINDOW = 2048, 32  # Leads, and rows, scanned for a question: about 0.1 ms.
_ROUND = 160  # The fewest answers between two rounds of LPs, each of which may build every cone.
_STREAK = 16  # So many best rows in turn that needed no question bring the next round forward.
# After so many questions that the LP before each did not save, only one in so many has one. With a
# dozen columns that saves a fifth of the time, for 1% more questions.
_PATIENCE, _THINNING = 32, 4
# Among rows near a border, the weights for being near a third cluster, where an answer tells more
# than one bit, and for being far out, where unseen clusters are. Each saves up to a tenth.
_JUNCTION, _OUTLYING = 0.3, 0.5
_RANKED = 4  # Clusters ranked for a same-cluster oracle: more seldom meet at one row.
# With k left out, the search ends below this gain in mean width, in standard deviations of X. That
# takes about 100 questions, a fraction of the audit that follows.
_LEAST_GAIN = 0.01
_FIRST_SEARCH = 32  # Search questions planned at once. Later plans add half of those so far.
_OUTLIERS = 2**15  # With k left out, the first sweep keeps back so many rows for the search.
_LONG_SEARCH = 100  # For each dimension: after so many questions in vain, k may well be too large.


def _outlyingness(frame: Frame, X: Floats) -> Floats:
    return frame.locate(X)[1]


def _in_turn(borders: Ints, leads: Floats, count: int) -> Ints:
    """Up to `count` places in a shortlist, taking each border in turn."""
    turns = np.zeros(len(borders) if count > 1 else 1)
    for _, places in groups(borders) if count > 1 else ():
        turns[places] = np.arange(len(places))
    # After a border's first row, those that its answer may well settle wait for it.
    worth = np.flatnonzero((turns == 0) | (leads[: len(turns)] < OPEN_LEAD))
    return worth[turns[worth].argsort(kind="stable")][:count]


@dataclass(frozen=True)
class SeparableCover:
    """A `Cover` that leaves open, for the search, rows of squared norm above `reach`."""

    spaces: VersionSpaces
    duplicates: DuplicateCover
    complete: bool
    reach: float = np.inf

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        self.duplicates(block, start, codes)
        rows = np.flatnonzero(codes == UNLABELLED)
        if self.reach < np.inf:
            rows = rows[self.spaces.frame.locate(block, rows)[1] <= self.reach]
        codes[rows] = self.spaces.label(block[rows], self.complete)


class SeparableClosure(Closure):
    lazy = True

    def __init__(
        self, pool: Pool, rng: np.random.Generator, k: int | None, classes: Sequence[Hashable]
    ) -> None:
        super().__init__(pool, rng)
        self.k, self._classes = k, classes
        self.spaces = VersionSpaces(np.zeros((1, pool.X.shape[1]), pool.X.dtype))
        self._duplicates = DuplicateRows(pool)
        self._copies = np.empty(0, np.bool_)  # Rows equal to an earlier one, which stands for them.
        self._answers: list[int] = []  # Positions, in the order that `spaces` has them.
        self._Y = self.spaces.Y  # The pool's rows, lifted.
        self._possible = np.ones((0, 0), np.bool_)  # By position and cluster: not yet ruled out.
        self._open: Ints = np.empty(0, np.int64)  # Unasked, and not yet down to one cluster.
        self._shortlist = self._open  # The best rows of the scans so far.
        self._cursor = 0  # Where in `_open` the next window starts.
        self._doubt = 1.0  # The share of the last window near a border: progress, until LPs run.
        self._rounds = 0  # Of LPs, on this pool and these clusters.
        self._next_round = 0  # At so many answers, the LPs may run on every open row again.
        self._unproved = 0  # Questions in a row that an LP might have saved, but did not.
        self._plan: list[int] = []  # The search's next questions.
        self._searched = 0  # Answers to the search since it last met a cluster.
        self._next_sweep = 0  # At so many of those, the search wants more outliers in the pool.
        self._swept = False  # Whether a sweep has kept back the outliers.
        self._committed = False  # Whether rows were labelled as if no cluster were unseen.

    @property
    def complete(self) -> bool:
        """Whether all k clusters are met."""
        return self.spaces.k == self.k

    @property
    def _window(self) -> int:
        return max(_LEAST_WINDOW, _WINDOW // self.spaces.k)

    def add(self, position: int, code: int) -> None:
        beyond = self._committed and code >= self.spaces.k
        if beyond or (self.k is not None and code >= self.k):
            raise Contradiction(int(self.pool.rows[position]), UNLABELLED)
        self._answers.append(position)
        self._searched += position in self._plan

    def flood(self) -> None:
        pool, before = self.pool, self._possible.shape
        if before[0] < len(pool):
            self._duplicates.refresh()
            self._copies = np.isin(np.arange(len(pool)), self._duplicates.copies())
            self._lift(before[0])
        if new := self._answers[len(self.spaces.codes) :]:
            clash = self.spaces.add(pool.X[new], self._Y[new], pool.codes[new])
            if clash is not None:
                raise Contradiction(int(pool.rows[self._answers[clash]]), UNLABELLED)
        if before[0] < len(pool) or self._copies[new].any():
            self._duplicates.prove()
        if before != (len(pool), self.spaces.k):
            growth = (0, len(pool) - before[0]), (0, self.spaces.k - before[1])
            self._possible = np.pad(self._possible, growth, constant_values=True)
            self._open, self._plan, self._next_round, self._rounds = self._unasked(), [], 0, 0
            self._open = self._open[self.rng.permutation(len(self._open))]
            if before[1] < self.spaces.k:
                self._searched = self._next_sweep = 0

    def _lift(self, start: int) -> None:
        """Take in the pool's rows from `start`, and widen the frame until it holds them all."""
        X, stride = self.pool.X, _FRAME_ROWS + self.pool.X.shape[1]
        if not start:
            self.spaces = VersionSpaces(typical(X[:: 1 + len(X) // stride]))
            self._Y = self.spaces.Y
        self._Y = np.concatenate([self._Y, lift(self.spaces.frame, X[start:])])
        while len(off := np.flatnonzero(self._Y[:, 0] == 0)):
            basis = self.spaces.frame.points.astype(X.dtype), X[off[:: 1 + len(off) // stride]]
            self.spaces = VersionSpaces(np.vstack(basis))
            self._Y = lift(self.spaces.frame, X)

    def _unasked(self) -> Ints:
        """The askable positions, with one for each set of equal rows."""
        return np.flatnonzero(self.pool.askable() & ~self._copies)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        if not self.spaces.k:
            return super().suggest(count, pending)
        askable = self.pool.askable()
        askable[pending] = False
        positions = self._bisect(count, askable)
        if not len(positions) and not self.complete:
            positions = self._search(count, pending, askable)
            if len(positions):
                fringe = self.k is not None and self._searched >= self._next_sweep
                costly = self._searched >= _LONG_SEARCH * (self.spaces.frame.rank + 1)
                return Suggestion(positions, fringe, costly)
        if len(positions) or len(pending):
            return Suggestion(positions)
        if self.complete or self.k is None:  # No question is left, so label what has one cluster.
            self._committed = True
            left = np.flatnonzero(self.pool.codes == UNLABELLED)
            left = left[self._possible[left].sum(axis=1) == 1]
            for code, places in groups(self._possible[left].argmax(axis=1)):
                self.pool.prove(left[places], code)
        self._duplicates.prove()
        return super().suggest(count, pending)  # Copies of a row that had "don't know".

    def _bisect(self, count: int, askable: Bools) -> Ints:
        """Rows that could be in either of two clusters, the least certain of each border first."""
        streak = 0
        while len(self._open) and self.spaces.k > 1:
            borders, leads = self._scan(self._window + count, askable, self._window // 2 + count)
            due = len(self._answers) >= self._next_round or streak >= _STREAK or not len(leads)
            if due and not (leads < OPEN_LEAD).any():
                if askable[off := self._off_flats()].any():
                    return off[askable[off]][:count]
                if not self._prove_all(askable):
                    break
                streak = 0
                continue
            chosen = _in_turn(borders, leads, count)
            rows, rivals = self._shortlist[chosen], borders[chosen] % self.spaces.k
            for at in np.flatnonzero(leads[chosen] >= OPEN_LEAD).tolist():
                self._try_to_exclude(int(rows[at]), int(rivals[at]))
            if len(rows := rows[self._possible[rows, rivals]]):
                return rows
            streak += 1
        return self._open[:0]

    def _try_to_exclude(self, row: int, rival: int) -> None:
        """One LP before a question that it may save, or less often while those keep failing."""
        self._unproved += 1
        due = self._unproved <= _PATIENCE or not self._unproved % _THINNING
        if due and self.spaces.exclude(rival, self.pool.X, self._Y, np.array([row]))[0]:
            self._possible[row, rival], self._unproved = False, 0

    def _scan(self, size: int, askable: Bools, keep: int) -> tuple[Ints, Floats]:
        """Renew the shortlist from itself and the next open rows. Returns its borders and leads."""
        start = self._cursor if self._cursor < len(self._open) else 0
        self._cursor = start + size
        rows = np.sort(np.append(self._shortlist, self._open[start : start + size]))
        rows = rows[askable[rows] & (np.diff(rows, prepend=-1) > 0)]
        borders, leads, seconds = self.spaces.contest(self._Y, rows, self._possible)
        rank = np.abs(leads) + _JUNCTION * np.abs(seconds) + _OUTLYING * np.log(self._Y[rows, 0])
        order = rank.argsort()[: min(keep, np.count_nonzero(borders >= 0))]
        near = int(np.count_nonzero(leads < 2 * OPEN_LEAD)) - len(self._shortlist)
        self._shortlist, self._doubt = rows[order], max(0, near) / max(1, min(size, len(rows)))
        return borders[order], leads[order]

    def _off_flats(self) -> Ints:
        """For each cluster that seems flat, a row that would show it not to be. A cluster that is
        the likeliest for no such row is taken to be flat."""
        spaces, rows, found = self.spaces, self._unasked(), []
        for code in filter(spaces.seems_flat, range(spaces.k)):
            own = spaces.hull(code).frame
            off = rows[np.isinf(own.locate(self.pool.X, rows)[1])]
            if len(off) < len(rows):  # With no row on the flat, there is nothing to prove.
                off = off[spaces.winners(self._Y, off, self._possible) == code]
                found += off[:1].tolist()
                if not len(off):
                    spaces.flat |= {(code, own.rank)}
        return np.array(found, np.int64)

    def _prove_all(self, askable: Bools) -> bool:
        """Run the LPs on every open row. Returns whether any is left to ask about."""
        rows = self._open[self.pool.askable()[self._open]]
        self.spaces.eliminate(self.pool.X, self._Y, np.sort(rows), self._possible)
        self._open, self._cursor = rows[self._possible[rows].sum(axis=1) > 1], 0
        self._rounds += 1
        self._next_round = len(self._answers) + _ROUND + len(self._open) // self._window
        return bool(len(self._scan(len(self._open), askable, self._window)[0]))

    def _search(self, count: int, pending: Ints, askable: Bools) -> Ints:
        """The next rows of the search for unseen clusters."""
        self._plan = [row for row in self._plan if askable[row] or row in pending]
        if not self._plan and not len(pending):
            self._plan = self._new_plan(max(count, _FIRST_SEARCH, self._searched // 2))
        plan = np.array(self._plan, np.int64)
        return plan[askable[plan]][:count]

    @serial_blas()
    def _new_plan(self, size: int) -> list[int]:
        pool, spaces, rows = self.pool, self.spaces, self._unasked()
        codes, least = self._possible[rows].argmax(axis=1), 0.0 if self.k else _LEAST_GAIN
        best = most_widening(spaces, self._Y, rows, codes, size, least, self.rng)
        plan = np.array(best, np.int64)
        if self.k and len(plan) < size:
            # The directions are used up. Any row outside its cluster's hull could still be alone.
            plan = np.append(plan, np.setdiff1d(self._off_flats(), plan))
            for code, places in groups(codes):
                pool.prove(rows[places][spaces.in_hull(code, pool.X, rows[places])], code)
            rows = np.setdiff1d(self._unasked(), plan)
            plan = np.append(plan, rows[self._Y[rows, 0].argsort()])[:size]
            plan = plan[pool.codes[plan] == UNLABELLED]
        return list(plan.tolist())

    def remark(self) -> str | None:
        if self.k is None or self.complete or not self._answers:
            return None
        return (
            f"Only {self.spaces.k} of the {self.k} clusters were met. Until all are, any row "
            "outside the convex hull of its cluster's answers could be in another, and must be "
            "asked about. If k is not certain, leave it out."
        )

    def cover(self, rows: int, hold_back: bool) -> Cover:
        reach = np.inf
        if hold_back:  # Only then does the cover's work stay with the run.
            self._next_sweep = 2 * self._searched + _FIRST_SEARCH
            if self.k is None and self.spaces.k and not self._swept:
                self._swept = True
                reach = float(np.quantile(self._Y[:, 0] ** -2, max(0.0, 1 - _OUTLIERS / rows)) - 1)
        complete = self.complete or self.k is None
        return SeparableCover(self.spaces.frozen(), self._duplicates.cover(), complete, reach)

    def priority(self) -> Callable[[Floats], Floats] | None:
        return None if self.complete else partial(_outlyingness, self.spaces.frame)

    def unresolved(self) -> int:
        left = super().unresolved()
        if self.spaces.k < 2 or (self.k and self._searched > _FIRST_SEARCH):
            return left
        # One loose border can leave many rows open in a first round, so that alone shows no pace.
        return min(left, int(len(self._open) * (1.0 if self._rounds > 1 else self._doubt)))

    def likeliest(self, point: Floats) -> Sequence[int]:
        """The winner among the posterior means, then the winner without it, and so on."""
        Y, possible = lift(self.spaces.frame, point[None]), np.ones((1, self.spaces.k), np.bool_)
        order: list[int] = []
        while Y[0, 0] and len(order) < min(self.spaces.k, _RANKED):
            order.append(int(self.spaces.winners(Y, np.arange(1), possible)[0]))
            possible[0, order[-1]] = False
        return order

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        return certify(self.spaces, self.pool.rows[self._answers], self._classes, row, point, code)
