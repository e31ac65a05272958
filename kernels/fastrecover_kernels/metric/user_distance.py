"""The loop around a user's own compiled distance."""

from collections.abc import Callable

import numpy as np
from numba import njit

from fastrecover_kernels.jit import Floats, Ints


@njit(nogil=True)  # Not cached: a function passed as an argument would miss in every process.
def call_on_pairs(
    function: Callable[[Floats, Floats], float], A: Floats, B: Floats, a: Ints, b: Ints
) -> Floats:
    """The function of A[a[i]] and B[b[i]], for each i."""
    out = np.empty(len(a))
    for i in range(len(a)):
        out[i] = function(A[a[i]], B[b[i]])
    return out
