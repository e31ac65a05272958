"""Other notions of a well separated clustering, and the one-versus-all margin that each implies."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from fastrecover.metrics.neighbours import chunks
from fastrecover.points import as_matrix
from fastrecover.points.labels import encode_labels
from fastrecover.validation import as_number
from fastrecover_kernels.jit import Floats


def center_proximity(X: Any, labels: Any, centers: Any, metric: Any = "euclidean") -> float:
    """The least ratio, over all rows, of the distance to another centre to that to their own.

    The clustering has alpha-centre proximity for every alpha below this.

    Parameters
    ----------
    X : array-like of shape (n, m)
    labels : array-like of shape (n,)
    centers : array-like of shape (k, m), or mapping from label to centre
        Labels from 0 to k - 1 index an array. Any others take its rows in their sorted order.
    metric : str or callable
        As in `scipy.spatial.distance.cdist`.

    Examples
    --------
    >>> center_proximity([[0], [2], [9], [11]], [0, 0, 1, 1], centers=[[1], [10]])
    8.0
    """
    from scipy.spatial.distance import cdist

    X = as_matrix(X, "X")
    codes, classes = encode_labels(labels, len(X))
    table, places = _center_table(centers, classes)
    if table.shape[1] != X.shape[1]:
        raise ValueError(f"centers must have {X.shape[1]} columns like X, not {table.shape[1]}")
    alpha = math.inf
    for part in chunks(len(X), len(table)):
        distances = cdist(X[part], table, metric)
        own = np.arange(len(distances)), np.take(places, codes[part])
        near = distances[own]
        distances[own] = np.inf
        far = distances.min(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            alpha = min(alpha, float(np.where(far > 0, far / near, 0).min()))
    return alpha


def _center_table(centers: Any, classes: list[Any]) -> tuple[Floats, list[int]]:
    """The centres as rows, and the row of each class."""
    names: list[Hashable]
    if isinstance(centers, Mapping):
        names, table = list(centers), as_matrix(list(centers.values()), "centers")
    else:
        table = as_matrix(centers, "centers")
        names = list(range(len(table)))
        if not set(classes) <= set(names) and len(classes) == len(table):
            try:
                names = sorted(classes)
            except TypeError:
                raise TypeError("centers must be a mapping when labels cannot be sorted") from None
    places = {name: place for place, name in enumerate(names)}
    for label in classes:
        if label not in places:
            raise ValueError(f"centers has no centre for the label {label!r}")
    return table, [places[label] for label in classes]


def margin_from_center_proximity(alpha: float) -> float:
    """Theorem 2: alpha-centre proximity gives a margin of (alpha - 1)^2 / (2 (alpha + 1)).

    Examples
    --------
    >>> margin_from_center_proximity(3)
    0.5
    """
    return margin_from_stability(as_number(alpha, "alpha", 1) - 1)


def margin_from_stability(eps: float) -> float:
    """Theorem 2: (1 + eps)-perturbation stability gives a margin of eps^2 / (2 (eps + 2)).

    Examples
    --------
    >>> margin_from_stability(2)
    0.5
    """
    eps = as_number(eps, "eps")
    return eps / (2 + 4 / eps) if eps else 0.0


def margin_from_separator(distance: float, diameter: float) -> float:
    """The margin of two clusters on either side of a hyperplane, under ``Projection(normal)``.

    Along the unit normal they are at least 2 `distance` apart, which leaves each a width of at most
    `diameter` - 2 `distance`. Their convex hull margin is at least as large.

    Parameters
    ----------
    distance : float
        From the hyperplane to the nearest row: the margin of a support vector machine.
    diameter : float
        The Euclidean diameter of all the rows, or a bound on it.

    Examples
    --------
    >>> margin_from_separator(distance=1, diameter=10)
    0.25
    """
    diameter = as_number(diameter, "diameter")
    gap = 2 * as_number(distance, "distance", 0, diameter / 2)
    return gap / (diameter - gap) if gap < diameter else math.inf if gap else 0.0
