"""The outlier search's test of every row: its Mahalanobis distance, and its cell in a histogram.

The histogram is a grid over a class's first `WIDTH` whitened coordinates, hashed into a table.
"""

from typing import NamedTuple

import numpy as np

from fastrecover_kernels.convex.frame import Charts, off_hull, place
from fastrecover_kernels.jit import Bools, Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.simd import WIDTH, load, splat, total

REMOTE, SPARSE = 1, 2  # The bits of a row's flag.
_ROUNDER = 1.5 * 2.0**52  # Adding it and taking it away rounds a float64 to a whole number.
_SHIFT = 0.3  # In cells. It keeps the walls off the mean, and off the points of a lattice.
_PRIMES = np.array([1, 1009, 20011, 300007, 4000037, 50000017, 600000001, 7000000001], np.float64)


class Screen(NamedTuple):
    """What is usual in each of k classes."""

    charts: Charts
    radius: Floats  # (k,); the squared Mahalanobis distance past which a row is remote
    fineness: Floats  # (k,); cells to one standard deviation
    occupied: Bools  # (k, a power of 2); by the hash of a cell


@inline_kernel
def _bucket(Y: Floats, at: int, fineness: float, buckets: int) -> np.int64:
    rounder = splat(Y, _ROUNDER)
    cell = (load(Y, at) * splat(Y, fineness) + splat(Y, _SHIFT)) + rounder - rounder
    key = np.float64(total(cell * load(_PRIMES, 0)) + _ROUNDER).view(np.uint64)
    return np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & (buckets - 1)


@kernel
def fill_histogram(Y: Floats, fineness: float, counts: Ints) -> int:
    """Count the rows of Y in each bucket. Returns how many are alone in theirs."""
    alone = 0
    for i in range(len(Y)):
        bucket = _bucket(Y, i * Y.shape[1], fineness, len(counts))
        counts[bucket] += 1
        alone += (counts[bucket] == 1) - (counts[bucket] == 2)
    return alone


@ParallelKernel
def screen_rows(
    start: int,
    stop: int,
    X: Floats,
    codes: Ints,
    slots: Ints,
    screen: Screen,
    flags: Ints,
    norms: Floats,
) -> None:
    """Flag each row, and write the squared Mahalanobis distance of a flagged one.

    `slots` gives each code's place in the screen, or -1 to leave its rows unflagged. A row off its
    class's affine hull is infinitely far.
    """
    charts, buckets = screen.charts, screen.occupied.shape[1]
    y, work = np.zeros(max(WIDTH, charts.shift.shape[1])), np.zeros(charts.gain.shape[1])
    for i in range(start, stop):
        c, flag = np.int64(slots[codes[i]]), 0
        if c >= 0:
            norm = place(X, i, charts, c, y, 0)
            if norm < np.inf and off_hull(X, i, charts, c, norm, work) <= 1:
                empty = not screen.occupied[c, _bucket(y, 0, screen.fineness[c], buckets)]
                flag = REMOTE * (norm > screen.radius[c]) + SPARSE * empty
            else:
                norm, flag = np.inf, REMOTE + SPARSE
            if flag:
                norms[i] = norm
        flags[i] = flag
