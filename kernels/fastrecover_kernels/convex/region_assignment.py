"""The first pass over a block: which cluster's expanded hull, if any, each row may lie in.

Bounding boxes find the candidate clusters. Each hull lies between two balls in its own chart: a row
in the inner ball is proved, and one between them is left to the level LP.
"""

import numpy as np

from fastrecover_kernels.convex.boxes import TILE, BoxTable, boxes_holding, room_for_pairs
from fastrecover_kernels.convex.frame import Charts, off_hull, place
from fastrecover_kernels.jit import Floats, Ints, ParallelKernel
from fastrecover_kernels.simd import load_scalar, store_scalar


@ParallelKernel
def assign_regions(
    start: int,
    stop: int,
    X: Floats,
    boxes: BoxTable,
    charts: Charts,
    inner: Floats,
    outer: Floats,
    labels: Ints,
    codes: Ints,
    likeliest: Ints,
) -> None:
    """Find the chart in which each unlabelled row is deepest within `outer`, in squared norm.

    Within `inner` too, the row gets that chart's label. Otherwise the chart is its `likeliest`.
    """
    y, pairs = np.zeros(charts.shift.shape[1]), room_for_pairs(boxes)
    work, shares = np.zeros(charts.gain.shape[1]), np.empty(TILE)
    for low in range(start, stop, TILE):
        high = min(low + TILE, stop)
        shares.fill(1.0)
        likeliest[low:high].fill(-1)
        for i in range(boxes_holding(X, low, high, codes, boxes, pairs)):
            row, c = load_scalar(pairs, 2 * i), load_scalar(pairs, 2 * i + 1)
            norm = place(X, row, charts, c, y, 0)
            share = norm / load_scalar(outer, c)
            if load_scalar(charts.rank, c) < X.shape[1] and share <= 1:
                share = share if off_hull(X, row, charts, c, norm, work) <= 1 else np.inf
            # Arithmetic in place of branches, as these too could not be predicted.
            better, old = share <= load_scalar(shares, row - low), load_scalar(likeliest, row)
            store_scalar(shares, row - low, min(load_scalar(shares, row - low), share))
            store_scalar(likeliest, row, old + better * (c - old))
            proved, code = better & (norm <= load_scalar(inner, c)), load_scalar(codes, row)
            store_scalar(codes, row, code + proved * (load_scalar(labels, c) - code))
        for row in range(low, high):
            labelled = load_scalar(codes, row) >= 0  # Its `likeliest` goes back to -1.
            store_scalar(likeliest, row, load_scalar(likeliest, row) | -labelled)
