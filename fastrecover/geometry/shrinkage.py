"""Showing that a level is low with no simplex, by linearised Bregman iteration.

Along a direction w, each vertex is weighted by how far its height is past 1 or -1. Scaled to match
the point along w, those weights bound its level as the LP's do, and their residual turns w. In many
dimensions, a few matrix products then prove what would take a pivot for each dimension.
"""

from functools import partial
from statistics import NormalDist

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.parallel import slices
from fastrecover.threads import map_on_threads
from fastrecover.tolerances import SINGLE_EPSILON
from fastrecover_kernels.jit import Bools, Floats

_LEAST_RANK = 40  # In fewer dimensions, pivots are as quick.
_LEAST_VERTICES, _WEIGHTED = 8, 4  # For each dimension: what it needs, and how many get weight.
_STEPS, _STEP = 8, 0.7  # Each is this share of Newton's, were the weighted vertices white too.
_SPREAD = 0.1  # The power by which w is scaled, to weight nearer the wanted number of vertices.
_CACHED = 2**17  # Heights at a time.


def surely_within(frame: Frame, Y: Floats, level: float) -> Bools:
    """Some of the points, by their coordinates in `frame`, whose level is at most this."""
    rank, count = frame.rank, len(frame.points)
    if rank < _LEAST_RANK or count < _LEAST_VERTICES * rank:
        return np.zeros(len(Y), np.bool_)
    V, Z = (np.insert(A[:, :rank], rank, 1.0, axis=1) for A in (frame.coordinates, Y))
    shrink = partial(_shrink, V.astype(np.float32), frame.radius, level)
    parts = [Z[part] for part in slices(len(Z), _CACHED // count)]
    return np.concatenate(map_on_threads(shrink, parts))


@np.errstate(all="ignore")  # With no vertex weighted, a point's bound is NaN, and proves nothing.
def _shrink(V: Floats, radius: float, level: float, Z: Floats) -> Bools:
    """The vertices V and the points Z are lifted."""
    rows, sure, wanted = np.arange(len(Z)), np.zeros(len(Z), np.bool_), _WEIGHTED * V.shape[1]
    # Heights along a unit vector have variance 1, and are roughly normal.
    W = Z / np.linalg.norm(Z, axis=1, keepdims=True) / -NormalDist().inv_cdf(wanted / len(V) / 2)
    rounding = 1 + (len(V) + 2) * SINGLE_EPSILON * (2 * radius + 3)
    for _ in range(_STEPS):
        weights = W.astype(np.float32) @ V.T
        weights -= weights.clip(-1, 1)
        reached, weighted = weights @ V, 1 + (weights != 0).sum(1, np.int32, keepdims=True)
        scale = (np.vecdot(W, Z) / np.vecdot(W, reached))[:, None]
        residual, mass = Z - scale * reached, abs(scale[:, 0]) * abs(weights).sum(axis=1)
        proved = (mass * rounding - 1) / 2 + np.linalg.norm(residual, axis=1) <= level
        W = (W + _STEP * residual / (scale * weighted)) * (wanted / weighted) ** _SPREAD
        sure[rows[proved]], rows, Z, W = True, rows[~proved], Z[~proved], W[~proved]
    return sure
