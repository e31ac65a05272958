"""Time, peak memory and questions under `Separable`, as n, m and k each leave a base case."""

from typing import Any

import numpy as np

import fastrecover as fr

from .recovery import _Recover


def nearest_centre(n: int, m: int, k: int) -> tuple[Any, Any]:
    """Uniform rows, each labelled by the nearest of k random centres."""
    rng = np.random.default_rng(0)
    X, centres = rng.random((n, m)), rng.random((k, m))
    return X, ((centres**2).sum(axis=1) - 2 * X @ centres.T).argmin(axis=1)


def _cells(n: int = 100_000, m: int = 4, k: int = 5) -> tuple[Any, Any, Any]:
    X, y = nearest_centre(n, m, k)
    return X, y, fr.Separable(len(np.unique(y)))


class PerN(_Recover):
    params, param_names = (10_000, 100_000, 1_000_000), ("n",)

    def case(self, n: int) -> tuple[Any, Any, Any]:
        return _cells(n=n)


class PerM(_Recover):
    params, param_names = (2, 8, 12), ("m",)

    def case(self, m: int) -> tuple[Any, Any, Any]:
        return _cells(m=m)


class PerK(_Recover):
    params, param_names = (2, 10, 30), ("k",)

    def case(self, k: int) -> tuple[Any, Any, Any]:
        return _cells(k=k)
