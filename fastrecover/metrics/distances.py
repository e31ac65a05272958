"""The farthest pair within a set of rows, and the nearest pair between two sets."""

from typing import Any

from fastrecover.metrics.closest_pair import RowGroups, closest_pairs
from fastrecover.metrics.farthest_pair import farthest_pair
from fastrecover.metrics.forms import Metrics
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import Points, as_points
from fastrecover.validation import check_rows


def diameter(X: Any, metric: Any = "euclidean") -> float:
    """The largest distance between two rows.

    Parameters
    ----------
    X : (n, m) array_like
        A memory map is read in pieces. For "precomputed", the n x n distances.
    metric : str, Mahalanobis, Projection or callable, default "euclidean"
        As for `MetricMargin`, but only one.

    Examples
    --------
    >>> import fastrecover as fr
    >>> fr.diameter([[0, 0], [3, 4], [1, 1]]), fr.diameter([[0, 0], [3, 4], [1, 1]], "cityblock")
    (5.0, 7.0)
    """
    metrics, points = _one(metric).bind(X)
    return farthest_pair(_all_rows(points, metrics.of(None), "X", 0)).length


def set_distance(A: Any, B: Any, metric: Any = "euclidean") -> float:
    """The least distance from a row of `A` to a row of `B`.

    Parameters
    ----------
    A, B : array_like
        Tables with the same number of columns. A memory map is read in pieces.
    metric : str, Mahalanobis, Projection or callable, default "euclidean"
        As for `MetricMargin`, but only one, and not "precomputed".

    Examples
    --------
    >>> import fastrecover as fr
    >>> fr.set_distance([[0, 0], [1, 0]], [[4, 4], [9, 9]])
    5.0
    """
    metrics = _one(metric)
    if metrics.precomputed:
        raise ValueError(
            'metric cannot be "precomputed" here, as A and B are points: '
            "for a matrix D and row numbers a and b, take D[np.ix_(a, b)].min()"
        )
    a, b = as_points(A, "A"), as_points(B, "B")
    if a.m != b.m:
        raise ValueError(f"A and B must have the same number of columns, not {a.m} and {b.m}")
    bound = metrics.bind(a)[0].bind(b)[0].of(None)
    few, many = sorted([_all_rows(a, bound, "A", 0), _all_rows(b, bound, "B", 1)], key=len)
    return min(pair.length for pair in closest_pairs(many, few))


def _one(metric: Any) -> Metrics:
    metrics = Metrics(metric)
    if metrics.by_label:
        raise TypeError("metric cannot be a mapping here, as the rows have no labels")
    return metrics


def _all_rows(points: Points, metric: Metric, name: str, code: int) -> RowGroups:
    check_rows(points.n, name)
    return RowGroups(points, metric, [(code, range(points.n))]).distinct()
