"""What a run's closures prove about points that were not in X."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastrecover.assumptions.closure import Assumption, Cover
from fastrecover.assumptions.concepts.finite_class import FiniteClass
from fastrecover.assumptions.metric.margin import MetricMargin
from fastrecover.assumptions.pool import Pool
from fastrecover.points import UNLABELLED, Codes, as_points
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.strategy import Outcome, Source
from fastrecover_kernels.jit import Floats, Ints

_ROWS = 2**16  # What the covers are told to expect.


class Predictor:
    """A point's code is right if the assumption still holds once that point is added to X."""

    def __init__(
        self, outcome: Outcome, assume: Assumption | None, classes: Sequence[Hashable]
    ) -> None:
        self._metrics = assume.metrics if isinstance(assume, MetricMargin) else None
        if isinstance(assume, FiniteClass) or (self._metrics and self._metrics.precomputed):
            raise ValueError(f"{assume!r} speaks only of the rows of X, and not of new points")
        self._covers: dict[int, Cover] = {}
        self._m: int | None = None
        proof = outcome.prove
        if (
            assume
            and assume.stated
            and outcome.inferred is Source.PROVED
            and isinstance(proof, Proof)
        ):
            pool = proof.closure.pool
            self._m = pool.X.shape[1]
            # A joint cover stops at the first cluster that reaches a point, so each has its own.
            self._covers = {
                code: _cover_alone(assume, pool, code, label) for code, label in enumerate(classes)
            }

    def __call__(self, X: Any) -> Codes:
        points = as_points(X)
        if self._m not in (None, points.m):
            raise ValueError(f"X has {points.m} columns, but the run had {self._m}")
        if self._metrics:
            self._metrics.bind(points)  # Refuses a row that has no distance.
        return points.map(self._block, np.dtype(np.int32))

    def _block(self, block: Floats) -> Ints:
        codes, reached = np.full(len(block), UNLABELLED, np.int32), np.zeros(len(block), np.int32)
        for code, cover in self._covers.items():
            found = np.full(len(block), UNLABELLED, np.int32)
            cover(block, 0, found)
            codes[found != UNLABELLED] = code
            reached += found != UNLABELLED
        codes[reached > 1] = UNLABELLED
        return codes


def _cover_alone(assume: Assumption, whole: Pool, code: int, label: Hashable) -> Cover:
    members = np.flatnonzero(whole.codes == code)
    pool = Pool(whole.X.shape[1], whole.X.dtype)
    closure = assume.closure(pool, [label], np.random.default_rng(0))
    pool.extend(whole.rows[members], whole.X[members])
    # The answers flood most of the members again. The rest are proved, so they count as answers.
    for seeds in (whole.asked[members], True):
        for position in np.flatnonzero(seeds & (pool.codes == UNLABELLED)).tolist():
            pool.answer(position, 0)
            closure.add(position, 0)
        closure.flood()
    return closure.cover(_ROWS, False)
