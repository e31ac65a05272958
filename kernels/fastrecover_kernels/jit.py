"""The three ways to compile a function, and the `prange` driver that every sweep shares."""

from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Compiled: TypeAlias = Callable[..., Any]


def _compile(function: Callable[..., Any], **options: Any) -> Compiled:
    # Fused multiply-add is the only liberty: reassociation would undo the centring that keeps
    # (x - c) exact far from the origin, and the other flags break tests for NaN.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, **options}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Nowhere to write a cache, as in a read-only install and home.
        return njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Compiled:
    """Compile a serial function on first use, cached on disk and free of the GIL."""
    return _compile(function, no_cfunc_wrapper=True)


def leaf(function: Callable[..., Any]) -> Compiled:
    """Compile a step of an inner loop, to be inlined in the kernels that call it.

    It counts no references, so passing arrays is free. It cannot allocate or return an array,
    and Python cannot call it.
    """
    return njit(
        error_model="numpy",
        fastmath={"contract"},
        forceinline=True,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=True,
        _nrt=False,
    )(function)


def _drive(start: int, stop: int, tile: int, threads: int, *args: Any) -> None:
    boxed = [args]  # A list gets nested tuples into the loop, which cannot take them directly.
    # Tiles are dealt in turn, so that rows sorted by difficulty still share out evenly.
    for thread in prange(threads):
        for low in range(start + thread * tile, stop, threads * tile):
            block(low, min(low + tile, stop), *boxed[0])  # type: ignore[name-defined]  # noqa: F821


class OverPoints:
    """Decorates `block(start, stop, *args)`, which writes the results of those items in place.

    No item's result may depend on how the range is cut. `fastrecover.parallel.run` picks between
    the serial `block` and the parallel `driver`. Arguments are arrays, scalars or named tuples.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self.block = kernel(function)

    @cached_property
    def driver(self) -> Compiled:
        """`_drive` bound to this block kernel."""
        # A kernel passed as an argument or held in a closure misses the disk cache, but a global
        # does not. The copy claims the block's file, so that an edit there renews its cache too.
        function = self._function
        code = _drive.__code__.replace(co_filename=function.__code__.co_filename)
        scope = {"__name__": function.__module__, "block": self.block, "prange": prange}
        copy = FunctionType(code, scope, f"{function.__name__}_driver")
        copy.__qualname__ = copy.__name__
        return _compile(copy, parallel=True, no_cfunc_wrapper=True)
