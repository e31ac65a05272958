"""What is known of one cluster under a metric margin: its rows, and how wide it is at least."""

import sys

import numpy as np

from fastrecover.metrics.pseudometrics import Metric
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Floats, Ints

_SWEEP_ROWS = 4096
_SWEEPS, _BEAM = 4, 4
_JUDGES = 128


class Cluster:
    """Rows are pool positions, and X is the pool's values.

    Attributes
    ----------
    width, ends
        A lower bound on the diameter, and the two members that are that far apart.
    reach
        A row at most this far from a member is in the cluster.
    widenings
        Every pair that has been `ends`, to explain the steps that relied on it.
    searched
        The reach with which the surroundings of all but the latest members have been searched.
        It is -1 when there are new rows to search among.
    """

    def __init__(self, metric: Metric, gamma: float, first: int) -> None:
        self.metric, self.gamma = metric, gamma
        self.size = self.answers = self._swept = 0
        self.width = self.reach = self.searched = 0.0
        self.ends = (first, first)
        self.widenings = [self.ends]
        self._fresh: list[Ints] = []
        self._parts: list[Ints] = []
        self._outlier = (-1.0, first)  # Of the recent members, the farthest from an end.

    @property
    def members(self) -> Ints:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    @property
    def stalled(self) -> bool:
        """Whether its answers have proved next to nothing."""
        return self.size <= 4 * self.answers

    @property
    def young(self) -> bool:
        """Whether it is stalled, but another answer or two may well start a flood."""
        return self.answers <= 3 and self.stalled

    @property
    def wants_spark(self) -> bool:
        """Far-flung answers give a diameter, but may all be outliers that reach nothing."""
        return self.young and self.reach > 0

    def spark(self, X: Floats, candidates: Ints) -> int:
        """The candidate that would bring the most others within reach, were it a member."""
        members = X.take(self.members, axis=0)
        candidates = candidates[:: 1 + len(candidates) // _SWEEP_ROWS]
        outward = self.metric.between(X.take(candidates, axis=0), members)
        widths, gaps = np.maximum(outward.max(axis=1), self.width), outward.min(axis=1)
        judges = np.arange(0, len(candidates), 1 + len(candidates) // _JUDGES)
        tried = np.union1d(np.argsort(-widths, kind="stable")[: _JUDGES // 8], judges[::4])
        lengths = self.metric.between(X[candidates[tried]], X[candidates[judges]])
        lengths[tried[:, None] == judges] = np.inf
        reached = np.minimum(lengths, gaps[judges]) / widths[tried, None] <= self.gamma
        return int(candidates[tried[np.lexsort([widths[tried], reached.sum(axis=1)])[-1]]])

    def sample(self, size: int) -> Ints:
        return self.members[:: 1 + len(self.members) // size]

    def admit(self, X: Floats, positions: Ints) -> None:
        """Add members, and try them against the two ends."""
        self._parts.append(positions)
        self.size += len(positions)
        self._fresh.append(positions)
        lengths = self.metric.between(X.take(positions, axis=0), X.take(self.ends, axis=0))
        row, end = divmod(int(lengths.argmax()), 2)
        self._outlier = max(self._outlier, (float(lengths[row, end]), int(positions[row])))
        if lengths[row, end] > self.width:
            self.widen(X, int(positions[row]), self.ends[end])

    def sources(self, X: Floats) -> Ints:
        """The members to search around next: the latest, or all if the reach has grown since."""
        if self._fresh and self.searched >= 0:
            fresh, self._fresh = np.concatenate(self._fresh), []
            return fresh
        self._fresh = []
        self._stretch(X)
        stale, self.searched = self.searched < self.reach, self.reach
        return self.members if stale else self.members[:0]

    def witness(
        self, X: Floats, point: Floats, among: Ints | None = None, width: float | None = None
    ) -> tuple[int, float] | None:
        """A member that surely reaches `point`, and its distance, judged on all that is known.

        `among` and `width` restrict that to some members and a smaller diameter.
        """
        among = self.members if among is None else among
        near = int(among[self.metric.between(X.take(among, axis=0), point[None]).argmin()])
        length = float(self.metric.at_most(point[None], X[near : near + 1])[0])
        reach = self.reach if width is None else self._reach(width)
        return (near, length) if length <= reach else None

    def _stretch(self, X: Floats) -> None:
        """Look for a wider pair, by going from a recent member to the farthest from it, and on."""
        if self._outlier[0] < 0:
            return
        starts, self._outlier = np.array([self._outlier[1]]), (-1.0, 0)
        members, beam = self.sample(_SWEEP_ROWS), 1
        if self.size > 1.25 * self._swept:  # Seldom enough to afford following several at once.
            self._swept, beam = self.size, _BEAM
        rows, last = X.take(members, axis=0), 0.0
        for _ in range(_SWEEPS):
            lengths = self.metric.between(rows, X.take(starts, axis=0))
            far, start = divmod(int(lengths.argmax()), len(starts))
            if lengths[far, start] > self.width:
                self.widen(X, int(starts[start]), int(members[far]))
            if lengths[far, start] <= last or (beam == 1 and members[far] in self.ends):
                break
            last = lengths[far, start]
            starts = members[[far] if beam == 1 else lengths.max(axis=1).argsort()[-beam:]]

    def widen(self, X: Floats, a: int, b: int) -> None:
        """Take two members as the ends, if they are further apart than those."""
        width = self.span(X, a, b)
        if width > self.width:
            self.width, self.reach, self.ends = width, self._reach(width), (a, b)
            self.widenings.append(self.ends)

    def span(self, X: Floats, a: int, b: int) -> float:
        """A lower bound on the distance between two positions."""
        if (X[a] == X[b]).all():  # Whatever a function's rounding, or its definition, makes of it.
            return 0.0
        return min(float(self.metric.at_least(X[a : a + 1], X[b : b + 1])[0]), sys.float_info.max)

    def _reach(self, width: float) -> float:
        """Finite even for an infinite gamma, and 0 while nothing is known of the width."""
        return min(self.gamma * (1 - ROOM) * width, sys.float_info.max) if width else 0.0
