"""Threads for matrix products: our own, over fixed pieces of work, with BLAS held to one in each.

So no result depends on the number of threads, and BLAS's idle threads do not spin in the way of
the kernels.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from fastrecover import parallel

T = TypeVar("T")
R = TypeVar("R")

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be seen.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS's setting is the whole process's, so the last thread to leave puts it back."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def map_on_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The function of each item, in order, on as many threads as the caller may use."""
    threads = min(len(items), parallel.thread_count())
    with serial_blas():
        if threads < 2:
            return [*map(function, items)]
        with ThreadPoolExecutor(threads) as executor:
            return [*executor.map(function, items)]
