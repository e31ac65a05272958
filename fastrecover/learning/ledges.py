"""Finding a few rows that stand just off a flat side of their cluster.

On a grid, or by the face of a box, such rows are no further from their neighbours than any others
are, and the corners lie further out. What gives them away is a step, and then a wall of rows.
"""

import math

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels
from fastrecover_kernels.jit import Floats, Ints

_LEDGE, _WALL = 8, 16  # The most rows on a ledge, and how many behind it show whether it is a wall.
_WITNESSES = 512
_OUTSIDERS = 1024
_MISS = 0.005  # The chance that every subset holds one of three rows on a ledge.
_STEP = 0.02  # Of the cluster's width. A smaller one tells little.


def ledges(
    X: Floats, sampled: int, weight: float, directions: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Rows of X that top some direction, each with its step over the depth of the wall behind.

    The first `sampled` rows are a uniform sample, of which each stands for `weight` rows. The
    directions are the sides of random subsets, of which one will likely lack the ledge.
    """
    size = min(_WITNESSES, sampled // 4)
    if size < 2 * _WALL:
        return np.empty(0, np.int64), np.empty(0)
    lacking = (1 - size / (sampled * weight)) ** 3
    tries = math.ceil(math.log(_MISS) / math.log(max(1 - lacking, _MISS)))
    found = [_beyond(X, rng.choice(sampled, size, False), directions) for _ in range(tries)]
    return np.concatenate([rows for rows, _ in found]), np.concatenate([s for _, s in found])


def _beyond(X: Floats, witnesses: Ints, count: int) -> tuple[Ints, Floats]:
    frame = Frame(X[witnesses], rounds=1)
    Y, norms = frame.locate(X)
    rows, levels = np.flatnonzero(norms < np.inf), Levels(frame, expected=len(X))
    rows = rows[levels.quickly(Y[rows], _STEP, _STEP).lower > _STEP]
    rows = rows[:: 1 + len(rows) // (4 * _OUTSIDERS)]
    bounds = levels.quickly(Y[rows], certify=True)
    order = np.argsort(-bounds.lower)
    sides = bounds.directions[order[:count]]
    rows = np.append(rows[order[:_OUTSIDERS]], witnesses)
    heights = np.einsum("dj,ji->di", sides, np.ascontiguousarray(Y[rows, : frame.rank].T))
    top = -np.sort(np.partition(-heights, _LEDGE + _WALL)[:, : _LEDGE + _WALL + 1])
    steps = top[:, :_LEDGE] - top[:, 1 : _LEDGE + 1]
    depths = top[:, 1 : _LEDGE + 1] - top[:, 1 + _WALL :]
    scores = steps / (depths + _STEP * np.ptp(heights, axis=1, keepdims=True))
    return rows[heights.argmax(axis=1)], scores.max(axis=1)
