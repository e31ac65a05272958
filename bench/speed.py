"""Our time beside the fastest peer's, on the same input. Every answer is checked."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from sklearn.cluster import KMeans

import fastrecover as fr
from bench import peers
from bench.questions import RECUR, ellipsoids
from bench.suites.workloads import cloud, exact, half_inside, nearest_centre
from bench.timing import LIMIT, Row, in_units, race, timed
from fastrecover_kernels.numba_internals import compile_timer


def timed_recovery(X: Any, y: Any, assume: Any, runs: int = 5, **options: Any) -> tuple[float, Any]:
    """Each run has a new seed, is checked, and is cut off at its first question past the limit."""
    seeds = count()

    def run() -> Any:
        deadline = time.perf_counter() + LIMIT

        def oracle(rows: Any) -> Any:
            if time.perf_counter() > deadline + compiling():
                raise TimeoutError
            return y[rows]

        with compile_timer() as compiling, warnings.catch_warnings():
            warnings.simplefilter("ignore", fr.CostWarning)
            return fr.recover(X, oracle, assume, seed=next(seeds), progress=False, **options)

    return timed(run, partial(exact, y=y), runs)


def _kmeans(X: Any, k: int) -> dict[str, float]:
    seeds = count()
    return {"KMeans": timed(lambda: KMeans(k, n_init=1, random_state=next(seeds)).fit(X), id)[0]}


def unit() -> float:
    """A time that scales with the machine: that of k-means on a million rows of 8 columns."""
    return _kmeans(fr.datasets.make_clusters(10**6, 8, 5, 1, seed=7)[0], 5)["KMeans"]


def recovery(data: Path | None) -> Iterator[Row]:
    for gamma, m, target in [(1, 2, 6), (1, 8, 4), (0.25, 2, 4), (0.25, 8, 2)]:
        X, y = fr.datasets.make_clusters(10**6, m, 5, gamma, seed=7)
        what, kmeans = f"`HullMargin({gamma})`, n = 10⁶, m = {m}", _kmeans(X, 5)
        yield race(what, timed_recovery(X, y, fr.HullMargin(gamma))[0], kmeans, target)
        if (gamma, m) == (1, 8):
            yield race("the same with nothing assumed", timed_recovery(X, y, None)[0], kmeans, 1)
    X, y = fr.datasets.make_rings(10**6, 3, 0.05, seed=7)
    tree = {"building a KDTree": timed(lambda: KDTree(X), id)[0]}
    what = "`MetricMargin(0.05)`, rings, n = 10⁶"
    yield race(what, timed_recovery(X, y, fr.MetricMargin(0.05))[0], tree, 5)
    X, y = fr.datasets.make_embeddings(200_000, 384, 20, 0.5, seed=7)
    what = "`MetricMargin(0.5)`, n = 200,000, k = 20, m = 384"
    yield race(what, timed_recovery(X, y, fr.MetricMargin(0.5))[0], _kmeans(X, 20), 6)
    for m, X, y in ellipsoids(data):  # RECUR trusts its margin too.
        ours = timed_recovery(X, y, fr.HullMargin(0.2), checks=0)[0]
        what = f"`HullMargin(0.2)`, `checks=0`, ellipsoids, m = {m}"
        yield race(what, ours, {"RECUR (recorded)": RECUR[m].seconds}, 10)


def small_margins(_: Path | None) -> Iterator[Row]:
    """Margins that are small for their number of columns."""
    one = unit()
    X, y = nearest_centre(10**6, 2, 5, seed=7)
    seconds, result = timed_recovery(X, y, fr.HullMargin(0))
    yield in_units("`HullMargin(0)`, nearest of 5 centres, n = 10⁶, m = 2", seconds, one, 8)
    if result is not None:
        vertices = sum(len(ConvexHull(X[y == c]).vertices) for c in np.unique(y))
        ours, each = f"{result.n_queries:,}", result.n_queries / vertices
        peer = f"hull vertices, {vertices}"
        yield Row("its questions", ours, peer, f"{each:.2f} a vertex", "≤ 3 a vertex", each <= 3)
    cases = [(10**6, 4, 0.02, 6), (10**5, 8, 0.05, 50), (10**6, 16, 0.5, 12), (10**5, 64, 2, 20)]
    for n, m, gamma, most in cases:
        X, y = fr.datasets.make_clusters(n, m, 5, gamma, seed=7)
        seconds, result = timed_recovery(X, y, fr.HullMargin(gamma))
        remark = "" if result is None else f", {result.n_queries:,} questions"
        yield in_units(f"`HullMargin({gamma})`, n = {n:,}, m = {m}", seconds, one, most, remark)


def _contains(V: Any, points: Any) -> Any:
    return fr.Hull(V).contains(points)


def membership(_: Path | None) -> Iterator[Row]:
    for m, size in product([2, 3, 5, 8, 16, 32], [100, 1000]):
        V, n = cloud(size, m), 10**6 if m <= 5 else 20_000
        points = half_inside(V, n)
        ours, inside = timed(partial(_contains, V, points))
        rivals: dict[str, Callable[..., Any]] = {"nnls": peers.by_nnls, "highspy": peers.by_highs}
        if m <= 5:
            rivals = {"Qhull's facets": peers.by_facets, "Delaunay": peers.by_delaunay}
        tried, times = n if m <= 5 else 300, {}
        for name, rival in rivals.items():
            seconds, theirs = timed(partial(rival, V, points[:tried]), runs=3)
            np.testing.assert_array_equal(theirs, inside[:tried])
            times[name] = seconds * n / tried
        what = f"`contains`, {n:,} points, m = {m}, {size:,} vertices"
        yield race(what, ours, times, 2 if m <= 3 else 10 if m == 5 else 40)


def _sample(V: Any, n: int, thin: int) -> Any:
    return fr.Hull(V).sample(n, thin=thin, seed=0)


def sampling(_: Path | None) -> Iterator[Row]:
    for m, size in product([3, 8, 16], [100, 1000]):
        V = cloud(size, m)
        ours, points = timed(partial(_sample, V, 4000, 100), runs=3)
        assert peers.by_nnls(V, points[:100]).all()
        theirs = {"two highspy LPs": timed(partial(peers.walk_by_highs, V, 200), runs=3)[0] / 200}
        yield race(f"`sample`, a step, m = {m}, {size:,} vertices", ours / 400_000, theirs, 40)


def _encloses(points: Any, found: Any) -> None:
    assert found.contains(points).all()


def ellipsoid(_: Path | None) -> Iterator[Row]:
    from nautilus.bounds.basic import minimum_volume_enclosing_ellipsoid

    for size, m in product([1000, 100_000], [3, 8, 32]):
        points = cloud(size, m)
        ours, found = timed(partial(fr.mvee, points), partial(_encloses, points))
        seconds, (_, matrix, _) = timed(partial(minimum_volume_enclosing_ellipsoid, points), id, 1)
        volume = np.exp((np.linalg.slogdet(matrix)[1] - np.linalg.slogdet(found.matrix)[1]) / 2)
        row = race(f"`mvee`, {size:,} points, m = {m}", ours, {"nautilus": seconds}, 2)
        yield row._replace(
            ratio=f"{row.ratio}, at {volume:.3f} of its volume", met=row.met and volume <= 1
        )


def _agreed(what: str, ours: Callable[[], float], rivals: dict[str, Callable[[], float]]) -> Row:
    """Our time for a number beside the peers', whose every run must give that number too."""
    seconds, value = timed(ours)
    check = partial(np.testing.assert_allclose, desired=value, rtol=1e-6)
    return race(what, seconds, {name: timed(f, check, 1)[0] for name, f in rivals.items()}, 3)


