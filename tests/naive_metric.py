"""Margins and closures straight from their definitions, on SciPy's full distance matrices."""

import numba
import numpy as np
from scipy.spatial.distance import cdist

import fastrecover as fr

NAMES = ["euclidean", "cityblock", "chebyshev", "cosine", "hamming", "jaccard", "sqeuclidean"]
FORMS = [*NAMES, "canberra", "mahalanobis", "projection", "python", "numba"]


def cubic(a, b):
    return (np.abs(a - b) ** 3).sum() ** (1 / 3)


compiled_cubic = numba.njit(cubic)


def form(name, m):
    """A `metric` argument, and a function that gives its distances without fastrecover."""
    L = np.random.default_rng(m).normal(size=(m, max(1, m - 1)))
    if name == "mahalanobis":
        return fr.Mahalanobis(L @ L.T), lambda A, B: cdist(A @ L, B @ L)
    if name == "projection":
        return fr.Projection(L[:, 0]), lambda A, B: cdist(A @ L[:, :1], B @ L[:, :1])
    if name in ("python", "numba"):
        function = cubic if name == "python" else compiled_cubic
        return function, lambda A, B: cdist(A, B, "minkowski", p=3)
    return name, lambda A, B: cdist(A, B, name)


def blobs(name, n, m, k, seed, spread=8.0):
    """Clusters that suit a metric: flipped bits for the discrete ones, else Gaussians."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % k)
    if name in ("hamming", "jaccard"):
        bits = (rng.random((k, 16 * m)) < 0.5)[y] ^ (rng.random((n, 16 * m)) < 0.03)
        return bits * rng.integers(1, 4, 16 * m).astype(float), y
    return spread * rng.normal(size=(k, m))[y] + rng.normal(size=(n, m)), y


def margins(D, y):
    """Each label's margin, given a function from a label to its distance matrix."""
    result = {}
    for label in np.unique(y).tolist():
        rows = D(label)[y == label]
        gap, width = rows[:, y != label].min(initial=np.inf), rows[:, y == label].max()
        result[label] = gap / width if width else np.inf if gap else 0.0
    return result


def closure(D, seeds, gamma):
    inside = np.zeros(len(D), bool)
    inside[seeds] = True
    while True:
        grown = D[inside].min(axis=0) <= gamma * D[np.ix_(inside, inside)].max()
        if (grown == inside).all():
            return inside
        inside = grown
