"""The three ways to compile a function, and the `prange` driver that every sweep shares."""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np
from numba import config, njit, prange, typeof, types
from numba._dispatcher import compute_fingerprint
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Compiled: TypeAlias = Callable[..., Any]

# numba's cache misses a change to a callee in another file, and ignores compile flags. Both are
# part of each cached name, so that an upgrade never runs old machine code.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_EDITION = crc32(b"".join(map(Path.read_bytes, _SOURCES)), bool(config.BOUNDSCHECK))


def _compile(function: Callable[..., Any], variant: str = "", **options: Any) -> Compiled:
    function = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    function.__qualname__ += f"_{crc32(variant.encode(), _EDITION):08x}"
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


def inline_kernel(function: Callable[..., Any]) -> Compiled:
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
        self._drivers: dict[bytes, Compiled] = {}

    def drive(self, start: int, stop: int, tile: int, threads: int, *args: Any) -> None:
        """Run the block on tiles of the range, under `prange`."""
        key = compute_fingerprint(args)
        if key not in self._drivers:
            # Typed as a plain function, the block is called by address. So the driver can be
            # cached, and does not compile the block a second time.
            kinds, count = typeof(args), types.int64
            self.block(0, 0, *args)  # Compiled by a call, it has the cache entry of serial use.
            block = types.FunctionType(types.void(count, count, *kinds))
            # A cache file for each, as processes that add to one at once can mix up its entries.
            driver: Any = _compile(_drive, str(kinds), parallel=True, no_cfunc_wrapper=True)
            self._drivers[key] = driver.compile((block, count, count, count, count, kinds))
        self._drivers[key](self.block, start, stop, tile, threads, args)