def _gamma(margin: Callable[..., Any], X: Any, y: Any) -> float:
    return float(margin(X, y).gamma)


def margins(data: Path | None) -> Iterator[Row]:
    for n, m in [(100_000, 2), (40_000, 8), (20_000, 64)]:
        X, y = fr.datasets.make_clusters(n, m, 5, 0.2, seed=7)
        widest = peers.diameter_by_vertices if m == 2 else peers.diameter_by_sklearn
        name = "hull vertices" if m == 2 else "scikit-learn"
        ball = cloud(n, m + 2)  # A sphere's shadow in two dimensions fewer fills a ball evenly.
        ball = ball[:, :m] / np.linalg.norm(ball, axis=1, keepdims=True)
        for shape, points in (("stretched clusters", X), ("a ball", ball)):
            what = f"`diameter`, {shape}, n = {n:,}, m = {m}"
            yield _agreed(what, partial(fr.diameter, points), {name: partial(widest, points)})
        gaps = {"KDTree": peers.gap_by_tree, "scikit-learn": peers.gap_by_sklearn}
        rivals: dict[str, Callable[[], float]] = {
            " and ".join(dict.fromkeys([how, name])): partial(
                peers.metric_margin, X, y, gap, widest
            )
            for how, gap in gaps.items()
        }
        ours = partial(_gamma, fr.metric_margin, X, y)
        yield _agreed(f"`metric_margin`, n = {n:,}, m = {m}", ours, rivals)
    for m, X, y in ellipsoids(data):
        rivals = {"highspy with pruning": partial(peers.hull_margin_by_highs, X, y)}
        ours = partial(_gamma, fr.hull_margin, X, y)
        yield _agreed(f"`hull_margin`, ellipsoids, m = {m}", ours, rivals)
