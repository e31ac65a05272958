"""What tells a journal's data from any other."""

from collections.abc import Sequence

import numpy as np

from fastrecover.points import Points, TopK
from fastrecover_kernels.fingerprint import hash_values
from fastrecover_kernels.jit import Floats, Ints


def fingerprint(points: Points) -> str:
    """The shape and a hash of the values, whatever their layout, precision and blocks."""
    _, (hashed,) = points.scan(_hash_block)
    return f"{points.n}x{points.m}:{hashed.total % 2**64:016x}"


def _hash_block(block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
    # A scan adds up the totals of its top-k lists, wherever the blocks are.
    total = int(hash_values(block.reshape(-1), start * block.shape[1]))
    return [TopK(np.empty(0, np.int64), np.empty(0), 0, total)]
