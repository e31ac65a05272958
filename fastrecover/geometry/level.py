"""Bounds on the level of points in one hull: the least gamma with the point in K + gamma (K - K).

The LP is solved in float32, and what that leaves open in float64 and then by HiGHS. A solver only
proposes weights and a direction: the bounds are recomputed from them, and hold whatever its errors.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.highs import EqualityProgram, SolverError
from fastrecover.tolerances import LEVEL_GAP
from fastrecover_kernels.convex.level import BATCH, Bounds, Program, bound_levels
from fastrecover_kernels.convex.simplex import UNROLL
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import aligned_zeros, padded

_POINTS_A_START = 24  # A remembered basis costs a few solves, and saves part of each later one.
_START_BYTES = 2**20  # Of those bases, so that they stay in the cache.
_DEPTHS = 0.8, 0.5  # Each is solved so far out, for gamma 0 and 1. Further in, a basis is wider.
_DRAWS_A_CELL = 16  # Random directions, whose mean in each cell stands for its middle.


def in_groups(points: Floats, size: int, dtype: Any) -> Floats:
    """Points as (groups, columns, size), with the last repeated to fill its group."""
    count, columns = points.shape
    groups = -(-count // size)
    table = aligned_zeros((groups, columns, size), dtype)
    filled = points.take(np.arange(groups * size), axis=0, mode="clip")
    table[:] = filled.reshape(groups, size, columns).transpose(0, 2, 1)
    return table


@lru_cache(maxsize=32)
def _cells(rank: int, bits: int) -> tuple[Floats, Ints, Floats]:
    """Planes that cut space into about 2^bits cones, as `Program` has them, and each one's middle.

    The coordinate planes come first, and then those of random rotations.
    """
    rng, lanes = np.random.default_rng(0), padded(1, np.float32)
    turned = [np.linalg.qr(rng.normal(size=(rank, rank)))[0] for _ in range(lanes // rank)]
    normals = np.hstack([np.eye(rank, min(rank, lanes)), *turned])[:, :lanes]
    draws = rng.normal(size=(_DRAWS_A_CELL << bits, rank))
    patterns = (np.einsum("ij,jk->ik", draws, normals) > 0) @ (1 << np.arange(lanes))
    count = bits
    while count < lanes and np.count_nonzero(np.bincount(patterns % (2 << count))) <= 1 << bits:
        count += 1
    seen, members = np.unique(patterns % (1 << count), return_inverse=True)
    middles = np.column_stack([np.bincount(members, column) for column in draws.T]).astype(float)
    middles[:, count:] = 0  # No plane tells anything of these.
    middles *= min(rank, count) ** 0.5 / np.linalg.norm(middles, axis=1, keepdims=True)
    planes, cells = aligned_zeros((rank, lanes), np.float32), np.zeros(1 << count, np.int32)
    planes[:, :count], cells[seen] = normals[:, :count], range(len(seen))
    return planes, cells, middles


class Levels:
    """The level LP over a frame's points. It takes points by their coordinates in that frame.

    `expected` is about how many points will be solved. It decides how many starting bases are
    worth preparing, and `gamma`, the level that they will be held to, how wide those should be.
    """

    def __init__(
        self, frame: Frame, solver: str = "auto", expected: int = 0, gamma: float = 0
    ) -> None:
        self.frame, self.solver = frame, solver
        self.expected, self.gamma = expected, gamma
        self._programs: dict[Any, Program] = {}

    def extended(self, frame: Frame) -> "Levels":
        """The LP over `frame`, which came from this one's `including`. It keeps the starts."""
        levels = Levels(frame, self.solver, self.expected, self.gamma)
        whole = len(self.frame.points) // UNROLL
        for dtype, old in self._programs.items():
            tail = in_groups(frame.coordinates[whole * UNROLL :, : frame.rank], UNROLL, dtype)
            table = np.concatenate([old.table[:whole], tail])
            levels._programs[dtype] = old._replace(
                vertices=frame.coordinates, table=table, radius=frame.radius
            )
        return levels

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
        self, Y: Floats, accept: float = -1.0, reject: float = np.inf, certify: bool = False
    ) -> Bounds:
        """The bounds of the float32 stage alone, which leaves open a band of about 1e-5."""
        return self._stage(np.float32, Y, accept, reject, certify)

    def _stage(self, dtype: Any, Y: Floats, accept: float, reject: float, certify: bool) -> Bounds:
        if dtype is None:
            return self._by_highs(Y, certify)
        return self._by_kernel(self.program(dtype), Y, accept, reject, certify, False)

    def program(self, dtype: Any) -> Program:
        """The LP as the kernel takes it, for pivots in this precision."""
        if dtype not in self._programs:
            frame, order = self.frame, self.frame.rank + 1
            simplex = np.ones((order, order))
            simplex[:, :-1] = frame.coordinates[frame.corners, : frame.rank]
            inverses = aligned_zeros((1, order, padded(order, dtype)), dtype)
            inverses[0, :, :order] = np.linalg.inv(simplex)
            table = in_groups(frame.coordinates[:, : frame.rank], UNROLL, dtype)
            epsilon = float(np.finfo(dtype).eps)
            planes = aligned_zeros((frame.rank, padded(1, dtype)), dtype)
            starts = planes, np.zeros(1, np.int32), frame.corners[None], inverses
            program = Program(frame.coordinates, table, *starts, frame.radius, epsilon)
            self._programs[dtype] = self._with_starts(program) if dtype is np.float32 else program
        return self._programs[dtype]

    def _with_starts(self, program: Program) -> Program:
        """Remember the optimal basis of a point in the middle of each cell."""
        most = min(self.expected // _POINTS_A_START, _START_BYTES // program.inverses.nbytes)
        if most < 2 or len(program.vertices) == self.frame.rank + 1:
            return program
        planes, cells, middles = _cells(self.frame.rank, most.bit_length() - 1)
        Y = np.zeros((len(middles), program.vertices.shape[1]))
        Y[:, : self.frame.rank] = np.interp(self.gamma**0.5, (0, 1), _DEPTHS) * middles
        solved = self._by_kernel(program, Y, -1.0, np.inf, True, True)
        return program._replace(
            planes=planes, cells=cells, bases=solved.bases, inverses=solved.inverses
        )

    def _blank(self, count: int, certify: bool, inverses: Floats) -> Bounds:
        kept, order = count * certify, self.frame.rank + 1
        return Bounds(
            np.empty(count),
            np.empty(count),
            np.zeros(count, np.int64),
            np.zeros((kept, order), np.int64),
            inverses,
            np.zeros((kept, order)),
            np.zeros((kept, order - 1)),
        )

    def _by_kernel(
        self, program: Program, Y: Floats, accept: float, reject: float, certify: bool, keep: bool
    ) -> Bounds:
        like = program.inverses
        inverses = aligned_zeros((len(Y), *like.shape[1:]), like.dtype) if keep else like[:0]
        bounds = self._blank(len(Y), certify, inverses)
        cost = like.shape[1] * (20 + (program.table.nbytes + 4 * like[0].nbytes) / 400)
        arguments = Y, program, float(accept), float(reject), bounds
        parallel.run(bound_levels, -(-len(Y) // BATCH), BATCH * cost, *arguments)
        return bounds

    def _by_highs(self, Y: Floats, certify: bool) -> Bounds:
        rank, V = self.frame.rank, self.frame.coordinates[:, : self.frame.rank]
        lifted = np.vstack([V.T, np.ones(len(V))])
        lp = EqualityProgram(np.hstack([lifted, -lifted]), np.ones(2 * len(V)))
        bounds = self._blank(len(Y), certify, np.empty(0))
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
