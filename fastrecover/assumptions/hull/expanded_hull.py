"""The expanded hull K + gamma (K - K) of some points of one cluster, which holds no foreign row.

A row is proved only when the level LP certifies it, with room for rounding. The hull of any subset
of a cluster lies inside the whole one, so a few extreme points may stand for all its members.
"""

from typing import Any

import numpy as np

from fastrecover.geometry.frame import ROUNDS, Frame
from fastrecover.geometry.level import Levels, in_groups
from fastrecover.geometry.shrinkage import surely_within
from fastrecover.tolerances import (
    LARGEST_GAMMA,
    LEAST_PUSH,
    LEVEL_SLACK,
    MOST_ROUNDING_ALLOWED,
    PROVING,
    TILTED_GAMMA,
)
from fastrecover_kernels.convex.extreme_points import extreme_points
from fastrecover_kernels.convex.level import Bounds
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import LANES

BEYOND = 0.05  # A failed LP goes on until it shows this much more than gamma, for a lasting slab.
_FLOAT32_GAMMA = 1e-3  # From this gamma on, the few rows that float32 cannot settle stay in doubt.
_SMALL_GAMMA = 0.1  # Below this gamma, generators must follow the hull's flat sides too.
_WIDE, _WIDE_ROUNDS = 16, 3  # Past so many columns, more rounds of whitening are not repaid.
_CANDIDATES, _MOST_GENERATORS = 3072, 1024  # Choosing generators takes their product in steps.
_STRIDE, _SMALL_GAMMA_STRIDE = 4, 1.25  # One in so many candidates is taken evenly, not by norm.
_FIT = 0.25  # At a small gamma, the generators must hold every member at this share of it.


class ExpandedHull:
    """The points that `vertices` prove to be in their cluster.

    Room for rounding is made by pushing each point away from the centre before its test. That
    also works at gamma = 0, where no level can be strictly below gamma: K holds a ball of radius
    1 / R, so if (1 + e R) y lies in the region then so does everything within e of y.
    """

    def __init__(self, vertices: Floats, gamma: float) -> None:
        self.gamma = min(gamma, LARGEST_GAMMA)
        rounds = ROUNDS if vertices.shape[1] <= _WIDE else _WIDE_ROUNDS
        self._use(Frame(vertices, flatness=PROVING, rounds=rounds))

    def _use(self, frame: Frame) -> None:
        self.levels, self.frame = Levels(frame), frame
        self.limit = min(self.gamma, TILTED_GAMMA) if frame.tilted else self.gamma
        radius, stretch = frame.radius, 1 + 2 * self.limit
        arithmetic = 4 * radius * (LEVEL_SLACK * radius + frame.rounding)
        # The input's rounding moves the true margin a little.
        stored = min(2 * radius * frame.noise, MOST_ROUNDING_ALLOWED * self.limit / stretch)
        self.push = 1 + LEAST_PUSH + arithmetic + stored
        self.outer = (radius * stretch) ** 2
        """No point with a larger squared norm is in the region."""
        self.inner = max(stretch**2 - 1, (stretch / radius) ** 2) if radius else 0.0
        """Any pushed point with a smaller one is: |a|_1 <= |(y, 1)|_2, and K holds a ball."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ExpandedHull, (self.frame.points.astype(self.frame.dtype), self.gamma)

    def include(self, points: Floats, coordinates: Floats) -> None:
        """Take more vertices, at their coordinates in `frame`. That is quicker than a new one."""
        self._use(self.frame.including(points, coordinates))

    def proves(self, X: Floats, rows: Ints) -> Bools:
        """Which of X[rows] are in the region."""
        return self.separate(X, rows, None)[0]

    def separate(
        self, X: Floats, rows: Ints, hints: Floats | None
    ) -> tuple[Bools, Ints, Bounds | None]:
        """Which of X[rows] are in the region, which of them needed an LP, and its bounds.

        Given `hints`, a likely direction for each row, a failed LP goes on until it has a direction
        that shows the row's level, or `BEYOND` more than gamma.
        """
        Y, norms = self.frame.locate(X, rows, self.push)
        inside, limit, bounds = norms <= self.inner, self.limit + LEVEL_SLACK, None
        tried = np.flatnonzero(~inside & (norms <= self.outer * self.push**2))
        Y = Y if len(tried) == len(Y) else Y.take(tried, axis=0)
        if len(tried) and (sure := surely_within(self.frame, Y, limit)).any():
            inside[tried[sure]], tried, Y = True, tried[~sure], Y[~sure]
        if len(tried):
            reject = limit if hints is None else limit + BEYOND
            hints = None if hints is None else hints[tried].astype(float)
            bounds = self.levels.quickly(Y, limit, reject, hints)
            if self.gamma < _FLOAT32_GAMMA:
                left = (bounds.lower <= limit) & (bounds.upper > limit)
                if left.any():
                    bounds.upper[left] = self.levels.bound(Y[left], limit, limit).upper
            inside[tried] = bounds.upper <= limit
        if inside.any() and self.frame.hides_a_dimension:  # The LP saw only a shadow of the hull.
            inside[:] = False
        return inside, tried, bounds

    def box(self, gamma: float) -> tuple[Floats, Floats]:
        """The corners of a box that holds K + gamma (K - K)."""
        low, high = self.frame.points.min(axis=0), self.frame.points.max(axis=0)
        with np.errstate(over="ignore"):
            pad = gamma * high - gamma * low if gamma < 1 else gamma * (high - low)
            return low - pad, high + pad


def outermost(region: ExpandedHull, X: Floats, old: Ints, new: Ints, each: int) -> Ints:
    """Of rows on a region's affine hull, a few whose own region holds nearly all of them.

    That is `each` for every dimension, and more if gamma is small.
    """
    frame, rows, least = region.frame, np.append(old, new), each * region.frame.rank
    if len(rows) <= least:
        return rows
    Y, norms = frame.locate(X, rows)
    if len(new) > _CANDIDATES:
        # The furthest may all lie on one side, so a share of the others is kept too.
        share = _SMALL_GAMMA_STRIDE if region.gamma < _SMALL_GAMMA else _STRIDE
        norms[: len(old)] = norms[:: 1 + int(share * len(rows) / _CANDIDATES)] = np.inf
        kept = np.argpartition(-norms, len(old) + _CANDIDATES - 1)[: len(old) + _CANDIDATES]
        Y, rows = Y[kept], rows[kept]
    table = in_groups(Y[:, : frame.rank], LANES, np.float32)
    taken = extreme_points(table, least, max(least, _MOST_GENERATORS), region.gamma * frame.radius)
    chosen = rows.take(taken, mode="clip")
    # Sticking out radially misses the vertices on flat sides, and a small gamma cannot make up
    # for those. So rows that the chosen ones leave well outside are added, a sample at a time.
    while region.gamma < _SMALL_GAMMA and len(chosen) < _MOST_GENERATORS:
        within = ExpandedHull(X[chosen], max(region.gamma * _FIT, _FLOAT32_GAMMA)).proves(X, rows)
        if not len(rows := np.setdiff1d(rows[~within], chosen)):
            break
        chosen = np.append(chosen, rows[:: 1 + 2 * len(rows) // (len(chosen) + least)])
    return chosen
