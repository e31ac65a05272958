"""Bounds on the level of points in one hull: the least gamma with the point in K + gamma (K - K).

The LP is solved in float32, and what that leaves open in float64 and then by HiGHS. A solver only
proposes weights and a direction: the bounds are recomputed from them, and hold whatever its errors.
"""

import math
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.highs import EqualityProgram, SolverError
from fastrecover.tolerances import LEVEL_GAP
from fastrecover_kernels.convex.level import BATCH, Bounds, Program, bound_levels
from fastrecover_kernels.convex.simplex import UNROLL
from fastrecover_kernels.jit import Bools, Floats
from fastrecover_kernels.simd import aligned_zeros

# The fewest vertices in a part: in all, and for each row of the LP. With fewer, the extra pivots
# that a shortlist needs cost more than the prices that it saves.
_LEAST_PART = 64, 3


def in_groups(points: Floats, size: int, dtype: Any) -> Floats:
    """Points as (groups, columns, size), with the last repeated to fill its group."""
    count, columns = points.shape
    groups = -(-count // size)
    table = aligned_zeros((groups, columns, size), dtype)
    filled = points.take(np.arange(groups * size), axis=0, mode="clip")
    table[:] = filled.reshape(groups, size, columns).transpose(0, 2, 1)
    return table


def _parts(frame: Frame) -> int:
    """In how many parts to sift. A longer shortlist slows each pivot, but needs fewer passes."""
    count, order = len(frame.points), frame.rank + 1
    least = max(_LEAST_PART[0], _LEAST_PART[1] * order)
    return max(1, min(count // least, max(order, math.isqrt(count) // 3)))


class Levels:
    """The level LP over a frame's points. It takes points by their coordinates in that frame."""

    def __init__(self, frame: Frame, solver: str = "auto") -> None:
        self.frame, self.solver = frame, solver
        self._programs: dict[Any, Program] = {}

    def bound(
        self, Y: Floats, accept: float = -1.0, reject: float = np.inf, certify: bool = False
    ) -> Bounds:
        """Bounds with upper <= accept, or lower > reject, or else as tight as they can be made.

        With `certify`, also the weights and the directions that prove them.
        """
        stages: list[Any] = [None] if self.solver == "highs" else [np.float64, None]
        # float32 numbers its vertices exactly only up to 2^24.
        if self.solver != "highs" and accept >= 0 and len(self.frame.points) < 2**24:
            stages.insert(0, np.float32)
        bounds = self._stage(stages[0], Y, accept, reject, certify)
        for stage in stages[1:]:
            left = np.flatnonzero((bounds.upper > accept) & (bounds.lower <= reject))
            left = left[~_tight(bounds.lower[left], bounds.upper[left])] if len(left) else left
            if not len(left):
                break
            better = self._stage(stage, Y[left], accept, reject, certify)
            for old, new in zip(bounds, better, strict=True):
                if len(new):
                    old[left] = new
        return bounds

    def quickly(
        self,
        Y: Floats,
        accept: float = -1.0,
        reject: float = np.inf,
        hints: Floats | None = None,
        dtype: Any = np.float32,
    ) -> Bounds:
        """The bounds of the kernel alone, which in float32 leaves open a band of about 1e-5.

        Given `hints`, a likely direction for each point, it also certifies them.
        """
        program, bounds = self.program(dtype), self._blank(len(Y), hints is not None)
        cost = program.table.nbytes / 40 + len(program.basis) * (20 + program.inverse.nbytes / 50)
        arguments = Y, Y if hints is None else hints, program, (float(accept), float(reject))
        parallel.run(bound_levels, -(-len(Y) // BATCH), BATCH * cost, *arguments, bounds)
        return bounds

    def _stage(self, dtype: Any, Y: Floats, accept: float, reject: float, certify: bool) -> Bounds:
        if dtype is None:
            return self._by_highs(Y, certify)
        return self.quickly(Y, accept, reject, Y if certify else None, dtype)

    def program(self, dtype: Any) -> Program:
        """The LP as the kernel takes it, for pivots in this precision."""
        if dtype not in self._programs:
            frame, order = self.frame, self.frame.rank + 1
            simplex = np.ones((order, order))
            simplex[:, :-1] = frame.coordinates[frame.corners, : frame.rank]
            start = frame.corners, np.linalg.inv(simplex).astype(dtype, order="C")
            table = in_groups(frame.coordinates[:, : frame.rank], UNROLL, dtype)
            sizes = frame.radius, float(np.finfo(dtype).eps)
            self._programs[dtype] = Program(frame.coordinates, table, *start, *sizes, _parts(frame))
        return self._programs[dtype]

    def _blank(self, count: int, certify: bool) -> Bounds:
        kept, order = count * certify, self.frame.rank + 1
        return Bounds(
            np.empty(count),
            np.empty(count),
            np.zeros(count, np.int64),
            np.zeros((kept, order), np.int64),
            np.zeros((kept, order)),
            np.zeros((kept, order - 1)),
        )

    def _by_highs(self, Y: Floats, certify: bool) -> Bounds:
        rank, V = self.frame.rank, self.frame.coordinates[:, : self.frame.rank]
        lifted = np.vstack([V.T, np.ones(len(V))])
        lp = EqualityProgram(np.hstack([lifted, -lifted]), np.ones(2 * len(V)))
        bounds = self._blank(len(Y), certify)
        for i, y in enumerate(Y[:, :rank]):
            target = np.append(y, 1.0)
            size = np.abs(target).max()
            parts, dual = lp.solve(target / size)
            # HiGHS only proposes: the bounds come from its basis and its direction, recomputed.
            weights = size * (parts[: len(V)] - parts[len(V) :])
            basis = np.argsort(-np.abs(weights))[: rank + 1]
            weights = weights[basis]
            weights += np.linalg.lstsq(lifted[:, basis], target - lifted[:, basis] @ weights)[0]
            residual = np.linalg.norm(target - lifted[:, basis] @ weights)
            heights = V @ dual[:rank]
            beyond, width = y @ dual[:rank] - heights.max(), np.ptp(heights)
            bounds.lower[i] = beyond / width if beyond > 0 and width > 0 else 0.0
            bounds.upper[i] = (np.abs(weights).sum() - 1) / 2 + residual
            if certify:
                bounds.bases[i], bounds.weights[i], bounds.directions[i] = basis, weights, dual[:-1]
        return bounds


def _tight(lower: Floats, upper: Floats) -> Bools:
    return upper - lower <= LEVEL_GAP * (1 + lower)


def settled(lower: Floats, upper: Floats) -> Floats:
    """The levels that these bounds pin down. Raises if any is in doubt."""
    if not _tight(lower, upper).all():
        raise SolverError("neither the kernel nor HiGHS could settle the level of a point")
    return lower
