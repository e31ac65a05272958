"""What is known of one cluster under a metric margin: its rows, and how wide it is at least."""

import sys

import numpy as np

from fastrecover.geometry.metrics import Metric
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Floats, Ints

_SWEEP_ROWS = 4096
_SWEEPS = 4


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
    """

    def __init__(self, metric: Metric, gamma: float, first: int) -> None:
        self.metric, self.gamma = metric, gamma
        self.size = self.answers = 0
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
            self._widen(X, int(positions[row]), self.ends[end])

    def sources(self, X: Floats) -> Ints:
        """The members to search around next: the latest, or all if the reach has grown since."""
        if self._fresh:
            fresh, self._fresh = np.concatenate(self._fresh), []
            return fresh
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
        start, self._outlier = self._outlier[1], (-1.0, 0)
        members = self.sample(_SWEEP_ROWS)
        rows, last = X.take(members, axis=0), 0.0
        for _ in range(_SWEEPS):
            lengths = self.metric.between(X[start : start + 1], rows)[0]
            far = int(lengths.argmax())
            if lengths[far] > self.width:
                self._widen(X, start, int(members[far]))
            if lengths[far] <= last or (start in self.ends and members[far] in self.ends):
                break
            start, last = int(members[far]), lengths[far]

    def _widen(self, X: Floats, a: int, b: int) -> None:
        width = self.span(X, a, b)
        if width > self.width:
            self.width, self.reach, self.ends = width, self._reach(width), (a, b)
            self.widenings.append(self.ends)

    def span(self, X: Floats, a: int, b: int) -> float:
        """A lower bound on the distance between two positions."""
        return min(float(self.metric.at_least(X[a : a + 1], X[b : b + 1])[0]), sys.float_info.max)

    def _reach(self, width: float) -> float:
        """Finite even for an infinite gamma, and 0 while nothing is known of the width."""
        return min(self.gamma * (1 - ROOM) * width, sys.float_info.max) if width else 0.0
