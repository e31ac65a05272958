"""What some points of one cluster prove under a hull margin: the inside of K + gamma (K - K)."""

from functools import cached_property
from typing import Any

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels, in_groups
from fastrecover.tolerances import LEVEL_SLACK, PROVING, ROOM
from fastrecover_kernels.convex.extreme_points import extreme_points
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.simd import padded

_TILTED_GAMMA = 4.0  # The furthest that a flat set is extended, unless it lies along the axes.
_ROOMY = 1e-3  # From this gamma on, the few rows that float32 cannot settle are left in doubt.
_FINE = 0.1  # Below this gamma, generators must follow the hull's flat sides too.
_CANDIDATES, _MOST_GENERATORS = 3072, 1024
LARGEST_GAMMA = 1e6  # Any smaller gamma is safe, and this one keeps every product finite.


class ExpandedHull:
    """The points that `vertices` prove to be in their cluster.

    Room for rounding is made by pushing each point away from the centre before its test. That
    also works at gamma = 0, where no level can be strictly below gamma: K holds a ball of radius
    1 / R, so if (1 + e R) y lies in the region then so does everything within e of y.
    """

    def __init__(self, vertices: Floats, gamma: float, expected: int = 0) -> None:
        self.vertices, self.gamma = vertices, min(gamma, LARGEST_GAMMA)
        self.frame = frame = Frame(
            vertices, flatness=PROVING, rounds=8 if vertices.shape[1] <= 16 else 3
        )
        self.levels = Levels(frame, expected=expected)
        # A tilted flat set is known only to within its noise, which grows with distance from it.
        self._limit = min(self.gamma, _TILTED_GAMMA) if frame.tilted else self.gamma
        radius, stretch = frame.radius, 1 + 2 * self._limit
        arithmetic = 4 * radius * (LEVEL_SLACK * radius + frame.rounding)
        # The input's rounding moves the true margin a little. That is allowed for up to a cap,
        # past which the values as stored are taken to be the data.
        stored = min(2 * radius * frame.noise, 0.005 * self._limit / stretch)
        self.push = 1 + 100 * ROOM + arithmetic + stored
        self.outer = (radius * stretch) ** 2
        """No point with a larger squared norm is in the region."""
        self.inner = max(stretch**2 - 1, (stretch / radius) ** 2) if radius else 0.0
        """Any pushed point with a smaller one is: |a|_1 <= |(y, 1)|_2, and K holds a ball."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ExpandedHull, (self.vertices, self.gamma, self.levels.expected)

    def proves(self, X: Floats, rows: Ints) -> Bools:
        """Which of X[rows] are in the region."""
        Y, norms = self.frame.locate(X, rows, self.push)
        inside = norms <= self.inner
        doubtful = ~inside & (norms <= self.outer * self.push**2)
        if doubtful.any():
            bound = self.levels.quickly if self.gamma >= _ROOMY else self.levels.bound
            which, limit = slice(None) if doubtful.all() else doubtful, self._limit + LEVEL_SLACK
            inside[which] = bound(Y[which], limit, limit).upper <= limit
        if inside.any() and self.frame.hides_a_dimension:  # The LP saw only a shadow of the hull.
            inside[:] = False
        return inside

    def gaps(self, X: Floats, rows: Ints) -> Floats:
        """How far out X[rows] lie: above 1, they are not in the region."""
        return self.frame.locate(X, rows)[1] / (self.outer or 1.0)

    def box(self, gamma: float) -> tuple[Floats, Floats]:
        """The corners of a box that holds K + gamma (K - K)."""
        low, high = self._extent
        with np.errstate(over="ignore"):
            pad = gamma * high - gamma * low if gamma < 1 else gamma * (high - low)
            return low - pad, high + pad

    @cached_property
    def _extent(self) -> tuple[Floats, Floats]:
        return self.frame.points.min(axis=0), self.frame.points.max(axis=0)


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
        share = 1.25 if region.gamma < _FINE else 4
        norms[: len(old)] = norms[:: 1 + int(share * len(rows) / _CANDIDATES)] = np.inf
        kept = np.argpartition(-norms, len(old) + _CANDIDATES - 1)[: len(old) + _CANDIDATES]
        Y, rows = Y[kept], rows[kept]
    table = in_groups(Y[:, : frame.rank], padded(1, np.float32), np.float32)
    taken = extreme_points(table, least, max(least, _MOST_GENERATORS), region.gamma * frame.radius)
    chosen = rows.take(taken, mode="clip")
    # Sticking out radially misses the vertices on flat sides, and a small gamma cannot make up
    # for those. So rows that the chosen ones leave well outside are added, a spread at a time.
    while region.gamma < _FINE and len(chosen) < _MOST_GENERATORS:
        within = ExpandedHull(X[chosen], max(region.gamma / 4, _ROOMY)).proves(X, rows)
        if not len(rows := np.setdiff1d(rows[~within], chosen)):
            break
        chosen = np.append(chosen, rows[:: 1 + 2 * len(rows) // (len(chosen) + least)])
    return chosen
