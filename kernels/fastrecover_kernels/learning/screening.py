"""The outlier search's test of every row: its Mahalanobis distance, and its sparsity.

A class's histogram is `GRIDS` ever coarser grids over its first `WIDTH` whitened coordinates,
hashed into one table with a bit for each grid. A row's sparsity is the number of grids in which no
sampled row shares its cell, or 0 if one does in the finest. It stands in for the distance to the
nearest sampled row, at the cost of one look-up for most rows.
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.frame import Charts, off_hull, place
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.rows import GOLDEN
from fastrecover_kernels.simd import load, splat, total

GRIDS = 8
_COARSER = 0.85  # From one grid to the next, so that the last has cells three times as wide.
_SHIFT = 0.382  # In cells, for each grid. It keeps walls off each other, and off the mean.
_ROUNDER = 1.5 * 2.0**52  # Adding it and taking it away rounds a float64 to a whole number.
_KEYS = np.array([1, 1009, 20011, 300007, 4000037, 50000017, 600000001, 7000000001], np.float64)


class Screen(NamedTuple):
    """What is usual in each of k classes. A row past either limit of its class is flagged."""

    charts: Charts
    norm_limit: Floats  # (k,); on the squared Mahalanobis distance
    sparsity_limit: Ints  # (k,)
    fineness: Floats  # (k,); the finest grid's cells to one standard deviation
    tables: Ints  # (k, a power of 2), uint8


@inline_kernel
def _bucket(Y: Floats, at: int, fineness: float, grid: int, buckets: int) -> np.int64:
    rounder, shift = splat(Y, _ROUNDER), splat(Y, _SHIFT * (grid + 1))
    cell = (load(Y, at) * splat(Y, fineness) + shift) + rounder - rounder
    key = np.float64(total(cell * load(_KEYS, 0)) + _ROUNDER).view(np.uint64)
    return np.int64(key * GOLDEN >> np.uint64(40)) & (buckets - 1)


@inline_kernel
def _sparsity(Y: Floats, at: int, fineness: float, tables: Ints, c: int) -> int:
    empty = 0
    for grid in range(GRIDS):
        empty += not tables[c, _bucket(Y, at, fineness, grid, tables.shape[1])] >> grid & 1
        if not empty:
            break
        fineness *= _COARSER
    return empty


@kernel
def fill_histogram(Y: Floats, fineness: float, grids: int, tables: Ints, out: Ints) -> None:
    """Mark the cells of Y's rows in a zeroed tables[0], and those shared in tables[1].

    With all the `GRIDS`, `out` gets each row's sparsity among the others. With one, it is nonzero
    for the rows alone in their cell.
    """
    for i in range(len(Y)):
        scale = fineness
        for grid in range(grids):
            bucket = _bucket(Y, i * Y.shape[1], scale, grid, tables.shape[1])
            tables[1, bucket] |= tables[0, bucket] & 1 << grid
            tables[0, bucket] |= 1 << grid
            scale *= _COARSER
    for i in range(len(Y)):
        out[i] = _sparsity(Y, i * Y.shape[1], fineness, tables, 1)


@ParallelKernel
def screen_rows(
    start: int,
    stop: int,
    X: Floats,
    codes: Ints,
    slots: Ints,
    screen: Screen,
    out: Ints,
    norms: Floats,
) -> None:
    """For a flagged row, write 1 + its sparsity to `out`, and its norm. For any other, write 0.

    `slots` gives each code's place in the screen, or -1 to pass over its rows. A row off its
    class's affine hull is infinitely far.
    """
    charts = screen.charts
    y, work = np.zeros(charts.shift.shape[1]), np.zeros(charts.gain.shape[1])
    for i in range(start, stop):
        c, out[i] = np.int64(slots[codes[i]]), 0
        if c < 0:
            continue
        norm = place(X, i, charts, c, y, 0)
        if norm < np.inf and off_hull(X, i, charts, c, norm, work) <= 1:
            sparsity = _sparsity(y, 0, screen.fineness[c], screen.tables, c)
        else:
            norm, sparsity = np.inf, GRIDS
        if norm > screen.norm_limit[c] or sparsity > screen.sparsity_limit[c]:
            out[i], norms[i] = 1 + sparsity, norm
