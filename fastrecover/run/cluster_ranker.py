"""Which cluster to show beside a row first. The order costs or saves questions, and no more.

The rows that are asked about lie far from every answer, so the nearest answer is a poor guide. A
better one is the minimax distance of single linkage: the widest step on the easiest path through a
sample. It is tried on the data as it is and whitened, beside the strategy's own ranking, and the
one of the three that would have wasted the fewest questions so far is followed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastrecover.learning.embedding import Embedding, draw_sample, needs_pivots, spanning_tree
from fastrecover.metrics.pseudometrics import EUCLIDEAN
from fastrecover.points import UNLABELLED
from fastrecover.strategies.strategy import RunContext
from fastrecover_kernels.jit import Floats, Ints

_SAMPLE = 2048  # Its two trees take a few milliseconds.
_PIVOTS = 32  # For wide rows: enough to tell some dozens of clusters apart.


class _MinimaxPaths:
    """A sample's spanning tree in some coordinates, and where on it each answered row lies."""

    def __init__(self, sample: Floats, coordinates: Callable[[Floats], Floats]) -> None:
        self._coordinates, Y = coordinates, coordinates(sample)
        order, self._steps = spanning_tree(Y)
        self._index = EUCLIDEAN.index(Y[order])
        self._places = np.empty(0, np.int64)

    def add(self, features: Floats) -> None:
        self._places = np.append(self._places, self._locate(features))

    def distances(self, features: Floats) -> Floats:
        """The minimax distance from one row to each row added."""
        place, rising = self._locate(features)[0], np.maximum.accumulate
        before, after = rising(self._steps[place:0:-1])[::-1], rising(self._steps[place + 1 :])
        return np.concatenate([before, [0.0], after])[self._places]

    def _locate(self, features: Floats) -> Ints:
        """The place in the tree's order of each row's nearest neighbour in the sample."""
        return self._index.nearest(self._coordinates(features)).positions


class ClusterRanker:
    """Ranks the clusters for a row. It reads the new answers in `context` at every call."""

    def __init__(self, context: RunContext) -> None:
        self._context, points = context, context.points
        sample = points.take(draw_sample(points, _SAMPLE, np.random.default_rng(context.seed)))
        self._embedding = fit = Embedding(sample, pivots=_PIVOTS * needs_pivots(points.m, None))
        self._paths = [_MinimaxPaths(fit.frame.points, way) for way in (fit.scaled, fit.whitened)]
        self._read = 0  # How many answers have been taken in.
        self._codes = np.empty(0, np.int32)  # Of those that have a label.
        self._rankings: dict[int, list[list[int]]] = {}  # All three, for each row with no answer.
        self._wasted = np.zeros(len(self._paths) + 1, np.int64)

    def order(self, row: int, likeliest: Sequence[int]) -> list[int]:
        """Every cluster's code, the likeliest first, given the strategy's own ranking."""
        features = self._catch_up(row)
        count = len(self._context.answers.classes)
        own, rankings = np.array(list(dict.fromkeys([*likeliest, *range(count)]))), []
        for paths in self._paths:
            nearest = np.full(count, np.inf)
            np.minimum.at(nearest, self._codes, paths.distances(features))
            rankings.append(own[nearest[own].argsort(kind="stable")].tolist())
        self._rankings[row] = [*rankings, own.tolist()]
        return self._rankings[row][self._wasted.argmin()]

    def _catch_up(self, row: int) -> Floats:
        """Take in the new answers. Returns the features of `row`, from the same read of X."""
        rows, codes = self._context.answers.since(self._read)
        self._read += len(rows)
        for answered, code in zip(rows.tolist(), codes.tolist(), strict=True):
            rankings = self._rankings.pop(answered, None)
            if rankings and code in rankings[0]:
                self._wasted += [ranking.index(code) for ranking in rankings]
        labelled = codes != UNLABELLED
        features = self._embedding.features(self._context.points.take(np.r_[rows[labelled], row]))
        self._codes = np.append(self._codes, codes[labelled])
        for paths in self._paths:
            paths.add(features[:-1])
        return features[-1:]
