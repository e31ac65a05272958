"""Kernel ridge regression of each code's indicator, updated one answer at a time."""

import numpy as np

from fastrecover.recovery.guessing.voters import KernelSum, Scale, Vote, pad
from fastrecover_kernels.jit import Floats

_MOST_ANSWERS, _MOST_CODES = 1024, 128  # Past these it stops learning, and stops voting.


class Ridge:
    """Scores on a pool under the kernel 1 / (1 + distance²).

    Products go through `einsum`, whose rounding does not depend on the number of threads.
    """

    def __init__(self, size: int, ridge: float) -> None:
        self._ridge = ridge
        self._positions: list[int] = []
        self._affinity = np.empty((0, size), np.float32)
        self._inverse = np.empty((0, 0))
        self._weights = np.zeros((0, 0))
        self._scores = np.zeros((0, size), np.float32)
        self.able = True

    def add(self, position: int, code: int, squares: Floats) -> None:
        """Learn an answer, given its squared distance to every position."""
        count = len(self._positions)
        self.able &= code < _MOST_CODES
        if not self.able or count == _MOST_ANSWERS:
            return
        self._reserve(count + 1, code + 1)
        affinity = self._affinity[count] = 1 / (1 + squares)
        known, inverse = affinity[self._positions], self._inverse[: count + 1, : count + 1]
        # The inverse of a bordered matrix grows by step stepᵀ / variance.
        step = np.append(-np.einsum("ij,j->i", inverse[:-1, :-1], known), 1)
        variance = max(self._ridge, 1 + self._ridge + np.einsum("i,i", step[:-1], known))
        inverse += np.outer(step, step / variance)
        miss = ((np.arange(len(self._scores)) == code) - self._scores[:, position]) / variance
        self._weights[:, : count + 1] += np.outer(miss, step)
        shift = np.einsum("i,ij->j", step.astype(np.float32), self._affinity[: count + 1])
        self._scores += np.outer(miss.astype(np.float32), shift)
        self._positions.append(position)

    def _reserve(self, answers: int, codes: int) -> None:
        rows = max(32, len(self._inverse)) if answers > len(self._inverse) else 0
        columns = max(0, codes - len(self._scores))
        if rows:
            self._affinity = np.pad(self._affinity, [(0, rows), (0, 0)])
            self._inverse = np.pad(self._inverse, (0, rows))
        if rows or columns:
            self._weights = np.pad(self._weights, [(0, columns), (0, rows)])
            self._scores = np.pad(self._scores, [(0, columns), (0, 0)])

    def vote(self) -> Vote:
        return Vote.of_scores(self._scores) if self.able else Vote.blank(self._scores.shape[1])

    def voter(self, scale: Scale, columns: Floats) -> KernelSum:
        """The same scores for any row, given the pool's scaled columns."""
        weights = self._weights[:, : len(self._positions)]
        return KernelSum(scale, pad(columns[:, self._positions], "edge"), pad(weights, "constant"))
