"""Clusters that touch: questions and time under `Separable`, with every label checked."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastrecover as fr
from bench.questions import load
from bench.suites.separable import nearest_centre
from bench.suites.workloads import exact, recover
from bench.timing import Row, duration

# The median questions of a prototype that used the analytic centre, and all k clusters.
GRIDS = {
    "grid39_m4": 330,
    "grid57_m4": 260,
    "grid57_m8": 450,
    "grid118_m3": 460,
    "grid118_m6": 1500,
    "grid118_m12": 2500,
}
CENTRES = {2: 150, 5: 900}
_WITHOUT_K = 400  # Further questions allowed for the search and the audit.
_SECONDS_A_QUESTION, _SECONDS_A_ROW = 1e-3, 2e-6


def _cases(data: Path | None) -> Iterator[tuple[str, Any, Any, int]]:
    for name, most in GRIDS.items() if data else ():
        yield name, *load(Path(data or "", "grids", f"{name}.npz")), most
    for k, most in CENTRES.items():
        yield f"nearest of {k} centres, m = 8", *nearest_centre(10**5, 8, k), most


def _questions(what: str, ours: int, most: int, right: bool = True) -> Row:
    return Row(what, f"{ours:,}", "", f"{most / ours:.3g}x", f"≤ {most:,}", ours <= most and right)


def with_k(data: Path | None) -> Iterator[Row]:
    """Medians of five seeds, after a run to warm up."""
    for name, X, y, most in _cases(data):
        assume, counts, seconds = fr.Separable(len(np.unique(y))), [], []
        recover(X, y, assume, checks=0)
        for seed in range(5):
            start = time.perf_counter()
            result = recover(X, y, assume, checks=0, seed=seed)
            seconds.append(time.perf_counter() - start)
            counts.append(exact(result, y).n_queries)
        ours, taken = int(statistics.median(counts)), statistics.median(seconds)
        yield _questions(f"{name}, `{assume!r}`", ours, most)
        allowed = _SECONDS_A_QUESTION * ours + _SECONDS_A_ROW * len(y)
        ratio, target = f"{allowed / taken:.3g}x", f"≤ {duration(allowed)}"
        yield Row(f"{name}, time", duration(taken), "", ratio, target, taken <= allowed)


def without_k(data: Path | None) -> Iterator[Row]:
    """Medians of ten seeds, of which nine must have no wrong label."""
    for name, X, y, most in _cases(data):
        runs = [recover(X, y, fr.Separable(), checks=0, seed=seed) for seed in range(10)]
        right = sum(bool((run.labels == y).all()) for run in runs)
        ours = int(statistics.median(run.n_queries for run in runs))
        what = f"{name}, `Separable()` (exact in {right} of 10)"
        yield _questions(what, ours, most + _WITHOUT_K, right >= 9)
