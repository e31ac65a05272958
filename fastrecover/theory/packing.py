"""M(gamma): the most points, pairwise more than gamma r apart, in a ball of radius r."""

from typing import Any

import numpy as np

from fastrecover.points import as_matrix
from fastrecover.validation import as_count, as_number, as_rng
from fastrecover_kernels.jit import Floats, Ints

_ROWS = 2000  # All their distances are held at once, in 32 MB.
_CENTERS, _RADII = 8, 8  # Balls that are tried. Any packing is a valid lower bound.


def packing_bound(gamma: float, m: int) -> float:
    """Theorem 5's bound on M(gamma) under any norm in m dimensions, (1 + 4/gamma)^m.

    Examples
    --------
    >>> packing_bound(gamma=1, m=2)
    25.0
    """
    gamma, m = as_number(gamma, "gamma"), as_count(m, "m", 1)
    with np.errstate(over="ignore", divide="ignore"):
        return float((1 + 4 / np.float64(gamma)) ** m)


def packing_estimate(X: Any, gamma: float, metric: Any = "euclidean", seed: Any = None) -> int:
    """A lower bound on M(gamma) among the rows of X: the largest packing that a search finds.

    It packs balls of several radii greedily, about the most central row and some random ones, in a
    sample of 2,000 rows. So it never exceeds 2,000.

    Parameters
    ----------
    X : array-like of shape (n, m)
    gamma : float
    metric : str or callable
        As in `scipy.spatial.distance.pdist`.
    seed : int or numpy.random.Generator, optional

    Examples
    --------
    >>> packing_estimate(np.arange(101.0)[:, None], gamma=0.45, seed=0)
    5
    """
    from scipy.spatial.distance import pdist, squareform

    X, gamma, rng = as_matrix(X, "X"), as_number(gamma, "gamma"), as_rng(seed)
    distances = squareform(pdist(X[rng.choice(len(X), min(len(X), _ROWS), replace=False)], metric))
    if not np.isfinite(distances).all():
        raise ValueError(f"metric {metric!r} gives a distance that is not finite on X")
    best = 1
    for center in [distances.max(axis=1).argmin(), *rng.integers(len(distances), size=_CENTERS)]:
        order = distances[center].argsort()
        for size in np.unique(np.geomspace(1, len(order), _RADII).round().astype(int)):
            radius = distances[center, order[size - 1]]
            if size > best and radius > 0:
                best = max(best, _pack(distances, order[:size], gamma * radius))
    return best


def _pack(distances: Floats, ball: Ints, spacing: float) -> int:
    """Take rows from the end of `ball`, the outermost, skipping those too close to one taken."""
    count = 0
    while len(ball):
        count += 1
        ball = ball[distances[ball[-1], ball] > spacing]
    return count
