"""What a user would run instead, each at its best settings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import ConvexHull, Delaunay, KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked

from fastrecover.geometry.highs import EqualityProgram


def _lifted(V: Any) -> Any:
    return np.vstack([V.T, np.ones(len(V))])


def by_facets(V: Any, points: Any) -> Any:
    planes = ConvexHull(V).equations
    normals, offsets = planes[:, :-1].copy(), -planes[:, -1:]
    parts = np.array_split(points, max(1, len(points) * len(planes) // 2**16))
    return np.concatenate([(normals @ part.T <= offsets).all(axis=0) for part in parts])


def by_delaunay(V: Any, points: Any) -> Any:
    return Delaunay(V[ConvexHull(V).vertices]).find_simplex(points) >= 0


def by_nnls(V: Any, points: Any) -> Any:
    matrix = _lifted(V)
    return np.array([nnls(matrix, b)[1] < 1e-9 for b in _lifted(points).T])


def by_highs(V: Any, points: Any) -> Any:
    highs = EqualityProgram(_lifted(V), np.zeros(len(V))).highs
    for side in ("primal", "dual"):
        highs.setOptionValue(f"{side}_feasibility_tolerance", 1e-7)  # HiGHS's defaults.
    rows, inside = np.arange(V.shape[1] + 1, dtype=np.int32), []
    for b in _lifted(points).T.copy():
        highs.changeRowsBounds(len(b), rows, b, b)
        highs.run()
        if highs.getModelStatus().name not in ("kOptimal", "kInfeasible"):
            highs.clearSolver()
            highs.run()
        inside.append(highs.getModelStatus().name == "kOptimal")
    return np.array(inside)


def walk_by_highs(V: Any, steps: int) -> Any:
    """Hit-and-run with two warm-started LPs a step."""
    matrix, rng = np.pad(_lifted(V), ((0, 0), (0, 1))), np.random.default_rng(0)
    lp, x = EqualityProgram(matrix, np.append(np.zeros(len(V)), -1.0)), V.mean(axis=0)
    for line in rng.normal(size=(steps, V.shape[1])):
        ends = []
        for sign in (-1, 1):
            for row, value in enumerate((sign * line).tolist()):
                lp.highs.changeCoeff(row, len(V), -value)
            ends.append(sign * lp.solve(np.append(x, 1.0))[0][-1])
        x = x + rng.uniform(*ends) * line
    return x


def hull_margin_by_highs(X: Any, y: Any) -> float:
    """Warm-started LPs, least lower bound first. Each one's dual bounds every other foreign row."""
    best = np.inf
    for c in np.unique(y):
        own = X[y == c]
        white = np.linalg.cholesky(np.linalg.inv(np.cov(own.T)))
        V, Y = ((part - own.mean(axis=0)) @ white for part in (own, X[y != c]))
        V = V[ConvexHull(V).vertices] if V.shape[1] <= 4 else V
        bounds = (np.linalg.norm(Y, axis=1) / np.linalg.norm(V, axis=1).max() - 1) / 2
        lp = EqualityProgram(np.hstack([_lifted(V), -_lifted(V)]), np.ones(2 * len(V)))
        while bounds[row := bounds.argmin()] < best:
            parts, dual = lp.solve(np.append(Y[row], 1.0))
            best, heights = min(best, (parts.sum() - 1) / 2), V @ dual[:-1]
            bounds = np.maximum(bounds, (Y @ dual[:-1] - heights.max()) / np.ptp(heights))
            bounds[row] = np.inf
    return float(best)


def diameter_by_sklearn(X: Any) -> float:
    """Every pair, of the rows far enough out to beat a double sweep."""
    first = X[cdist(X[:1], X).argmax()]
    second = X[cdist([first], X).argmax()]
    least = cdist([second], X).max()
    for centre in (X.mean(axis=0), (first + second) / 2):
        radii = cdist([centre], X)[0]
        X = X[radii + radii.max() >= least * (1 - 1e-9)]
    chunks = pairwise_distances_chunked(
        X, reduce_func=lambda D, _: D.max(axis=1), working_memory=32
    )
    return float(max(chunk.max() for chunk in chunks))


def diameter_by_vertices(X: Any) -> float:
    V = X[ConvexHull(X).vertices]
    return float(cdist(V, V).max())


def gap_by_tree(A: Any, B: Any) -> float:
    """With a bound from a few rows, so that the tree prunes the rest."""
    tree = KDTree(A)
    bound = tree.query(B[:: 1 + len(B) // 256], workers=-1)[0].min()
    return float(min(bound, tree.query(B, distance_upper_bound=bound, workers=-1)[0].min()))


def gap_by_sklearn(A: Any, B: Any) -> float:
    return float(pairwise_distances_argmin_min(B, A)[1].min())


def metric_margin(
    X: Any, y: Any, gap: Callable[..., float], diameter: Callable[..., float]
) -> float:
    return min(gap(X[y == c], X[y != c]) / diameter(X[y == c]) for c in np.unique(y))
