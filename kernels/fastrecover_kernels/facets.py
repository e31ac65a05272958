"""Testing points against the facets of a hull in two or three dimensions."""

import numpy as np

from fastrecover_kernels.frame import WIDTH
from fastrecover_kernels.jit import Floats, Ints, OverPoints
from fastrecover_kernels.simd import larger, load, peek, poke, splat, store

INSIDE, NEAR, OUTSIDE = 0, 1, 2
_TILE = 256


@OverPoints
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
    """Whether the greatest of `planes @ (offsets, 1)` is below, within or above `band` of zero.

    `planes` has four columns, the third all zeros if X has two.
    """
    m, tile = X.shape[1], np.zeros((4, _TILE))
    for low in range(start, stop, _TILE):
        count = min(_TILE, stop - low)
        for j in range(m):
            shift, factor = origin[j], scale[j]
            for i in range(count):
                poke(tile, j * _TILE + i, (peek(X, (low + i) * m + j) - shift) * factor)
        for at in range(0, count, WIDTH):
            x, y, z = load(tile, at), load(tile, _TILE + at), load(tile, 2 * _TILE + at)
            worst = (
                x * splat(x, 0) + y * splat(x, 0) + z * splat(x, 0) - splat(x, 1)
            )  # NaN on overflow.
            for f in range(len(planes)):
                height = splat(x, planes[f, 3]) + x * splat(x, planes[f, 0])
                height = height + y * splat(x, planes[f, 1]) + z * splat(x, planes[f, 2])
                worst = larger(height, worst)
            store(tile, 3 * _TILE + at, worst)
        heights, verdicts = tile[3], out[low : low + count]
        for i in range(count):
            verdicts[i] = NEAR - (heights[i] < -band) + (heights[i] > band)
