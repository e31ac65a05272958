"""What a run's closures prove about points that were not in X."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.points import UNLABELLED, Codes, as_points
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.strategy import Outcome
from fastrecover_kernels.jit import Floats, Ints


class Predictor:
    """A point's code is right if the assumption still holds once that point is added to X."""

    def __init__(
        self, outcome: Outcome, assume: Assumption | None, classes: Sequence[Hashable]
    ) -> None:
        self._assume, self._m, self._block = assume, None, _nothing
        proof = outcome.prove
        if assume and assume.stated and isinstance(proof, Proof):
            self._m = proof.closure.pool.X.shape[1]
            self._block = assume.predictor(proof.closure, classes)

    def __call__(self, X: Any) -> Codes:
        points = as_points(X)
        if self._assume:
            self._assume.check_new_points(points)
        if self._m not in (None, points.m):
            raise ValueError(f"X has {points.m} columns, but the run had {self._m}")
        return points.map(self._block, np.dtype(np.int32))


def _nothing(block: Floats) -> Ints:
    return np.full(len(block), UNLABELLED, np.int32)
