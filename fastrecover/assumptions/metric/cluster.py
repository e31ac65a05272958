"""Clusters under a metric margin: the members of each, and a lower bound on its diameter.

The bound is the distance between two members, found by double sweeps (to the farthest member from
one, and on from there). A row within gamma times that bound of any member is in the cluster, which
is the test that `MetricCover` applies to the rows outside the pool.
"""

import sys
from collections.abc import Mapping

import numpy as np

from fastrecover.metrics.neighbours import Index
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import ANY

_SWEEP_ROWS = 4096  # A sample this large has a pair nearly as far apart as any.
_SWEEPS = 4  # More seldom find a wider pair.
_BEAM, _BEAM_GROWTH = 4, 1.25  # So many starts are followed at once, after growth by this factor.
_STALLED = 4  # A cluster with no more members than this for each answer has not flooded.
SEED_ANSWERS = 3  # Two answers give a diameter, and a third reaches the dense part if they do not.

_HELD_VALUES, _HELD_ROWS = 2**19, 2**13  # About the most that a sweep holds back.
_LEAST_REACH = 0.5  # It keeps this share of the reach, however little that holds back.
_CACHED_VALUES, _LEAST_SAMPLE = 2**20, 64  # It first tries a sample of members that fits the cache.
_PROBES = 256  # Members on whose spacing that share is judged.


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
        self._farthest = (-1.0, first)  # Of the recent members, the farthest from an end.

    @property
    def members(self) -> Ints:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    @property
    def stalled(self) -> bool:
        """Whether its answers have proved next to nothing."""
        return self.size <= _STALLED * self.answers

    @property
    def needs_seed(self) -> bool:
        """Whether it has a diameter, but from outlying answers that reach no other row."""
        return self.answers <= SEED_ANSWERS and self.stalled and self.reach > 0

    def sample(self, size: int) -> Ints:
        return self.members[:: 1 + len(self.members) // size]

    def admit(self, X: Floats, positions: Ints) -> None:
        """Add members, and try them against the two ends."""
        self._parts.append(positions)
        self.size += len(positions)
        self._fresh.append(positions)
        lengths = self.metric.from_rows(X, positions, X.take(self.ends, axis=0))
        row, end = divmod(int(lengths.argmax()), 2)
        self._farthest = max(self._farthest, (float(lengths[row, end]), int(positions[row])))
        if lengths[row, end] > self.width:
            self.widen(X, int(positions[row]), self.ends[end])

    def sources(self, X: Floats) -> Ints:
        """The members to search around next: the latest, or all if the reach has grown since."""
        if self._fresh and self.searched >= 0:
            fresh, self._fresh = np.concatenate(self._fresh), []
            return fresh
        self._fresh = []
        self._sweep_for_width(X)
        stale, self.searched = self.searched < self.reach, self.reach
        return self.members if stale else self.members[:0]

    def witness(
        self, X: Floats, point: Floats, among: Ints | None = None, width: float | None = None
    ) -> tuple[int, float] | None:
        """A member that surely reaches `point`, and its distance, judged on all that is known.

        `among` and `width` restrict that to some members and a smaller diameter.
        """
        among = self.members if among is None else among
        near = int(among[self.metric.from_rows(X, among, point[None]).argmin()])
        length = float(self.metric.at_most(point[None], X[near : near + 1])[0])
        reach = self.reach if width is None else self._reach(width)
        return (near, length) if length <= reach else None

    def _sweep_for_width(self, X: Floats) -> None:
        """Look for a wider pair, by going from a recent member to the farthest from it, and on."""
        if self._farthest[0] < 0:
            return
        starts, self._farthest = np.array([self._farthest[1]]), (-1.0, 0)
        members, beam = self.sample(_SWEEP_ROWS), 1
        if self.size > _BEAM_GROWTH * self._swept:
            self._swept, beam = self.size, _BEAM
        last = 0.0
        for _ in range(_SWEEPS):
            lengths = self.metric.from_rows(X, members, X.take(starts, axis=0))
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


class MetricCover:
    """A `Cover`: for each metric, an index of its clusters' members, each with its reach."""

    def __init__(
        self, X: Floats, groups: Mapping[Metric, Mapping[int, Cluster]], rows: int, hold_back: bool
    ) -> None:
        self.parts: list[tuple[Index, Ints]] = []
        for metric, clusters in groups.items():
            few = _LEAST_SAMPLE + _CACHED_VALUES // (X.shape[1] * len(clusters))
            thinned = hold_back and any(cluster.size >= few for cluster in clusters.values())
            for most in [few, len(X) + 1] if thinned else [len(X) + 1]:
                members = [cluster.sample(most) for cluster in clusters.values()]
                sizes, positions = list(map(len, members)), np.concatenate(members)
                reach = np.repeat([cluster.reach for cluster in clusters.values()], sizes)
                index = metric.quick_index(X, positions)
                share = _reach_share(index, X, positions, reach, rows) if hold_back else 1.0
                if share < 1:  # This sample is enough.
                    break
            index.set_reach(reach * share)
            # A row that nothing reaches gets position -1, which is the last code.
            self.parts.append(
                (index, np.repeat([*clusters, UNLABELLED], [*sizes, 1]).astype(np.int32))
            )

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        for index, owners in self.parts:
            left = codes == UNLABELLED
            if 2 * np.count_nonzero(left) > len(left):  # Searching a few more beats copying most.
                np.copyto(codes, owners.take(index.reaching(block)), where=left)
            else:
                codes[left] = owners.take(index.reaching(block[left]))


def _reach_share(index: Index, X: Floats, positions: Ints, reach: Floats, rows: int) -> float:
    """The share of the reach that still covers all but a few thousand `rows`.

    It is judged on how far some of the members are from their nearest other member.
    """
    probes = np.flatnonzero(reach > 0)
    probes = probes[:: 1 + len(probes) // min(_PROBES, 1 + _CACHED_VALUES // X.shape[1])]
    held = len(probes) * min(_HELD_ROWS, _HELD_VALUES // X.shape[1]) // max(rows, 1)
    if held >= len(probes):
        return _LEAST_REACH
    own = np.arange(len(probes))
    index.tag(probes, own)
    shares = index.nearest(X[positions[probes]], reach[probes], own).distances / reach[probes]
    index.tag(probes, ANY)
    shares.sort()
    usual, most = shares[len(shares) // 2], shares[-1 - held]
    # Where all gaps are alike, as in high dimension, rows held back lead nowhere and cost time.
    return float(np.clip(most + (1 - most) * (usual / most) if most else 0, _LEAST_REACH, 1.0))
