"""Start-up, and how time and memory grow with n."""

import json
import os
import platform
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
from bench.speed import timed_recovery, unit
from bench.suites.workloads import cloud, half_inside, recover
from bench.timing import Row, duration, in_units, timed

_HEAVY = ["dask", "highspy", "matplotlib", "sklearn"]
_IMPORT = f"import sys, fastrecover; assert not set({_HEAVY}) & set(sys.modules)"
_RUN = """
import fastrecover as fr
X, y = fr.datasets.make_clusters({n}, 4, 3, 0.5, seed=0)
assert (fr.recover(X, lambda rows: y[rows], {assume}, seed=0).labels == y).all()
"""
_HASWELL = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+64bit,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+popcnt,+sse4.2",
}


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
        for what, n, assume, folder, most in [
            ("first `recover` after an install, n = 10⁶", 10**6, "fr.HullMargin(0.5)", "a", 15),
            ("the same with nothing assumed", 10**6, "None", "b", 15),
            ("a second process, n = 10⁴, from start to exit", 10**4, "fr.HullMargin(0.5)", "a", 2),
        ]:
            seconds = _process(_RUN.format(n=n, assume=assume), str(Path(cache, folder)))
            yield Row(what, duration(seconds), "", "", f"≤ {most} s", seconds <= most)


def _child(*words: str, **environment: str) -> Any:
    command = [sys.executable, "-m", "bench.scale", *words]
    return json.loads(subprocess.check_output(command, env={**os.environ, **environment}))


def _kernel_bound() -> dict[str, float]:
    """Runs in a process of its own, as the processor to compile for is set at start-up."""
    cases = {
        "`HullMargin(0.25)`, n = 10⁶, m = 8": (
            *fr.datasets.make_clusters(10**6, 8, 5, 0.25, seed=7),
            fr.HullMargin(0.25),
        ),
        "`MetricMargin(0.5)`, n = 100,000, k = 20, m = 384": (
            *fr.datasets.make_embeddings(100_000, 384, 20, 0.5, seed=7),
            fr.MetricMargin(0.5),
        ),
    }
    seconds = {name: timed_recovery(*case)[0] for name, case in cases.items()}
    V = cloud(1000, 16)
    call = partial(fr.Hull(V).contains, half_inside(V, 20_000))
    return {**seconds, "`contains`, m = 16, 1,000 vertices": timed(call)[0]}


def avx2(_: Path | None) -> Iterator[Row]:
    if platform.machine().lower() in ("x86_64", "amd64"):
        native, narrow = _child(), _child(**_HASWELL)
        for what, seconds in narrow.items():
            peer, ratio = f"for this processor, {duration(native[what])}", seconds / native[what]
            shown = f"{ratio:.2f}x as long"
            yield Row(f"for AVX2: {what}", duration(seconds), peer, shown, "≤ 1.5x", ratio <= 1.5)


def threads(_: Path | None) -> Iterator[Row]:
    X, y = fr.datasets.make_clusters(10**7, 8, 5, 0.5, seed=7)
    run = partial(timed_recovery, X, y, fr.HullMargin(0.5), 1)
    (one, first), (two, second) = run(n_jobs=1), run(n_jobs=2)
    np.testing.assert_array_equal(first.queried, second.queried)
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


def _mapped(folder: str, n: str) -> dict[str, Any]:
    """Runs in a process of its own. It traces NumPy's memory, as the resident size counts X's."""
    import tracemalloc

    X, y = (np.load(Path(folder, name), mmap_mode="r")[: int(n)] for name in ("X.npy", "y.npy"))
    read, (seconds, result) = timed(X.max, runs=3)[0], timed_recovery(X, y, fr.HullMargin(0.5), 3)
    if result is None:
        return {"read": read, "seconds": seconds}
    figures = {"questions": result.n_queries, "passes": result.points.passes}
    del result
    tracemalloc.start()
    recover(X, y, fr.HullMargin(0.5))
    return {
        "read": read,
        "seconds": seconds,
        "bytes": tracemalloc.get_traced_memory()[1],
        **figures,
    }


def out_of_core(_: Path | None, n: int = 10**8) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder), n)
        small, large = _child(folder, str(n // 10)), _child(folder, str(n))
    seconds, what = large["seconds"], f"`HullMargin(0.5)`, n = {n:,}, m = 8, float32 memory map"
    yield in_units(what, seconds, unit(), 25)
    if "passes" not in large:
        return
    passes, growth = large["passes"], seconds / small["seconds"]
    ours, peer = f"{passes}, with {large['questions']} questions", duration(large["read"])
    yield Row("its passes over X", ours, f"one read, {peer}", "", "1", passes == 1)
    peer = f"a tenth of the rows, {duration(small['seconds'])}"
    yield Row("its growth", duration(seconds), peer, f"{growth:.1f}x", "≤ 12x", growth <= 12)
    most, used = 16 * n + 500e6, large["bytes"]
    yield Row(
        "its memory beyond X",
        f"{used / 1e6:,.0f} MB",
        "",
        "",
        f"≤ {most / 1e6:,.0f} MB",
        used <= most,
    )


if __name__ == "__main__":
    print(json.dumps(_mapped(*sys.argv[1:]) if sys.argv[1:] else _kernel_bound()))
