"""Data whose true margin is modest, for runs that state a larger one: python -m bench.overstated"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import fastrecover as fr
from bench.timing import print_table

Case = tuple[Any, Any, Any]  # X, y and the overstated assumption.


def neighbour(
    kind: Any, seed: int, n: int = 5000, m: int = 2, size: int = 3, shape: str = "ellipsoid"
) -> Case:
    """Two clusters, and `size` rows of a third just past a random side of the first."""
    rng = np.random.default_rng(seed)
    condition = 30 if kind is fr.HullMargin else 1
    X, y = fr.datasets.make_clusters(n, m, 2, 4.0, seed=seed, shape=shape, condition=condition)
    own = X[y == 0]
    hull = fr.Hull(own)
    centre, shape_of = own.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(own.T))).T
    direction = rng.normal(size=m) @ shape_of
    cloud = rng.uniform(-1, 1, (size, m)) @ shape_of * 0.05 * size ** (1 / 3)
    measure = fr.hull_margin if kind is fr.HullMargin else fr.metric_margin
    labels, wanted = np.r_[np.zeros(len(own), int), np.ones(size, int)], rng.uniform(0.05, 0.15)
    near, far = 0.0, 200.0
    for _ in range(14):
        middle = (near + far) / 2
        moved = centre + middle * direction + cloud
        outside = not hull.contains(moved).any()
        if outside and measure(np.vstack([own, moved]), labels).per_cluster[0] > wanted:
            far = middle
        else:
            near = middle
    order = rng.permutation(n + size)
    X, y = np.vstack([X, centre + far * direction + cloud]), np.r_[y, np.full(size, 2)]
    return X[order], y[order], kind(wanted * rng.uniform(2, 20))


def ring_centre(seed: int, n: int = 5000) -> Case:
    """Three rows at the centre of a ring, which its hull swallows at any gamma."""
    rng = np.random.default_rng(seed)
    angles, radii = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.uniform(0.15, 1, n))
    X = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    rows = rng.choice(n, 3, replace=False)
    X[rows] = rng.normal(size=(3, 2)) * 0.02
    return X, np.isin(np.arange(n), rows).astype(int), fr.HullMargin(rng.uniform(0.1, 1))


def rings(seed: int, n: int = 5000) -> Case:
    X, y = fr.datasets.make_rings(n, 3, 0.05, seed=seed)
    return X, y, fr.HullMargin(np.random.default_rng(seed).uniform(0.1, 1))


def grid_side(kind: Any, seed: int, n: int = 2000) -> Case:
    """Three rows one step off the side of a grid in two to four dimensions."""
    rng, m = np.random.default_rng(seed), 2 + seed % 3
    X = rng.integers(0, 8, (n + 3, m))
    X[:3] = [*X[0, :-1], 8]
    return X, (np.arange(n + 3) < 3).astype(int), kind(rng.uniform(0.3, 1.4))


def _exact_runs(makers: list[Callable[[int], Case]], seeds: int) -> str:
    exact = 0
    for seed, make in enumerate(makers * seeds, 1000):
        X, y, assume = make(seed)
        exact += (fr.recover(X, y.__getitem__, assume, seed=seed).labels == y).all()
    return f"{exact} of {seeds * len(makers)}"


def main() -> None:
    warnings.simplefilter("ignore", fr.AssumptionWarning)
    cases: dict[str, tuple[list[Callable[[int], Case]], int]] = {
        "Concentric rings, `HullMargin`": ([rings], 20),
        "Three rows at the centre of a ring, `HullMargin`": ([ring_centre], 20),
        "Three rows by a grid, either margin": (
            [partial(grid_side, kind) for kind in (fr.HullMargin, fr.MetricMargin)],
            15,
        ),
    }
    for kind, size in product([fr.HullMargin, fr.MetricMargin], [300, 3, 1]):
        shapes = ["ellipsoid", "box", "simplex", "gaussian"]
        makers: list[Callable[[int], Case]] = [
            partial(neighbour, kind, m=m, size=size, shape=shape)
            for m, shape in product([2, 4, 8] if kind is fr.HullMargin else [2, 4], shapes)
        ]
        name = f"A neighbour of {size} row{'s' * (size > 1)}, `{kind.__name__}`"
        cases[name] = makers, 2 if size == 300 else 5
    rows = ((name, _exact_runs(*case)) for name, case in cases.items())
    print_table(["Case", "Runs with no wrong label"], rows)


if __name__ == "__main__":
    main()
