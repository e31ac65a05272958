"""Running a kernel over points: on how many threads, and when `prange` is not safe.

The range is cut into waves, and each wave into tiles for the threads. No result depends on the
cuts, so whenever threads are unsafe or in use, the same kernel simply runs serially.
"""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba

from fastrecover_kernels.jit import ParallelKernel

_WORTH_THREADS = 150_000  # Nanoseconds of work below which waking threads gains nothing.
_WAVE = 100_000_000  # Nanoseconds a thread between returns to Python, where Ctrl-C is heard.
_TILES = 4  # For each thread in a wave, so that uneven items still share out evenly.
_FORKED = 0x40  # Linux's flag for a process that was forked and has not called exec.

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_driver = threading.Lock()  # The workqueue layer aborts the process on concurrent use.


def _layer() -> str | None:
    try:
        return str(numba.threading_layer())
    except ValueError:
        return None


def _is_child() -> bool:
    """Whether this process may have been forked before this module was imported."""
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        flags = 0
    return bool(flags & _FORKED) or multiprocessing.parent_process() is not None


def _after_fork() -> None:
    global _inherited_threads, _driver
    _inherited_threads, _driver = _layer() is not None, threading.Lock()


# GNU OpenMP kills a forked child that uses the threads its parent started.
_inherited_threads = _layer() is not None and _is_child()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def limit(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads in this context. -1 is all, and None changes nothing."""
    token = _n_jobs.set(_n_jobs.get() if n_jobs is None else n_jobs)
    try:
        yield
    finally:
        _n_jobs.reset(token)


def thread_count() -> int:
    """How many threads the caller may use now."""
    n_jobs, most = _n_jobs.get(), numba.config.NUMBA_NUM_THREADS
    if _inherited_threads or n_jobs == 1:
        return 1
    if n_jobs is not None:
        return max(1, min(most, n_jobs if n_jobs > 0 else most + 1 + n_jobs))
    openmp = os.environ.get("OMP_NUM_THREADS", "")
    if openmp.isdecimal() and "NUMBA_NUM_THREADS" not in os.environ:
        most = max(1, min(most, int(openmp)))
    return min(most, numba.get_num_threads()) if _layer() else most


def slices(count: int, size: int) -> list[slice]:
    """Items 0 to `count` in runs of `size` (at least 1). A count of 0 gives one empty run."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, max(1, count), size)]


def run(kernel: ParallelKernel, count: int, cost: float, *args: Any) -> None:
    """Run `kernel` on items 0 to `count`, where one item takes roughly `cost` nanoseconds."""
    threads = thread_count() if count > 1 and count * cost > _WORTH_THREADS else 1
    wave = threads * max(1, int(_WAVE / max(cost, 1)))
    for start in range(0, count, wave):
        stop = min(start + wave, count)
        if threads == 1 or not _run_threaded(kernel, start, stop, threads, args):
            kernel.block(start, stop, *args)


def _run_threaded(kernel: ParallelKernel, start: int, stop: int, threads: int, args: Any) -> bool:
    if _driver.locked():
        return False
    with _driver:
        before = numba.get_num_threads()
        # Off the main thread, the host's own numba code may be in the workqueue at any moment.
        if _layer() == "workqueue" and threading.current_thread() is not threading.main_thread():
            return False
        try:
            numba.set_num_threads(threads)
            kernel.drive(start, stop, -(-(stop - start) // (threads * _TILES)), threads, *args)
        finally:
            numba.set_num_threads(before)
        return True
