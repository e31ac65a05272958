"""The paper's counterexample, and the instances behind its lower bounds.

In the last three, one random row is a cluster of its own with label 1, and the rest have label 0.
Nothing tells it from the others, so any exact algorithm asks about half of the rows on average.
"""

import math
from typing import Any

import numpy as np

from fastrecover.validation import as_count, as_number, as_rng
from fastrecover_kernels.jit import Bools, Floats, Ints

_MAX_VALUES, _MAX_COSLICED = 10**8, 20_000  # Either makes a table of 800 MB.


def make_four_points(eta: float) -> tuple[Floats, Ints]:
    """Lemma 2: two clusters with an infinite margin, which no one direction separates well.

    Cluster 0 has the pseudometric ``Projection([0, 1])`` and cluster 1 ``Projection([1, 0])``.
    Along any direction the clusters are at most `eta` times the width of X apart.

    Examples
    --------
    >>> X, y = make_four_points(0.5)
    >>> X.tolist(), y.tolist()
    ([[0.5, 0.0], [2.5, 0.0], [0.0, 0.5], [0.0, 2.5]], [0, 0, 1, 1])
    """
    eta = as_number(eta, "eta", 1e-300, 1e6)
    # The clusters are eta sqrt(2) apart, and X is nowhere narrower than (far - eta) / sqrt(2).
    far = 2 + eta
    return np.array([[eta, 0], [far, 0], [0, eta], [0, far]]), np.array([0, 0, 1, 1])


def make_packing(m: int, gamma: float, seed: Any = None) -> tuple[Floats, Ints]:
    """Theorem 3: a grid in the unit ball, more than 2 gamma apart, that hides a singleton.

    Its Euclidean one-versus-all margin is above `gamma`, which is below 1. X may hold up to 1e8
    values.

    Examples
    --------
    >>> X, y = make_packing(2, gamma=0.1, seed=0)
    >>> X.shape, int(y.sum())
    ((78, 2), 1)
    """
    m, gamma = as_count(m, "m", 1), as_number(gamma, "gamma", 1e-6, 0.999)
    spacing = 2.001 * gamma
    reach = math.floor(1 / spacing + 0.5)
    X = spacing * (np.arange(-reach, reach)[:, None] + 0.5)  # Off centre, for two rows at least.
    for _ in range(m - 1):
        sides = (np.sqrt(np.maximum(0, 1 - (X**2).sum(axis=1))) / spacing).astype(np.int64)
        counts = 2 * sides + 1
        if int(counts.sum()) * m > _MAX_VALUES:
            raise ValueError(
                f"the grid for m={m} and gamma={gamma} passes the limit of {_MAX_VALUES:,} values"
            )
        steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - sides - 1, counts)
        X = np.column_stack([np.repeat(X, counts, axis=0), spacing * steps])
    return X, _singleton(len(X), seed)


def make_cosliced(n: int, seed: Any = None) -> tuple[Floats, Ints, Bools]:
    """Theorem 4: n rows, up to 20,000, that a class of concepts coslices.

    Returns X, y and the concepts for `FiniteClass`: every singleton and every complement of one.

    Examples
    --------
    >>> X, y, concepts = make_cosliced(6, seed=0)
    >>> X.shape, int(y.sum()), concepts.shape
    ((6, 1), 1, (12, 6))
    """
    if as_count(n, "n", 2) > _MAX_COSLICED:
        raise ValueError(f"n must be at most {_MAX_COSLICED:,}, not {n:,}")
    singletons = np.eye(n, dtype=np.bool_)
    X = np.arange(n, dtype=float)[:, None]
    return X, _singleton(n, seed), np.vstack([singletons, ~singletons])


def make_sphere(n: int, m: int = 2, seed: Any = None) -> tuple[Floats, Ints]:
    """Theorem 5: n points on the unit sphere, any of which a half-space cuts off from the rest.

    So the clusters are convex, but their margin vanishes as n grows. The points are evenly spaced
    for m = 2, and random beyond.

    Examples
    --------
    >>> X, y = make_sphere(100, 3, seed=0)
    >>> bool(np.allclose(np.linalg.norm(X, axis=1), 1)), int(y.sum())
    (True, 1)
    """
    n, m, rng = as_count(n, "n", 2), as_count(m, "m", 2), as_rng(seed)
    if m == 2:
        angles = 2 * np.pi * np.arange(n) / n
        X = np.column_stack([np.cos(angles), np.sin(angles)])
    else:
        X = rng.standard_normal((n, m))
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, _singleton(n, rng)


def _singleton(n: int, seed: Any) -> Ints:
    return (np.arange(n) == as_rng(seed).integers(n)).astype(np.int64)
