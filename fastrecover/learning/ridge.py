"""Kernel ridge regression of each code's indicator, updated one answer at a time."""

from collections.abc import Sequence

import numpy as np

from fastrecover import parallel
from fastrecover.learning.voters import KernelSum, Scale, Vote, pad
from fastrecover_kernels.jit import Floats
from fastrecover_kernels.learning.landmarks import weighted_sums

_MOST_ANSWERS, _MOST_CODES = 1024, 128  # Past these it stops learning, and stops voting.


class Ridges:
    """One fit for each penalty, under the kernel 1 / (1 + distance²), on a pool.

    Products avoid BLAS, whose rounding may depend on the number of threads.
    """

    def __init__(self, size: int, penalties: Sequence[float]) -> None:
        self._penalties = penalties
        self._positions: list[int] = []
        self._affinity = np.empty((size, 0), np.float32)
        self._roots = np.empty((len(penalties), 0, 0))  # Inverses of the Cholesky factors.
        self._weights = np.empty((len(penalties), 0, 0))
        self.able = True

    def add(self, position: int, code: int, squares: Floats) -> None:
        """Learn an answer, given its squared distance to every position."""
        count = len(self._positions)
        self.able &= code < _MOST_CODES
        if not self.able or count == _MOST_ANSWERS:
            return
        self._reserve(count + 1, code + 1)
        self._affinity[:, count] = 1 / (1 + squares)
        known = self._affinity[position, :count].astype(np.float64)
        for penalty, root, weights in zip(self._penalties, self._roots, self._weights, strict=True):
            border = np.einsum("ij,j->i", root[:count, :count], known)
            variance = max(penalty, 1 + penalty - float(np.square(border).sum()))
            step = np.append(-np.einsum("i,ij->j", border, root[:count, :count]), 1)
            root[count, : count + 1] = step / np.sqrt(variance)
            miss = -np.einsum("ij,j->i", weights[:, :count], known)
            miss[code] += 1
            weights[:, : count + 1] += np.outer(miss / variance, step)
        self._positions.append(position)

    def _reserve(self, answers: int, codes: int) -> None:
        _, known, room = self._weights.shape
        more = max(32, room) if answers > room else 0
        if more:
            self._affinity = np.pad(self._affinity, [(0, 0), (0, more)])
            self._roots = np.pad(self._roots, [(0, 0), (0, more), (0, more)])
        if more or codes > known:
            self._weights = np.pad(self._weights, [(0, 0), (0, max(0, codes - known)), (0, more)])

    def vote(self, fit: int) -> Vote:
        size = len(self._affinity)
        if not self.able:
            return Vote.blank(size)
        weights = self._fit(fit)
        scores = np.empty((len(weights), size), np.float32)
        parallel.run(weighted_sums, size, weights.size / 16, self._affinity, weights, scores)
        return Vote.of_scores(scores)

    def voter(self, fit: int, scale: Scale, columns: Floats) -> KernelSum:
        """The same vote for any row, given the pool's scaled columns."""
        return KernelSum(scale, pad(columns[:, self._positions], "edge"), self._fit(fit))

    def _fit(self, fit: int) -> Floats:
        return pad(self._weights[fit, :, : len(self._positions)], "constant")
