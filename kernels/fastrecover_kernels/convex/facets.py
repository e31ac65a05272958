"""Point in polytope by its facet inequalities, in few dimensions.

A point too near a facet for rounding to decide is `NEAR`, and is left to the level LP.
"""

from typing import Any

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel
from fastrecover_kernels.simd import WIDTH, larger, load, load_scalar, splat, store, store_scalar

INSIDE, NEAR, OUTSIDE = 0, 1, 2
MOST_COLUMNS = 5  # Beyond this, a hull has too many facets to list.
_TILE = 256  # Rows transposed at a time, which stay in the first-level cache.


@inline_kernel
def _columns(tile: Floats, at: int) -> Any:
    return (
        load(tile, at + _TILE),
        load(tile, at + 2 * _TILE),
        load(tile, at + 3 * _TILE),
        load(tile, at + 4 * _TILE),
        load(tile, at + 5 * _TILE),
    )


@inline_kernel
def _floor(u: Any) -> Any:
    """-1, or NaN where an offset has overflowed. No maximum replaces a NaN, which is `NEAR`."""
    return (u[0] + u[1] + u[2] + u[3] + u[4]) * splat(u[0], 0) - splat(u[0], 1)


@inline_kernel
def _height(planes: Floats, f: int, u: Any, m: int) -> Any:
    height = splat(planes, planes[f, 0]) + u[0] * splat(planes, planes[f, 1])
    height = height + u[1] * splat(planes, planes[f, 2])
    if m > 2:
        height = height + u[2] * splat(planes, planes[f, 3])
    if m > 3:
        height = height + u[3] * splat(planes, planes[f, 4])
        height = height + u[4] * splat(planes, planes[f, 5])
    return height


@ParallelKernel
def sides(
    start: int,
    stop: int,
    X: Floats,
    origin: Floats,
    scale: Floats,
    planes: Floats,
    band: float,
    out: Ints,
) -> None:
    """Whether the greatest of `planes @ (1, offsets)` is below, within or above `band` of zero.

    `planes` has `MOST_COLUMNS` + 1 columns, the last ones zero if X has fewer.
    """
    m, tile = X.shape[1], np.zeros((MOST_COLUMNS + 1, _TILE))
    for low in range(start, stop, _TILE):
        count = min(_TILE, stop - low)
        for j in range(m):
            shift, factor = origin[j] * scale[j], scale[j]
            for i in range(count):
                offset = load_scalar(X, (low + i) * m + j) * factor - shift
                store_scalar(tile, (j + 1) * _TILE + i, offset)
        for at in range(0, count, 2 * WIDTH):
            p, q = _columns(tile, at), _columns(tile, at + WIDTH)
            first, second = _floor(p), _floor(q)
            for f in range(len(planes)):
                first = larger(_height(planes, f, p, m), first)
                second = larger(_height(planes, f, q, m), second)
            store(tile, at, first)
            store(tile, at + WIDTH, second)
        heights, verdicts = tile[0], out[low : low + count]
        for i in range(count):
            verdicts[i] = NEAR - (heights[i] < -band) + (heights[i] > band)
