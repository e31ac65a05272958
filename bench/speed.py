"""Our time beside the fastest peer's, on the same input. Every answer is checked."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

import fastrecover as fr
from bench import peers
from bench.questions import RECUR, ellipsoids
from bench.suites.workloads import cloud, exact, half_inside, recover
from bench.timing import Row, race, timed


def _recovery(X: Any, y: Any, assume: Any, checks: int | None = 0) -> float:
    seeds = iter(range(100))
    seconds, result = timed(lambda: recover(X, y, assume, checks=checks, seed=next(seeds)))
    exact(result, y)
    return seconds


def _kmeans(X: Any, k: int) -> dict[str, float]:
    seeds = iter(range(100))
    return {"KMeans": timed(lambda: KMeans(k, n_init=1, random_state=next(seeds)).fit(X))[0]}


def recovery(data: Path | None) -> Iterator[Row]:
    for gamma, m, target in [(1, 2, 4), (1, 8, 4), (0.25, 2, 2), (0.25, 8, 1)]:
        X, y = fr.datasets.make_clusters(10**6, m, 5, gamma, seed=7)
        what, kmeans = f"`recover`, `HullMargin({gamma})`, n = 10⁶, m = {m}", _kmeans(X, 5)
        yield race(what, _recovery(X, y, fr.HullMargin(gamma)), kmeans, target)
        if (gamma, m) == (1, 8):
            yield race(
                "the same with default checks", _recovery(X, y, fr.HullMargin(1), None), kmeans, 1
            )
            yield race("the same with nothing assumed", _recovery(X, y, None), kmeans, 0.2)
    for m, X, y in ellipsoids(data):
        ours = _recovery(X, y, fr.HullMargin(0.2))
        what = f"`recover`, `HullMargin(0.2)`, ellipsoids, m = {m}"
        yield race(what, ours, {"RECUR (recorded)": RECUR[m].seconds}, 10)
    X, y = fr.datasets.make_rings(10**6, 3, 0.05, seed=7)
    tree = {"building a KDTree": timed(lambda: KDTree(X))[0]}
    what = "`recover`, `MetricMargin(0.05)`, rings, n = 10⁶"
    yield race(what, _recovery(X, y, fr.MetricMargin(0.05)), tree, 2)
    X, y = fr.datasets.make_embeddings(200_000, 384, 20, 0.5, seed=7)
    what = "`recover`, `MetricMargin(0.5)`, n = 200,000, k = 20, m = 384"
    yield race(what, _recovery(X, y, fr.MetricMargin(0.5)), _kmeans(X, 20), 4)


def _contains(V: Any, points: Any) -> Any:
    return fr.Hull(V).contains(points)


def membership(_: Path | None) -> Iterator[Row]:
    for m, count in product([2, 3, 5, 8, 16, 32], [100, 1000]):
        V, n = cloud(count, m), 10**6 if m <= 5 else 20_000
        points = half_inside(V, n)
        ours, inside = timed(partial(_contains, V, points))
        rivals: dict[str, Callable[..., Any]] = {"nnls": peers.by_nnls, "highspy": peers.by_highs}
        if m <= 5:
            rivals = {"Qhull's facets": peers.by_facets, "Delaunay": peers.by_delaunay}
        tried, times = n if m <= 5 else 300, {}
        for name, rival in rivals.items():
            seconds, theirs = timed(partial(rival, V, points[:tried]), 3)
            np.testing.assert_array_equal(theirs, inside[:tried])
            times[name] = seconds * n / tried
        what = f"`contains`, {n:,} points, m = {m}, {count:,} vertices"
        yield race(what, ours, times, 2 if m <= 3 else 10 if m == 5 else 40)


def _sample(V: Any, n: int, thin: int) -> Any:
    return fr.Hull(V).sample(n, thin=thin, seed=0)


def sampling(_: Path | None) -> Iterator[Row]:
    for m, count in product([3, 8, 16], [100, 1000]):
        V = cloud(count, m)
        ours, points = timed(partial(_sample, V, 4000, 100), 3)
        assert peers.by_nnls(V, points[:100]).all()
        theirs = {"two highspy LPs": timed(partial(peers.walk_by_highs, V, 200), 3)[0] / 200}
        yield race(f"`sample`, a step, m = {m}, {count:,} vertices", ours / 400_000, theirs, 40)


def ellipsoid(_: Path | None) -> Iterator[Row]:
    from nautilus.bounds.basic import minimum_volume_enclosing_ellipsoid

    for count, m in product([1000, 100_000], [3, 8, 32]):
        points = cloud(count, m)
        ours, found = timed(partial(fr.mvee, points))
        seconds, (_, matrix, _) = timed(partial(minimum_volume_enclosing_ellipsoid, points), 1)
        volume = np.exp((np.linalg.slogdet(matrix)[1] - np.linalg.slogdet(found.matrix)[1]) / 2)
        assert found.contains(points).all()
        row = race(f"`mvee`, {count:,} points, m = {m}", ours, {"nautilus": seconds}, 2)
        yield row._replace(
            ratio=f"{row.ratio}, at {volume:.3f} of its volume", met=row.met and volume <= 1
        )


def _best(expected: float, rivals: dict[str, Callable[[], float]]) -> dict[str, float]:
    times = {}
    for name, rival in rivals.items():
        times[name], value = timed(rival, 1)
        np.testing.assert_allclose(value, expected, rtol=1e-7)
    return times


def margins(data: Path | None) -> Iterator[Row]:
    for n, m in [(100_000, 2), (100_000, 8), (20_000, 64)]:
        X, y = fr.datasets.make_clusters(n, m, 5, 0.2, seed=7)
        widest = peers.diameter_by_vertices if m == 2 else peers.diameter_by_sklearn
        name = "hull vertices" if m == 2 else "scikit-learn"
        ours, value = timed(partial(fr.diameter, X))
        times = _best(value, {name: partial(widest, X)})
        yield race(f"`diameter`, n = {n:,}, m = {m}", ours, times, 3)
        ours, margin = timed(partial(fr.metric_margin, X, y))
        gaps = {"KDTree": peers.gap_by_tree, "scikit-learn": peers.gap_by_sklearn}
        rivals: dict[str, Callable[[], float]] = {
            " and ".join(dict.fromkeys([how, name])): partial(
                peers.metric_margin, X, y, gap, widest
            )
            for how, gap in gaps.items()
        }
        yield race(f"`metric_margin`, n = {n:,}, m = {m}", ours, _best(margin.gamma, rivals), 3)
    for m, X, y in ellipsoids(data):
        ours, margin = timed(partial(fr.hull_margin, X, y))
        level, foreign = peers.level_solver(X[y == margin.cluster]), X[y != margin.cluster]
        np.testing.assert_allclose(level(X[margin.witness[0]]), margin.gamma, rtol=1e-6)
        some = foreign[:: len(foreign) // 20]
        seconds = timed(partial(np.apply_along_axis, level, 1, some), 1)[0] / len(some)
        theirs = {"a highspy LP a foreign point": seconds * len(X) * (len(set(y)) - 1)}
        yield race(f"`hull_margin`, ellipsoids, m = {m}", ours, theirs, 1000)
