"""The chain of steps from answers to a proved row, worked out only when someone asks for it.

A run stores no proofs, only the order in which rows were proved (`Pool.steps`). The closure finds
each step again from rows that came earlier, and so on for those rows. The order falls along the
chain, so it has no cycle and ends at answers.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from fastrecover.assumptions.closure import Closure, Step
from fastrecover.points import Points
from fastrecover_kernels.jit import Floats


@dataclass(frozen=True)
class Proof:
    """Call it on a proved row and its code for the steps behind it."""

    closure: Closure
    points: Points

    def __call__(self, row: int, code: int) -> list[Step]:
        """Steps in an order in which each rests only on answers and on the steps before it."""
        pool, rows = self.closure.pool, np.array([row])
        position = pool.find(rows)[0]
        pooled = position >= 0 and pool.codes[position] == code
        last = int(pool.steps[position]) if pooled else int(pool.steps.max()) + 1
        queue, seen, steps = [(-last, row, self.points.take(rows)[0])], {row}, []
        while queue:
            negated, at, point = heapq.heappop(queue)
            steps.append(self._earliest(at, point, code, -negated))
            for premise in pool.find(np.array(steps[-1].because, np.int64)):
                source = int(pool.rows[premise])
                if pool.steps[premise] and source not in seen:
                    seen.add(source)
                    heapq.heappush(queue, (-int(pool.steps[premise]), source, pool.X[premise]))
        return steps[::-1]

    def _earliest(self, row: int, point: Floats, code: int, before: int) -> Step:
        """A step from the earliest members that suffice, which keeps the chain short."""
        pool = self.closure.pool
        members = np.flatnonzero((pool.codes == code) & (pool.steps < before))
        members = members[pool.steps[members].argsort(kind="stable")]
        size = max(1, int(np.count_nonzero(pool.steps[members] == 0)))
        while (step := self.closure.justify(row, point, code, members[:size])) is None:
            if size >= len(members):
                raise ArithmeticError(f"the step that proved row {row} could not be found again")
            size *= 2
        return step
