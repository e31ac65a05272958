"""Which cluster to show beside a row first, and which answers to confirm. It decides no label.

Three rankings compete, and the one that would have wasted the fewest questions so far is followed.
One is the strategy's own, completed by the nearest answer. That is a poor guide where the rows
asked about lie far from every answer. So the other two use the minimax distance of single linkage,
the widest step on the easiest path through a sample: on the data as it is, and whitened.

The same distance shows where a wrong answer would matter. A wrong "different" splits a cluster
into two neighbours. A wrong "same" that hides a cluster joins its row from further away than any
before; of n rows, only about ln n set such a record by chance.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastrecover.learning.embedding import (
    Embedding,
    draw_sample,
    needs_pivots,
    readable_parts,
    spanning_tree,
)
from fastrecover.metrics.pseudometrics import EUCLIDEAN
from fastrecover.points import UNLABELLED
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats

_SAMPLE = 2048  # Its two trees take a few milliseconds.
_PIVOTS = 32  # For wide rows: enough to tell some dozens of clusters apart.
_NEIGHBOURS = 2  # The clusters that a new one is told apart from twice. A later row adds one.


class Doubt(NamedTuple):
    """Whether a row, or its `whole` cluster, belongs with `cluster`."""

    row: int
    cluster: int
    whole: bool


class _SingleLinkage:
    """A sample's spanning tree in some coordinates, and where on it each labelled row lies."""

    def __init__(self, sample: Floats, coordinates: Callable[[Floats], Floats]) -> None:
        self._coordinates, Y = coordinates, coordinates(sample)
        order, self._steps = spanning_tree(Y)
        self._sample, self._index = Y[order], EUCLIDEAN.index(Y[order])
        self._places, self._codes = np.empty(0, np.int64), np.empty(0, np.int64)
        self._founders: list[int] = []  # The place of each cluster's first row.
        self._widest: list[float] = []  # The greatest distance at which a row joined each cluster.

    def place(self, features: Floats) -> int:
        """Where a row's nearest neighbour in the sample comes in the tree's order."""
        return int(self._index.nearest(self._coordinates(features)).positions[0])

    def distances(self, place: int) -> Floats:
        """The minimax distance to each cluster's nearest row."""
        rising, nearest = np.maximum.accumulate, np.full(len(self._founders), np.inf)
        before, after = rising(self._steps[place:0:-1])[::-1], rising(self._steps[place + 1 :])
        np.minimum.at(nearest, self._codes, np.concatenate([before, [0.0], after])[self._places])
        return nearest

    def nearest_first(self, place: int) -> list[int]:
        """The codes of the labelled rows, from the nearest in a straight line."""
        squares = np.square(self._sample[self._places] - self._sample[place]).sum(axis=1)
        return list(self._codes[squares.argsort(kind="stable")].tolist())

    def add(self, place: int, code: int) -> tuple[bool, list[int]]:
        """Add a row. Returns whether it joins from a record distance, and the nearest clusters."""
        distances, founds = self.distances(place), code == len(self._founders)
        straight = np.square(self._sample[self._founders] - self._sample[place]).sum(axis=1)
        others = [c for c in np.lexsort([straight, distances]).tolist() if c != code]
        self._places, self._codes = np.append(self._places, place), np.append(self._codes, code)
        if founds:
            self._founders.append(place)
            self._widest.append(-1.0)
            return False, others[:_NEIGHBOURS]
        widest, self._widest[code] = self._widest[code], max(self._widest[code], distances[code])
        return distances[code] > widest, others[:1]


class ClusterRanker:
    """Ranks the clusters for a row, and names doubts. It reads `context.answers` in every call."""

    def __init__(self, context: RunContext) -> None:
        self._context, points = context, context.points
        sample = points.take(draw_sample(points, _SAMPLE, np.random.default_rng(context.seed)))
        self._embedding = fit = Embedding(sample, pivots=_PIVOTS * needs_pivots(points.m, None))
        self._trees = [_SingleLinkage(fit.frame.points, way) for way in (fit.scaled, fit.whitened)]
        self._read = 0  # How many answers have been taken in.
        self._places: dict[int, list[int]] = {}  # Of a row, in each tree.
        self._rankings: dict[int, list[list[int]]] = {}  # All three, for each row with no answer.
        self._wasted = np.zeros(len(self._trees) + 1, np.int64)
        self._doubts: list[Doubt] = []
        self._neighbours: set[frozenset[int]] = set()  # The pairs of clusters doubted so far.

    def order(self, row: int, likeliest: Callable[[int], Sequence[int]]) -> list[int]:
        """Every cluster's code, the likeliest first, given the strategy's own ranking."""
        count = len(self._context.answers.classes)
        if row not in self._rankings or len(self._rankings[row][0]) < count:
            self._catch_up([row])
            nearest = self._trees[0].nearest_first(self._places[row][0])
            own = np.array(list(dict.fromkeys([*likeliest(row), *nearest])))
            self._rankings[row] = [
                own[tree.distances(place)[own].argsort(kind="stable")].tolist()
                for tree, place in zip(self._trees, self._places[row], strict=True)
            ] + [own.tolist()]
        return self._rankings[row][self._wasted.argmin()]

    def new_doubts(self) -> list[Doubt]:
        """What the labels since the last call leave in doubt."""
        self._catch_up([])
        doubts, self._doubts = self._doubts, []
        return doubts

    def _catch_up(self, upcoming: list[int]) -> None:
        """Take in the new answers, and place their rows and `upcoming` with one read of X."""
        rows, codes = (each.tolist() for each in self._context.answers.since(self._read))
        self._read += len(rows)
        unread, points = [r for r in rows + upcoming if r not in self._places], self._context.points
        for part in readable_parts(np.array(unread, np.int64), points):
            for row, features in zip(
                part, self._embedding.features(points.take(part)), strict=True
            ):
                self._places[int(row)] = [tree.place(features[None]) for tree in self._trees]
        for row, code in zip(rows, codes, strict=True):
            rankings = self._rankings.pop(row, None)
            if rankings and code in rankings[0]:
                self._wasted += [ranking.index(code) for ranking in rankings]
            if code != UNLABELLED:
                self._add(row, code)

    def _add(self, row: int, code: int) -> None:
        for tree, place in zip(self._trees, self._places[row], strict=True):
            is_widest, neighbours = tree.add(place, code)
            if is_widest:
                self._doubts.append(Doubt(row, code, whole=False))
            for other in neighbours:
                if frozenset([code, other]) not in self._neighbours:
                    self._neighbours.add(frozenset([code, other]))
                    self._doubts.append(Doubt(row, other, whole=True))
