"""The inputs that every kind of benchmark shares."""

from typing import Any

import numpy as np

import fastrecover as fr


def cloud(count: int, m: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).normal(size=(count, m))


def nearest_centre(n: int, m: int, k: int, seed: int = 0) -> tuple[Any, Any]:
    """Uniform rows, labelled by the nearest of k random centres: convex clusters that touch."""
    rng = np.random.default_rng(seed)
    X, centres = rng.random((n, m)), rng.random((k, m))
    return X, ((centres**2).sum(axis=1) - 2 * X @ centres.T).argmin(axis=1)


def half_inside(vertices: Any, count: int) -> Any:
    """Gaussian points, scaled so that about half of them are in the hull."""
    hull, points = fr.Hull(vertices), cloud(count, vertices.shape[1], seed=1)
    low, high = 0.0, 8.0
    for _ in range(12):
        scale = (low + high) / 2
        low, high = (
            (scale, high) if hull.contains(scale * points[:500]).mean() > 0.5 else (low, scale)
        )
    return scale * points


def recover(X: Any, y: Any, assume: Any, **options: Any) -> Any:
    """A seeded run whose oracle reads the truth."""
    return fr.recover(X, y.__getitem__, assume, **{"seed": 0, "progress": False, **options})


def exact(result: Any, y: Any) -> Any:
    """Pass a result on, unless a label is wrong: a benchmark of a wrong answer means nothing."""
    for start in range(0, len(y), 2**20):
        codes = np.asarray(result.codes[start : start + 2**20])
        if (codes < 0).any() or (np.take(result.classes, codes) != y[start : start + 2**20]).any():
            raise AssertionError("a benchmark run gave a wrong label")
    return result
