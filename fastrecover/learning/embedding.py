"""A sample of the rows in a few float32 coordinates, and its minimum spanning tree.

The outlier search and the ranking of clusters both work on these. They only choose questions, so a
distorted distance can cost a question and never a label.
"""

from typing import NamedTuple

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.metrics.pseudometrics import EUCLIDEAN, Metric, TreeMetric
from fastrecover.parallel import slices
from fastrecover.points import Points
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.learning.spanning import prim
from fastrecover_kernels.metric import distance
from fastrecover_kernels.simd import LANES, aligned_zeros, padded

_MOST_VALUES = 2**23  # Of X, held at once: 64 MB.
_MOST_COLUMNS = 64  # Past it, a sample's covariance is too noisy and too dear to whiten by.
_NORMS = (distance.EUCLIDEAN, distance.CITYBLOCK, distance.CHEBYSHEV)  # The first stands for all.
_FAR = 1e15  # Coordinates are clipped here, so that their squares fit in float32.


def rows_at_once(points: Points) -> int:
    """How many rows of X to hold in memory together."""
    return max(1, _MOST_VALUES // points.m)


def readable_parts(rows: Ints, points: Points) -> list[Ints]:
    """These rows in as few parts as can each be read at once."""
    return [rows[part] for part in slices(len(rows), rows_at_once(points)) if len(rows)]


def draw_sample(points: Points, size: int, rng: np.random.Generator) -> Ints:
    """`size` uniformly random rows in random order, or as many as there are and memory allows."""
    return rng.choice(points.n, min(size, points.n, rows_at_once(points)), replace=False)


def needs_pivots(m: int, metric: Metric | None) -> bool:
    """Whether the columns are too many, or are not what the metric measures."""
    is_norm = metric is None or (type(metric) is TreeMetric and metric.kind in _NORMS)
    return m > _MOST_COLUMNS or not is_norm


class Embedding:
    """Coordinates fitted to the rows of X, which are in random order.

    A row's features are its own values or, with `pivots`, its distances from that many rows of X.
    Those show any metric, in any number of columns, at the cost of a few distances a row.

    Attributes
    ----------
    frame : Frame
        Of the features of X, which are `frame.points`.
    """

    def __init__(self, X: Floats, metric: Metric | None = None, pivots: int = 0) -> None:
        self._metric, self._pivots, self._width = metric or EUCLIDEAN, X[:pivots].copy(), pivots
        self._floor = np.zeros(pivots)
        features = self.features(X)
        if pivots:
            # In many dimensions, a pivot's distance of 0 from itself would make it an outlier.
            least = features.min(axis=0, where=features > 0, initial=np.inf)
            self._floor = np.where(least < np.inf, least, 0)
        self.frame = Frame(np.maximum(features, self._floor) if pivots else features, rounds=1)

    def features(self, X: Floats) -> Floats:
        if not self._width:
            return X
        features = np.zeros((len(X), self._width))
        features[:, : len(self._pivots)] = self._metric.between(X, self._pivots)
        return features.clip(self._floor, np.finfo(float).max)

    def scaled(self, features: Floats) -> Floats:
        """The features in one common unit, in which the fitted rows lie within 2 of 0."""
        origin, scales = self.frame.charts.origin, self.frame.charts.scale
        scale = scales[scales > 0].min() if scales.any() else np.float64(1)
        with np.errstate(over="ignore", invalid="ignore"):
            return _bounded(features * scale - origin * scale)

    def whitened(self, features: Floats) -> Floats:
        """The features in coordinates in which the fitted rows have unit covariance."""
        return self.locate(features)[0]

    def locate(self, features: Floats) -> tuple[Floats, Floats]:
        """Those, and their squared norms: infinite off the affine hull of the fitted rows."""
        Y, norms = self.frame.locate(features)
        return _bounded(Y[:, : max(1, self.frame.rank)]), norms


def _bounded(Y: Floats) -> Floats:
    return np.fmax(np.fmin(Y, _FAR), -_FAR).astype(np.float32)


class SpanningTree(NamedTuple):
    """Points in the `order` in which Prim's method joins them, with the `steps` that join them.

    Every cluster of single linkage is a run of this order. So the widest step that a path between
    two points must take is the largest step after the earlier one, up to the later.
    """

    order: Ints
    steps: Floats


def spanning_tree(Y: Floats, roots: Bools | None = None) -> SpanningTree:
    """Grow a tree over the rows of Y from `roots`, or else from the first. Their steps are 0."""
    n, size = len(Y), padded(len(Y), LANES)
    columns, squares = aligned_zeros((Y.shape[1], size), np.float32), np.full(size, np.inf, "f4")
    columns[:, :n], columns[:, n:], order = Y.T, np.inf, np.arange(n)
    squares[np.flatnonzero(roots) if roots is not None and roots.any() else 0] = 0
    prim(columns, squares, order)
    return SpanningTree(order[::-1], np.sqrt(squares[:n][::-1], dtype=np.float64))
