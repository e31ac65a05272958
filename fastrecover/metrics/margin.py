"""The one-versus-all margin of a labelling: each cluster's closest foreign pair over its diameter.

Both are exact, so the result is safe to state as a `MetricMargin`.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

from fastrecover.geometry.margin import Margin
from fastrecover.metrics.closest_pair import RowGroups, closest_pairs
from fastrecover.metrics.farthest_pair import farthest_pair
from fastrecover.metrics.forms import Metrics
from fastrecover.points import Points, complete_points
from fastrecover.points.groups import groups
from fastrecover.points.labels import encode_labels
from fastrecover_kernels.jit import Ints


def metric_margin(X: Any, labels: Any, metric: Any = "euclidean") -> Margin:
    """Measure each cluster's distance to the other rows, over its own diameter.

    Parameters
    ----------
    X : (n, m) array_like
        A memory map is read in pieces. For "precomputed", the n x n distances.
    labels : (n,) array_like
        Any hashable values.
    metric : str, Mahalanobis, Projection, callable or mapping, default "euclidean"
        As for `MetricMargin`.

    Returns
    -------
    Margin
        A witness is four rows: the nearest foreign row, the member that it is nearest to, and the
        two members farthest apart. A cluster at distance 0 from a foreign row has margin 0.
        Otherwise one of diameter 0, or one that is alone, has an infinite margin.

    Examples
    --------
    >>> import fastrecover as fr
    >>> margin = fr.metric_margin([[0], [2], [5], [6]], ["a", "a", "b", "b"])
    >>> margin.gamma, margin.per_cluster, margin.witness
    (1.5, {'a': 1.5, 'b': 3.0}, (2, 1, 0, 1))
    """
    metrics, points = Metrics(metric).bind(complete_points(X))
    return measure_margin(metrics, points, *encode_labels(labels, points))


def measure_margin(
    metrics: Metrics, points: Points, codes: Ints, classes: Sequence[Hashable]
) -> Margin:
    """The margin of coded rows. A class that has no row is left out."""
    clusters = list(groups(codes))
    of = {code: metrics.of(classes[code]) for code, _ in clusters}
    shared = len(set(of.values())) == 1  # Under one metric, one search serves every cluster.
    everything = RowGroups(points, of[clusters[0][0]], clusters).distinct()
    gaps = closest_pairs(everything, everything) if shared else []
    margins: dict[Hashable, float] = {}
    witnesses: dict[Hashable, tuple[int, ...]] = {}
    for code, numbers in everything.groups:
        own = RowGroups(points, of[code], [(1, numbers)])
        if shared:
            length, member, foreign = gaps[code]
        else:
            others = [(0, rows) for other, rows in everything.groups if other != code]
            length, foreign, member = closest_pairs(RowGroups(points, of[code], others), own)[0]
        label, span = classes[code], farthest_pair(own)
        if max(span.length, length if len(clusters) > 1 else 0.0) == math.inf:
            raise ValueError(f"the distances of label {label!r} overflow: scale the rows down")
        margins[label] = length / span.length if span.length else math.inf if length else 0.0
        witnesses[label] = (foreign, member, span.first, span.second) if member >= 0 else ()
    return Margin(margins, witnesses)
