"""How many questions a run takes: the median of five seeds, with every label checked."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastrecover as fr
from bench.suites.workloads import exact, recover
from bench.timing import Row


class Recur(NamedTuple):
    """The authors' earlier algorithm on their ellipsoids: means of five seeds, on one thread."""

    questions: int
    seconds: float


RECUR = {2: Recur(579, 0.8), 4: Recur(1224, 1.7), 6: Recur(2883, 4.2), 8: Recur(6661, 19)}
_ELLIPSOID_TARGETS = {2: 19, 4: 40, 6: 70, 8: 90}

# Reference counts at 0.99 times each public set's Euclidean margin, and its hull margin. They only
# set a limit, a quarter higher.
PUBLIC: dict[str, tuple[int, int | None]] = {
    "atom": (4, None),
    "chainlink": (4, None),
    "hepta": (14, 28),
    "lsun": (8, 10),
    "wingnut": (4, 6),
    "engytime": (4095, None),
    "chameleon_t4_8k": (15, None),
    "chameleon_t7_10k": (1154, None),
    "s1": (3558, None),
    "unbalance": (17, 25),
    "isolation": (6, None),
    "trajectories": (8, 12),
    "mk4": (11, 12),
    "wine": (175, 119),
    "statlog": (2086, None),
}


def load(path: Path) -> tuple[Any, Any]:
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"]


def ellipsoids(data: Path | None) -> Iterator[tuple[int, Any, Any]]:
    for m in RECUR if data else ():
        yield m, *load(Path(data or "", "ellipsoids", f"m{m}.npz"))


def _count(X: Any, y: Any, assume: Any) -> int:
    runs = (recover(X, y, assume, checks=0, seed=seed) for seed in range(5))
    return int(statistics.median(exact(result, y).n_queries for result in runs))


def _row(what: str, ours: int, name: str, theirs: int, most: float) -> Row:
    ratio = f"{theirs / ours:.3g}x" if theirs < 999 * ours else f"{theirs / ours:,.0f}x"
    return Row(what, f"{ours:,}", f"{name}, {theirs:,}", ratio, f"≤ {int(most):,}", ours <= most)


def stated(data: Path | None) -> Iterator[Row]:
    for m, X, y in ellipsoids(data):
        ours, what = _count(X, y, fr.HullMargin(0.2)), f"ellipsoids, m = {m}, `HullMargin(0.2)`"
        yield _row(what, ours, "RECUR", RECUR[m].questions, _ELLIPSOID_TARGETS[m])
    for name, (by_metric, by_hull) in PUBLIC.items() if data else ():
        X, y = load(Path(data or "", "public", f"{name}.npz"))
        kinds = (
            (fr.MetricMargin, fr.metric_margin, by_metric),
            (fr.HullMargin, fr.hull_margin, by_hull),
        )
        for kind, measure, theirs in kinds:
            if theirs:
                ours = _count(X, y, kind(0.99 * measure(X, y).gamma))
                what = f"{name}, `{kind.__name__}`"
                yield _row(what, ours, "every row", len(y), 1.25 * theirs + 2)
    few, many = (
        _count(*fr.datasets.make_clusters(n, 8, 5, 0.5, seed=7), fr.HullMargin(0.5))
        for n in (10**5, 10**7)
    )
    yield _row("n = 10⁷, m = 8, `HullMargin(0.5)`", many, "ours at n = 10⁵", few, 1.5 * few)
    k = 20
    X, y = fr.datasets.make_clusters(10**5, 4, k, 0.3, seed=7)
    oracle = fr.SameClusterOracle(lambda i, j: y[i] == y[j])
    runs = [fr.recover(X, oracle, fr.HullMargin(0.3), checks=0, seed=seed) for seed in range(5)]
    assert all(len(set(zip(run.codes, y, strict=True))) == len(run.classes) == k for run in runs)
    pairs, labels = sorted((run.n_queries, len(run.queried)) for run in runs)[2]
    what, most = f"same-cluster oracle, k = {k}, {labels} labels", 1.5 * labels + k * (k - 1) / 2
    yield _row(what, pairs, "k/2 a label", labels * k // 2, most)
