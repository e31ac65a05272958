"""Start-up, and how time and memory grow with n."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastrecover as fr
from bench.suites.workloads import exact, recover
from bench.timing import Row, duration, timed

_HEAVY = ["dask", "highspy", "matplotlib", "sklearn"]
_IMPORT = f"import sys, fastrecover; assert not set({_HEAVY}) & set(sys.modules)"
_RUN = """
import fastrecover as fr
X, y = fr.datasets.make_clusters({n}, 4, 3, 0.5, seed=0)
assert (fr.recover(X, lambda rows: y[rows], fr.HullMargin(0.5), seed=0).labels == y).all()
"""


def _process(code: str, cache: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - start


def startup(_: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        seconds = _process(_IMPORT, cache)
        clean = not list(Path(cache).rglob("*.nbc"))
        yield Row("`import fastrecover`", duration(seconds), "", "", "compiles nothing", clean)
        for what, n, most in [
            ("first `recover` after an install, n = 10⁶", 10**6, 30),
            ("a second process, n = 10⁴, from start to exit", 10**4, 2),
        ]:
            seconds = _process(_RUN.format(n=n), cache)
            yield Row(what, duration(seconds), "", "", f"≤ {most} s", seconds <= most)


def threads(_: Path | None) -> Iterator[Row]:
    X, y = fr.datasets.make_clusters(10**7, 8, 5, 0.5, seed=7)
    run = partial(recover, X, y, fr.HullMargin(0.5), checks=0)
    (one, first), (two, second) = (timed(partial(run, n_jobs=n_jobs), 3) for n_jobs in (1, 2))
    np.testing.assert_array_equal(exact(first, y).queried, exact(second, y).queried)
    peer, ratio = f"one thread, {duration(one)}", one / two
    yield Row("two threads, n = 10⁷", duration(two), peer, f"{ratio:.2f}x", "1.7x", ratio >= 1.7)


def _write(folder: Path, n: int) -> None:
    """n float32 rows: each block mixes the rows of one set afresh, within their own clusters."""
    base, labels = fr.datasets.make_clusters(10**6, 8, 5, 0.55, seed=7)
    rng, members = np.random.default_rng(0), [np.flatnonzero(labels == c) for c in range(5)]
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (n, 8))
    partner = np.empty(len(base), np.int64)
    for start in range(0, n, len(base)):
        for rows in members:
            partner[rows] = rng.permutation(rows)
        X[start : start + len(base)] = base + 0.02 * (base[partner] - base)
    X.flush()
    np.save(folder / "y.npy", np.tile(labels.astype(np.int8), n // len(base)))


def _measure(folder: str, n: str) -> None:
    """Runs in a process of its own. It traces NumPy's memory, as the resident size counts X's."""
    import tracemalloc

    X, y = (np.load(Path(folder, name), mmap_mode="r")[: int(n)] for name in ("X.npy", "y.npy"))
    figures: dict[str, Any] = {"read": timed(X.max, 3)[0]}
    for name, checks in (("trusted", 0), ("checked", None)):
        seconds, result = timed(partial(recover, X, y, fr.HullMargin(0.5), checks=checks), 3)
        figures[name] = seconds, exact(result, y).n_queries, result.points.passes
    del result
    tracemalloc.start()
    recover(X, y, fr.HullMargin(0.5))
    print(json.dumps({**figures, "bytes": tracemalloc.get_traced_memory()[1]}))


def out_of_core(_: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder), 10**8)
        small, large = (
            json.loads(
                subprocess.check_output([sys.executable, "-m", "bench.scale", folder, str(n)])
            )
            for n in (10**7, 10**8)
        )
    for name, how in (("trusted", "`checks=0`"), ("checked", "default checks")):
        seconds, questions, passes = large[name]
        ours = f"{duration(seconds)}, {questions} questions, passes: {passes}"
        peer, growth = f"one read, {duration(large['read'])}", seconds / small[name][0]
        what = f"n = 10⁸, m = 8, float32 memory map, {how}"
        yield Row(what, ours, peer, f"{growth:.1f}x the time of n = 10⁷", "≤ 12x", growth <= 12)
    most, used = 16 * 10**8 + 500e6, large["bytes"]
    yield Row(
        "its memory beyond X",
        f"{used / 1e6:,.0f} MB",
        "",
        "",
        f"≤ {most / 1e6:,.0f} MB",
        used <= most,
    )


if __name__ == "__main__":
    _measure(*sys.argv[1:])
