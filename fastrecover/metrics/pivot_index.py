"""A pivot table, which spares calls to a costly distance function, by the triangle inequality.

The distances from a row to a few pivots are its coordinates. Two rows are at least as far apart as
their coordinates are in any one place, so a compiled search there says which pair to try.
"""

import math
from typing import Any

import numpy as np

from fastrecover.metrics.farthest_first import farthest_first
from fastrecover.metrics.neighbours import Found, Index, ScanIndex
from fastrecover.metrics.pseudometrics import Metric, TreeMetric
from fastrecover.tolerances import DISTANCE_NOISE, ROOM
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import GONE
from fastrecover_kernels.metric.distance import CHEBYSHEV

_BOUND = TreeMetric(CHEBYSHEV)
_PIVOTS = 6  # Each costs one call a row, and more add little in a low intrinsic dimension.
_SAMPLE = 32  # Rows among which pivots are chosen, farthest first, for 1,024 calls.
_FEW = 128  # So few rows do not repay those calls.


def pivot_index(metric: Metric, X: Floats) -> Index:
    """A `PivotIndex`, unless the rows are few or a sample breaks the triangle inequality."""
    if len(X) <= _FEW:
        return ScanIndex(metric, X)
    sample = X[:: len(X) // _SAMPLE][:_SAMPLE]
    among = metric.between(sample, sample)
    if (_BOUND.between(among, among) > among + DISTANCE_NOISE * among.max()).any():
        return ScanIndex(metric, X)
    pivots = farthest_first(among[0].copy(), _PIVOTS, among.__getitem__)
    return PivotIndex(metric, X, sample[pivots])


class PivotIndex(ScanIndex):
    def __init__(self, metric: Metric, X: Floats, pivots: Floats) -> None:
        super().__init__(metric, X)
        self.pivots = pivots
        self.places = metric.between(X, pivots)

    def nearest(self, Q: Floats, below: Any = np.inf, codes: Any = GONE) -> Found:
        """Only the row nearest by its coordinates is tried, so a nearer one may be missed."""
        index = _BOUND.index(self.places)
        index.tag(np.arange(len(self.tags)), self.tags)
        found = index.nearest(self.metric.between(Q, self.pivots), np.inf, codes).positions
        lengths = np.where(found < 0, np.inf, self.metric.paired(Q, self.X[found]))
        return Found(np.where(lengths < below, found, -1), np.minimum(lengths, below))

    def reaching(self, Q: Floats) -> Ints:
        places = self.metric.between(Q, self.pivots)
        return self._pair(Q, places, self.X, self.places, self.reach)

    def remove_within(self, Q: Floats, code: int, reach: float) -> Ints:
        live, places = self._live(code), self.metric.between(Q, self.pivots)
        found = self._pair(self.X[live], self.places[live], Q, places, np.full(len(Q), reach))
        self.tags[live[found >= 0]] = GONE
        return live[found >= 0]

    def _pair(self, Q: Floats, at: Floats, rows: Floats, places: Floats, reach: Floats) -> Ints:
        """As `_match`, given the coordinates of both sides."""
        slack = ROOM * float(places.max()) + math.ulp(0)  # For rounding, and a tie counts.
        found = _BOUND.index(places).nearest(at, float(reach.max()) + slack).positions
        tried = np.flatnonzero(found >= 0)
        ends = found[tried]
        for query in tried[self.metric.paired(Q[tried], rows[ends]) > reach[ends]].tolist():
            room = reach - _BOUND.between(places, at[query, None])[:, 0]
            hopeful = np.flatnonzero(room >= -slack)
            hopeful = hopeful[np.argsort(-room[hopeful], kind="stable")]
            hit = self._match(Q[query, None], rows[hopeful], reach[hopeful])[0]
            found[query] = hopeful[hit] if hit >= 0 else -1
        return found
