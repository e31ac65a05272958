"""The one-versus-all margin under a pseudometric."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastrecover.assumptions.closure import Closure, MarginAssumption
from fastrecover.assumptions.metric.closure import MetricClosure
from fastrecover.assumptions.pool import Pool
from fastrecover.metrics.forms import Metrics
from fastrecover.metrics.margin import measure_margin
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import ArrayPoints, Points
from fastrecover.validation import as_number
from fastrecover_kernels.jit import Floats, Ints

_LANDMARKS = 64  # Distances to so many rows keep the neighbourhoods that a model learns from.


class MetricMargin(MarginAssumption):
    """Every cluster is more than `gamma` times its own diameter away from all other rows.

    Clusters may have any shape. Two questions a cluster can be enough, if it is dense enough to be
    crossed in steps of `gamma` diameters.

    Parameters
    ----------
    gamma : float, optional
        A lower bound on the margin, which `metric_margin` measures. Left out, it is unknown.
    metric : str, Mahalanobis, Projection, callable or mapping, default "euclidean"
        A name from `scipy.spatial.distance`, a Python or numba function of two rows, "precomputed"
        when X is a square matrix of distances, or a mapping from each label to one of these.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X = [[0], [1], [2], [3], [4], [20], [21], [22], [23], [24]]
    >>> def oracle(rows):
    ...     return ["low" if X[row][0] < 10 else "high" for row in rows]
    >>> result = fr.recover(X, oracle, fr.MetricMargin(2.0), checks=0, seed=0)
    >>> result.labels[[2, 7]].tolist(), result.n_queries
    (['low', 'high'], 4)
    """

    def __init__(self, gamma: float | None = None, metric: Any = "euclidean") -> None:
        self.gamma = None if gamma is None else as_number(gamma, "gamma")
        self.metric = dict(metric) if isinstance(metric, Mapping) else metric
        self.metrics = Metrics(metric)

    def __repr__(self) -> str:
        parts = [] if self.gamma is None else [repr(self.gamma)]
        if not (isinstance(self.metric, str) and self.metric == "euclidean"):
            parts.append(f"metric={_describe(self.metric)}")
        return f"MetricMargin({', '.join(parts)})"

    def bind(self, X: Any) -> tuple[Self, Points]:
        bound = copy.copy(self)
        bound.metrics, points = self.metrics.bind(X)
        return bound, points

    def at(self, gamma: float | None) -> Self:
        other = copy.copy(self)
        other.gamma = None if gamma is None else as_number(gamma, "gamma")
        return other

    @property
    def names_labels(self) -> bool:
        return self.metrics.by_label

    def features(self, points: Points, rng: np.random.Generator) -> Points:
        """For a matrix of distances, each row's distances to a few random rows."""
        if not self.metrics.precomputed:
            return points
        landmarks = points.take(rng.choice(points.n, min(points.n, _LANDMARKS), replace=False))
        everything = points.take(np.arange(points.n))
        return ArrayPoints(self.metrics.distinct[0].between(landmarks, everything).T)

    def check_new_points(self, points: Points) -> None:
        if self.metrics.precomputed:
            raise ValueError(f"{self!r} speaks only of the rows of X, and not of new points")
        self.metrics.bind(points)  # Refuses a row that has no distance.

    def metric_of(self, label: Hashable) -> Metric:
        return self.metrics.of(label)

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        return MetricClosure(pool, rng, self.gamma or 0.0, self.metrics, classes)

    def measure(self, X: Floats, codes: Ints, classes: Sequence[Hashable]) -> float:
        if not len(codes):
            return np.inf
        return measure_margin(self.metrics, ArrayPoints(X), codes, classes).gamma


def _describe(metric: Any) -> str:
    """Text that is the same in every process, as a function's address is not."""
    if not isinstance(metric, dict):
        return (
            getattr(metric, "__name__", type(metric).__name__) if callable(metric) else repr(metric)
        )
    entries = [f"{label!r}: {_describe(each)}" for label, each in list(metric.items())[:5]]
    return "{" + ", ".join(entries + ["..."] * (len(metric) > 5)) + "}"
