"""Spatial hashing: one row for each cell of a grid, tried before the tree in few dimensions.

A hit is checked by its real distance, so a collision only sends the query on to the tree.
"""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.metric.ball_tree import Tree
from fastrecover_kernels.metric.distance import distance
from fastrecover_kernels.rows import GOLDEN

_FARTHEST_CELL = 1e15  # Cell numbers are clipped to this, which float64 and int64 hold exactly.


@inline_kernel
def _bucket(X: Floats, i: int, origin: Floats, scale: float, buckets: int) -> np.int64:
    word = np.uint64(0)
    for column in range(X.shape[1]):
        cell = (np.float64(X[i, column]) - origin[0, column]) * scale
        cell = min(max(cell, -_FARTHEST_CELL), _FARTHEST_CELL)
        word = (word + np.uint64(np.int64(cell + 2 * _FARTHEST_CELL))) * GOLDEN
    return np.int64(word >> np.uint64(32)) & (buckets - 1)


@kernel
def fill_grid(tree: Tree, scale: float, grid: Ints) -> None:
    """Write slots in `grid`, whose length is a power of 2, for cells of side 1 / scale."""
    for slot in range(len(tree.X)):
        grid[_bucket(tree.X, slot, tree.X, scale, len(grid))] = slot


@ParallelKernel
def try_grid(
    start: int, stop: int, tree: Tree, scale: float, grid: Ints, Q: Floats, found: Ints
) -> None:
    """For each query, the slot named for its cell if its reach reaches the query, and else -1."""
    for i in range(start, stop):
        slot = np.int64(grid[_bucket(Q, i, tree.X, scale, len(grid))])
        found[i] = slot if distance(tree.kind, Q, i, tree.X, slot) <= tree.reach[slot] else -1
