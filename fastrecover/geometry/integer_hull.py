"""The exact affine hull of whole numbers, by Gaussian elimination modulo a prime.

Floating point cannot tell `end - start = 0` from `end - start = 1` in columns that span 1e15. Whole
numbers carry no rounding, so the linear relations between them can be tested exactly. A row that
breaks one passes only if it does so by a multiple of `_PRIME`, and this test is applied on top of
the floating-point one, which sees so large a step unless the relation's coefficients are as large.
"""

import numpy as np

from fastrecover.validation import EXACT_UP_TO
from fastrecover_kernels.jit import Bools, Floats, Ints

_PRIME = 33_554_393  # Under 2**25, so that int64 holds a sum of 4,096 products of residues.


class IntegerHull:
    """The affine hull of `points`, as a basis in reduced row echelon form.

    `corners` are a few of them that probably span it, which spares eliminating on them all.

    Attributes
    ----------
    rank : int
    coarse : bool
        Whether its relations have such small terms that floating point cannot miss a step of 1.
    """

    def __init__(self, points: Floats, corners: Ints) -> None:
        self._origin = points[0].astype(np.int64)
        self._basis = np.empty((0, points.shape[1]), np.int64)
        self._pivots: list[int] = []
        self._extend(points[corners])
        self._extend(points[~self.holds(points)])
        self.rank = len(self._pivots)
        spreads, sizes = np.ptp(points, axis=0), np.minimum(self._basis, _PRIME - self._basis)
        self.coarse = bool((spreads[self._pivots] @ sizes + spreads < _PRIME).all())

    def _residues(self, X: Floats, columns: Ints) -> Ints:
        """In these columns, what is left of each row after elimination by the basis."""
        Z = (X.astype(np.int64) - self._origin) % _PRIME
        return (Z[:, columns] - Z[:, self._pivots] @ self._basis[:, columns]) % _PRIME

    def _extend(self, X: Floats) -> None:
        left = self._residues(X, np.arange(X.shape[1]))
        while len(left := left[left.any(axis=1)]):
            pivot = int(left[0].argmax())
            row = left[0] * pow(int(left[0, pivot]), -1, _PRIME) % _PRIME
            left, basis = ((M - np.outer(M[:, pivot], row)) % _PRIME for M in (left, self._basis))
            self._basis = np.vstack([basis, row])
            self._pivots.append(pivot)

    def holds(self, X: Floats) -> Bools:
        """False for each row of whole numbers that is off the hull. Other rows are not judged."""
        whole = (np.floor(X) == X) & (np.abs(X) <= EXACT_UP_TO)
        free = np.delete(np.arange(X.shape[1]), self._pivots)
        return ~(whole.all(axis=1) & self._residues(np.where(whole, X, 0), free).any(axis=1))
