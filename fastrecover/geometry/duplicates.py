"""Finding equal rows by their hashes. A collision can hide a repeat, but never invent one."""

import numpy as np

from fastrecover_kernels.jit import Floats, Ints


def first_equal(X: Floats, keys: Ints) -> Ints:
    """For each row, the first row that equals it. `keys` are the rows' `fingerprints`."""
    own = np.arange(len(X))
    if np.diff(np.sort(keys)).all():  # The usual case, and far quicker to rule out than to group.
        return own
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.where((X[firsts[groups]] == X).all(axis=1), firsts[groups], own)
