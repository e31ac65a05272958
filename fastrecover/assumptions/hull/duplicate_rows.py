"""Rows with exactly equal values, which a margin puts in the same cluster.

They need a rule of their own: a hull proves only its interior, which holds no copy of a vertex.
"""

from dataclasses import dataclass

import numpy as np

from fastrecover.assumptions.pool import Pool
from fastrecover.points import UNLABELLED
from fastrecover.points.groups import first_equal
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.rows import fingerprints


@dataclass(frozen=True)
class DuplicateCover:
    """Labels the rows of a block that equal one of `X`, which is sorted by fingerprint."""

    keys: Ints
    X: Floats
    codes: Ints

    def __call__(self, block: Floats, start: int, codes: Ints) -> None:
        if len(self.keys):
            rows = np.flatnonzero(codes == UNLABELLED)
            values = frozen(block[rows])
            keys: Ints = fingerprints(values)
            match = np.searchsorted(self.keys, keys) % len(self.keys)
            same = (self.X[match] == values).all(axis=1)
            codes[rows[same]] = self.codes[match[same]]


class DuplicateRows:
    """The repeated rows of a pool."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._keys: Ints = np.empty(0, np.uint64)
        self._repeats: Ints = np.empty(0, np.int64)
        self._firsts: Ints = np.empty(0, np.int64)  # For each repeat, the first row equal to it.

    def refresh(self) -> None:
        """Take in the rows that the pool has gained."""
        X = self.pool.X
        self._keys = np.concatenate([self._keys, fingerprints(X[len(self._keys) :])])
        firsts = first_equal(X, self._keys)
        self._repeats = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
        self._firsts = firsts[self._repeats]

    def copies(self) -> Ints:
        """The positions that repeat an earlier one."""
        return self._repeats[self._repeats != self._firsts]

    def prove(self) -> None:
        """Give each open row the cluster of a row that equals it."""
        if not len(self._repeats):
            return
        pool, codes = self.pool, self.pool.codes[self._repeats]
        shared = np.full(len(pool), UNLABELLED, np.int32)
        shared[self._firsts[codes != UNLABELLED]] = codes[codes != UNLABELLED]
        wanted = shared[self._firsts]
        for code in np.unique(wanted[wanted != codes]).tolist():
            pool.prove(self._repeats[(wanted == code) & (codes != code)], code)

    def cover(self) -> DuplicateCover:
        firsts = np.unique(self._firsts)
        firsts = firsts[self.pool.codes[firsts] != UNLABELLED]
        firsts = firsts[self._keys[firsts].argsort()]
        return DuplicateCover(self._keys[firsts], self.pool.X[firsts], self.pool.codes[firsts])
