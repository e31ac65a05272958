"""A hashed grid that names one row in each cell: in few dimensions, a shortcut past the tree."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints, ParallelKernel, inline_kernel, kernel
from fastrecover_kernels.metric.ball_tree import Tree
from fastrecover_kernels.metric.distance import distance


@inline_kernel
def _bucket(X: Floats, i: int, origin: Floats, scale: float, buckets: int) -> np.int64:
    word = np.uint64(0)
    for column in range(X.shape[1]):
        cell = min(max((np.float64(X[i, column]) - origin[0, column]) * scale, -1e15), 1e15)
        word = (word + np.uint64(np.int64(cell + 2e15))) * np.uint64(0x9E3779B97F4A7C15)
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
    """For each query, the slot named for its cell if its bonus reaches the query, and else -1."""
    for i in range(start, stop):
        slot = np.int64(grid[_bucket(Q, i, tree.X, scale, len(grid))])
        found[i] = slot if distance(tree.kind, Q, i, tree.X, slot) <= tree.bonus[slot] else -1
