"""Time everything that users call, at three sizes and on many shapes, to find cliffs.

python -m bench.wide [calls] [shapes] [waits]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy.spatial.distance import cdist

import fastrecover as fr
from bench.suites.workloads import exact, recover
from bench.timing import duration, print_table, timed

SIZES = (100, 10**4, 10**6)
Run = Callable[[], Any]


def _plain(a: Any, b: Any) -> float:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def _journalled(X: Any, y: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return recover(X, y, fr.HullMargin(0.5), journal=Path(folder, "answers"))


def _command_line(X: Any, y: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), X=X, y=y)
        words = "-m fastrecover recover in.npz --hull-margin 0.5 --truth y --output out.csv"
        subprocess.run(
            [sys.executable, *words.split()], cwd=folder, check=True, capture_output=True
        )


def _calls(n: int) -> Iterator[tuple[str, Run | None]]:
    X, y = fr.datasets.make_clusters(n, 2, 4, 1.0, seed=11, condition=1)
    run, small = partial(recover, X, y), n <= 10**4
    forms: dict[str, Any] = {name: name for name in ("euclidean", "cityblock", "chebyshev")}
    forms["Mahalanobis"] = fr.Mahalanobis([[2, 0], [0, 1]])
    forms["one a label"] = dict(enumerate(["euclidean", "cityblock"] * 2))
    forms["numba function"], forms["Python function"] = numba.njit(_plain), _plain
    for name, metric in forms.items():
        yield f"`MetricMargin(0.2)`, {name}", partial(run, fr.MetricMargin(0.2, metric), checks=0)
    line = y + 0.3 * np.random.default_rng(0).random(n)
    bits = (y[:, None] == np.arange(64) // 16) | (np.random.default_rng(0).random((n, 64)) < 0.005)
    others = [("Projection", np.c_[line, X], fr.Projection([1, 0, 0]))]
    others += [("cosine", np.c_[np.cos(line), np.sin(line)], "cosine")]
    others += [(name, bits, name) for name in ("hamming", "jaccard")]
    others += [("precomputed", cdist(X, X) if small else None, "precomputed")]
    for name, data, metric in others:
        call = partial(recover, data, y, fr.MetricMargin(0.5, metric), checks=0)
        yield f"`MetricMargin(0.5)`, {name}", None if data is None else call
    yield "`HullMargin(0.5)`", partial(run, fr.HullMargin(0.5), checks=0)
    yield "the same with default checks", partial(run, fr.HullMargin(0.5))
    yield "and with a journal", partial(_journalled, X, y)
    yield "the command line, start to exit", partial(_command_line, X, y)
    yield "`HullMargin()`", partial(run, fr.HullMargin())
    yield "nothing assumed", partial(run, None)
    yield "`Boxes()`", partial(recover, np.c_[line, X], y, fr.Boxes(), checks=0)
    concepts = np.array([(low <= y) & (y <= high) for high in range(4) for low in range(high + 1)])
    yield "`FiniteClass`, 10 concepts", partial(run, fr.FiniteClass(concepts), checks=0)
    options: dict[str, Any] = {"checks": 0, "seed": 0}
    yield "`cheatrec`", partial(fr.cheatrec, X, y.__getitem__, 0.5, **options)
    yield "`mrec`", partial(fr.mrec, X, y.__getitem__, 0.2, **options)
    yield (
        "`concept_rec`",
        partial(fr.concept_rec, np.c_[line, X], y.__getitem__, fr.Boxes(), **options),
    )


def _cell(run: Run | None, y: Any) -> str:
    if run is None:
        return ""
    seconds, result = timed(run, lambda result: result is None or exact(result, y), 1)
    return duration(seconds) + ("" if result is None else f" ({result.n_queries:,})")


def calls() -> None:
    truths = [fr.datasets.make_clusters(n, 2, 4, 1.0, seed=11, condition=1)[1] for n in SIZES]
    rows = (
        [cases[0][0], *(_cell(run, y) for (_, run), y in zip(cases, truths, strict=True))]
        for cases in zip(*map(_calls, SIZES), strict=True)
    )
    print_table(["Call", *(f"n = {n:,}" for n in SIZES)], rows)


def shapes() -> None:
    cases: list[dict[str, Any]] = [{"shape": s} for s in ("gaussian", "heavy", "simplex", "flat")]
    cases += [{"imbalance": 1000}, {"gamma": 0.02, "m": 2}, {"gamma": 0.02}, {"gamma": 2}, {"m": 1}]
    cases += [{"m": 16, "gamma": 1}, {"m": 64, "gamma": 2}, {"k": 2}, {"k": 100}, {"k": 1000}]

    def cell(n: int, m: int = 4, k: int = 5, gamma: float = 0.3, **options: Any) -> str:
        if n < k or n * m > 2 * 10**7:
            return ""
        X, y = fr.datasets.make_clusters(n, m, k, gamma, seed=11, **options)
        return _cell(partial(recover, X, y, fr.HullMargin(gamma), checks=0), y)

    rows = (
        [
            ", ".join(f"{key} = {value}" for key, value in case.items()),
            *(cell(n, **case) for n in SIZES),
        ]
        for case in cases
    )
    print_table(["Change from m = 4, k = 5, gamma = 0.3", *(f"n = {n:,}" for n in SIZES)], rows)


def waits() -> None:
    def row(X: Any, y: Any, assume: Any) -> list[str]:
        recover(X, y, assume)
        run, seconds = fr.Recovery(X, assume, seed=1), []
        while True:
            start, rows = time.perf_counter(), run.ask()
            seconds.append(time.perf_counter() - start)
            if not len(rows):
                return [f"`{assume}`", *map(duration, np.quantile(seconds, [0.5, 0.95, 1]))]
            run.tell(rows, y[rows])

    clusters = fr.datasets.make_clusters(10**5, 8, 5, 0.25, seed=11)
    rings = fr.datasets.make_rings(10**5, 3, 0.05, seed=11)
    cases = [(*clusters, fr.HullMargin(0.25)), (*rings, fr.MetricMargin(0.05)), (*clusters, None)]
    print_table(
        ["`assume`, n = 100,000", "Median", "95%", "Longest"], (row(*case) for case in cases)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.CostWarning)
    for section in (calls, shapes, waits):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            section()
