"""The expanded hull K + gamma (K - K) of some points of one cluster, which holds no foreign row.

A row is proved only when the level LP certifies it, with room for rounding. The hull of any subset
of a cluster lies inside the whole one, so a few extreme points may stand for all its members.
"""

from typing import Any

import numpy as np

from fastrecover.geometry.frame import ROUNDS, Frame
from fastrecover.geometry.level import Levels, in_groups
from fastrecover.tolerances import (
    LARGEST_GAMMA,
    LEAST_PUSH,
    LEVEL_SLACK,
    MOST_ROUNDING_ALLOWED,
    PROVING,
    TILTED_GAMMA,
)
from fastrecover_kernels.convex.extreme_points import extreme_points
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import padded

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

    def __init__(self, vertices: Floats, gamma: float, expected: int = 0) -> None:
        self.gamma = min(gamma, LARGEST_GAMMA)
        rounds = ROUNDS if vertices.shape[1] <= _WIDE else _WIDE_ROUNDS
        frame = Frame(vertices, flatness=PROVING, rounds=rounds)
        self._use(Levels(frame, expected=expected, gamma=self.gamma))

    def _use(self, levels: Levels) -> None:
        self.levels, self.frame, frame = levels, levels.frame, levels.frame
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
        vertices = self.frame.points.astype(self.frame.dtype)
        return ExpandedHull, (vertices, self.gamma, self.levels.expected)

    def include(self, points: Floats, coordinates: Floats) -> None:
        """Take more vertices, at their coordinates in `frame`. That is quicker than a new one."""
        self._use(self.levels.extended(self.frame.including(points, coordinates)))

    def proves(self, X: Floats, rows: Ints) -> Bools:
        """Which of X[rows] are in the region."""
        return self.separate(X, rows, 0.0)[0]

    def separate(self, X: Floats, rows: Ints, beyond: float) -> tuple[Bools, Floats]:
        """Which of X[rows] are in the region, and if `beyond` is not 0, a direction for each.

        For a row outside, it shows the row's level, or at least `beyond` more than gamma.
        """
        Y, norms = self.frame.locate(X, rows, self.push)
        inside, directions = norms <= self.inner, Y[:, : self.frame.rank]
        doubtful = ~inside & (norms <= self.outer * self.push**2)
        if doubtful.any():
            which, limit = slice(None) if doubtful.all() else doubtful, self.limit + LEVEL_SLACK
            tried = Y[which]
            bounds = self.levels.quickly(tried, limit, limit + beyond, certify=bool(beyond))
            if self.gamma < _FLOAT32_GAMMA:
                left = (bounds.lower <= limit) & (bounds.upper > limit)
                if left.any():
                    bounds.upper[left] = self.levels.bound(tried[left], limit, limit).upper
            inside[which] = bounds.upper <= limit
            if beyond:
                directions[which] = bounds.directions
        if inside.any() and self.frame.hides_a_dimension:  # The LP saw only a shadow of the hull.
            inside[:] = False
        return inside, directions

    def gaps(self, X: Floats, rows: Ints) -> Floats:
        """How far out X[rows] lie: above 1, they are not in the region."""
        return self.frame.locate(X, rows)[1] / (self.outer or 1.0)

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
    table = in_groups(Y[:, : frame.rank], padded(1, np.float32), np.float32)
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
