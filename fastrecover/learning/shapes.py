"""An ellipsoid for each guessed class. No affine map of the data changes what they say."""

import numpy as np

from fastrecover import parallel
from fastrecover.learning.voters import Vote, in_pieces
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.learning.landmarks import class_radius

_MOST_COLUMNS, _ROWS_A_COLUMN = 32, 8  # For which a class's covariance is worth estimating.
_MOST_WORK = 2**13  # k m², past which every class is too dear to try on every row.
_TAIL, _JUMP = 64, 1.15


class Shapes:
    """The mean and covariance of each class of a pool that has enough rows."""

    def __init__(self, X: Floats, codes: Ints) -> None:
        sizes, m = np.bincount(codes), X.shape[1] * (X.shape[1] <= _MOST_COLUMNS)
        self._centres, self._axes = np.zeros((len(sizes), m)), np.zeros((len(sizes), m, m))
        groups = enumerate(np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1]))
        self._groups = {code: rows for code, rows in groups if 0 < _ROWS_A_COLUMN * m < len(rows)}
        self._peaks = np.full(len(sizes), -np.inf, np.float32)  # Log densities at the centres.
        for code, rows in self._groups.items():
            sample = X[rows[:: 1 + len(rows) // (64 * m + 256)]].astype(np.float64)
            self._centres[code], self._axes[code] = _whiten(sample)
            self._peaks[code] = np.log(self._axes[code].diagonal()).sum() + np.log(len(rows))

    @staticmethod
    def can_vote(k: int, m: int) -> bool:
        return m <= _MOST_COLUMNS and k * max(m, 8) ** 2 <= _MOST_WORK

    def __call__(self, X: Floats) -> Vote:
        """The likeliest class, were each Gaussian."""
        return in_pieces(self._vote, X, len(self._peaks))

    def _vote(self, X: Floats) -> Vote:
        if not self._groups:
            return Vote.blank(len(X))
        known = np.array(list(self._groups), np.int32)
        scores = [self._peaks[c] - self.radii(X, np.full(len(X), c)) / 2 for c in known]
        vote = Vote.of_scores(np.array(scores) / 8)
        return Vote(known[vote.codes], vote.sure)

    def radii(self, X: Floats, codes: Ints) -> Floats:
        """Squared Mahalanobis distances within the given classes; 0 in one that has no shape."""
        out, X = np.zeros(len(X), np.float32), X.view()
        X.flags.writeable = False
        if self._groups:
            cost = self._axes[0].size / 3
            parallel.run(class_radius, len(X), cost, X, codes, self._centres, self._axes, out)
        return out

    def rims(self, X: Floats, codes: Ints) -> Floats:
        """For each class of the pool, the squared radius that all but a hundredth are within."""
        radii, rims = self.radii(X, codes), np.ones(len(self._peaks), np.float32)
        for code, rows in self._groups.items():
            rims[code] = np.quantile(radii[rows], 0.99).clip(1)
        return rims

    def detached(self, X: Floats, codes: Ints) -> list[int]:
        """The pool rows beyond a jump in their class's tail, those past the widest jump first."""
        radii = np.maximum(self.radii(X, codes), 1)
        found: list[tuple[float, int]] = []
        for rows in self._groups.values():
            tail = rows[np.argsort(-radii[rows])[: min(_TAIL, len(rows) // 4)]]
            jumps = np.maximum.accumulate((radii[tail[:-1]] / radii[tail[1:]])[::-1])[::-1]
            found += [(j, row) for j, row in zip(jumps, tail.tolist(), strict=False) if j > _JUMP]
        return [row for _, row in sorted(found, key=lambda pair: -pair[0])]


def _whiten(X: Floats) -> tuple[Floats, Floats]:
    """A centre and a lower triangular matrix that give these rows about unit covariance."""
    centre = X[len(X) // 2]
    offsets = X / 2 - centre / 2
    units = np.abs(offsets).max(axis=0)
    units[units < 1e-290] = max(1e-290, units.max())
    offsets /= units
    mean = offsets.mean(axis=0)
    offsets -= mean
    covariance = np.einsum("ij,ik->jk", offsets, offsets) / len(X) + 1e-12 * np.eye(len(units))
    return centre + 2 * (mean * units), np.linalg.inv(np.linalg.cholesky(covariance)) / units / 2
