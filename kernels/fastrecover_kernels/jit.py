"""The three ways to compile a function: `kernel`, `inline_kernel` and `ParallelKernel`.

Nothing is compiled at import. Machine code is cached on disk wherever that is possible, under a
name that covers every source file of this package.
"""

from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np
from numba import config, njit, prange, typeof, types
from numba.extending import typeof_impl
from numpy.typing import NDArray

from fastrecover_kernels.numba_internals import hints, ignore_failed_cache_writes, interruption

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Compiled: TypeAlias = Callable[..., Any]

# numba's cache misses a change to a callee in another file, and ignores compile flags. Both are
# part of each cached name, so that an upgrade never runs old machine code.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_EDITION = crc32(b"".join(map(Path.read_bytes, _SOURCES)), bool(config.BOUNDSCHECK))

# Fused multiply-add is the only liberty: reassociation would undo the centring that keeps
# (x - c) exact far from the origin, and the other flags break tests for NaN.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract"}}


def _refuse(*args: Any) -> None:
    raise RuntimeError(
        "fastrecover cannot run under NUMBA_DISABLE_JIT=1, as its kernels use vector instructions "
        "that exist only in compiled code: unset that variable"
    )


def _compile(function: Callable[..., Any], variant: str = "", **options: Any) -> Compiled:
    if config.DISABLE_JIT:
        return _refuse
    function = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    function.__qualname__ += f"_{crc32(variant.encode(), _EDITION):08x}"
    try:
        dispatcher = njit(cache=True, nogil=True, **_ARITHMETIC, **options)(function)
    except RuntimeError:  # Nowhere to write a cache, as in a read-only install and home.
        return njit(nogil=True, **_ARITHMETIC, **options)(function)
    ignore_failed_cache_writes(dispatcher)
    return dispatcher


class _Interruptible:
    """A compiled function, from which Ctrl-C comes out as `KeyboardInterrupt`."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled

    def __call__(self, *args: Any) -> Any:
        try:
            return self.compiled(*args)
        except (SystemError, TypeError) as error:
            raise interruption(error) from None


@typeof_impl.register(_Interruptible)
def _typeof_kernel(value: _Interruptible, context: Any) -> Any:
    return typeof(value.compiled)  # So one kernel calls another directly.


def kernel(function: Callable[..., Any]) -> Compiled:
    """Compile a serial function on first use, cached on disk and free of the GIL."""
    return _Interruptible(_compile(function, **hints(callable_from_python=True)))


def inline_kernel(function: Callable[..., Any]) -> Compiled:
    """Compile a step of an inner loop, to be inlined in the kernels that call it.

    It counts no references, so passing arrays is free. It cannot allocate or return an array,
    and Python cannot call it.
    """
    return njit(**_ARITHMETIC, **hints(callable_from_python=False))(function)


def _layout(value: Any) -> Any:
    """All that decides the numba type of an argument. It is far quicker than `typeof`."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        order = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype, value.ndim, order, flags.writeable, flags.aligned
    return (type(value), *map(_layout, value)) if isinstance(value, tuple) else type(value)


def _drive(block: Compiled, start: int, stop: int, tile: int, threads: int, args: Any) -> None:
    boxed = [args]  # A list gets nested tuples into the loop, which cannot take them directly.
    # Tiles are dealt in turn, so that rows sorted by difficulty still share out evenly.
    for thread in prange(threads):
        for low in range(start + thread * tile, stop, threads * tile):
            block(low, min(low + tile, stop), *boxed[0])


class ParallelKernel:
    """Decorates `block(start, stop, *args)`, which writes the results of those items in place.

    No item's result may depend on how the range is cut. `fastrecover.parallel.run` picks between
    the serial `block` and `drive`. Arguments are arrays, scalars or named tuples.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.block = _compile(function)
        self._drivers: dict[Hashable, Compiled] = {}

    def drive(self, start: int, stop: int, tile: int, threads: int, *args: Any) -> None:
        """Run the block on tiles of the range, under `prange`."""
        key = _layout(args)
        if key not in self._drivers:
            self.block(0, 0, *args)  # Compiled by a call, it has the cache entry of serial use.
            # Typed as a plain function, the block is called by address. So the driver can be
            # cached, and does not compile the block a second time.
            kinds, count = typeof(args), types.int64
            block = types.FunctionType(types.void(count, count, *kinds))
            # A cache file for each, as processes that add to one at once can mix up its entries.
            options = hints(callable_from_python=True)
            driver: Any = _compile(_drive, str(kinds), parallel=True, **options)
            signature = block, count, count, count, count, kinds
            self._drivers[key] = _Interruptible(driver.compile(signature))
        self._drivers[key](self.block, start, stop, tile, threads, args)
