"""The one-versus-all margin of a labelling."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastrecover.geometry.margin import Margin
from fastrecover.geometry.metric_forms import Metrics
from fastrecover.geometry.pairs import Pair, Rows, closest, widest
from fastrecover.points import Points
from fastrecover.validation import encode_labels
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
    metrics, points = Metrics(metric).bind(X)
    if not points.n:
        raise ValueError("X has no rows")
    return measure_margin(metrics, points, *encode_labels(labels, points.n))


def measure_margin(
    metrics: Metrics, points: Points, codes: Ints, classes: Sequence[Hashable]
) -> Margin:
    """The margin of coded rows. A class that has no row is left out."""
    codes = np.asarray(codes, np.int32)
    order, starts = np.argsort(codes, kind="stable"), np.append(0, np.bincount(codes).cumsum())
    present = np.flatnonzero(np.diff(starts)).tolist()
    own = {code: Rows(points, order[starts[code] : starts[code + 1]], codes) for code in present}
    of = {code: metrics.of(classes[code]) for code in present}
    everything = Rows(points, order, codes)
    if len(set(of.values())) == 1:
        gaps = dict(enumerate(closest(of[present[0]], everything, everything, len(starts) - 1)))
    else:
        gaps = {code: closest(of[code], own[code], everything, code + 1)[code] for code in present}
    margins, witnesses = {}, {}
    for code in present:
        label, gap, span = classes[code], gaps[code], widest(of[code], own[code])
        margins[label] = _ratio(gap, span)
        ends = sorted([span.first, span.second])
        witnesses[label] = (gap.second, gap.first, *ends) if gap.first >= 0 else ()
    return Margin(margins, witnesses)


def _ratio(gap: Pair, span: Pair) -> float:
    if gap.length == 0:
        return 0.0
    return gap.length / span.length if span.length and gap.first >= 0 else math.inf
