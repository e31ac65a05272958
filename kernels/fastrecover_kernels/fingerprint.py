"""A hash of a table that is a sum over its values, so that blocks can be hashed apart."""

import numpy as np

from fastrecover_kernels.jit import Floats, kernel
from fastrecover_kernels.rows import GOLDEN, mix


@kernel
def hash_values(values: Floats, first: int) -> np.uint64:
    """The sum modulo 2**64 of a hash of each flat value with its index, counted from `first`.

    At one index the hash is a bijection, so changing a single value always changes the sum.
    """
    total = np.uint64(0)
    for i in range(values.size):
        bits = np.float64(values[i] + 0.0).view(np.uint64)  # Adding 0 makes -0.0 equal 0.0.
        total += mix(bits ^ (np.uint64(first + i + 1) * GOLDEN))
    return total
