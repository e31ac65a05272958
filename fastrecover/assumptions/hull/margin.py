"""The convex hull margin."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastrecover.assumptions.closure import Closure, MarginAssumption
from fastrecover.assumptions.hull.closure import HullClosure
from fastrecover.assumptions.pool import Pool
from fastrecover.errors import CostWarning
from fastrecover.geometry.frame import Frame, check_width
from fastrecover.points import Points, as_points
from fastrecover.validation import as_number
from fastrecover_kernels.jit import Floats, Ints

_WIDE = 16  # Below this many columns, a cluster's first m + 1 questions are no burden.
_ROWS_A_COLUMN = 50  # With fewer, ten clusters already need a good share of the rows.


@dataclass(frozen=True)
class HullMargin(MarginAssumption):
    """Assume that no foreign point lies in K + gamma (K - K), for K the convex hull of a cluster.

    That is, each cluster has some seminorm in which every other point is more than gamma diameters
    from its hull. No affine map of the data changes this.

    Parameters
    ----------
    gamma : float, optional
        From 0, which says only that no point lies in another cluster's hull. Leave it out if it is
        unknown.

    Examples
    --------
    >>> HullMargin(0.2)
    HullMargin(gamma=0.2)
    """

    gamma: float | None = None

    def __post_init__(self) -> None:
        if self.gamma is not None:
            object.__setattr__(self, "gamma", as_number(self.gamma, "gamma"))

    def at(self, gamma: float | None) -> Self:
        return replace(self, gamma=gamma)

    def bind(self, X: Any) -> tuple[Self, Points]:
        points = as_points(X)
        check_width(points.m, "X")
        if self.stated and points.m >= _WIDE and 0 < points.n < _ROWS_A_COLUMN * points.m:
            rank = Frame(points.take(np.arange(min(points.n, 2 * _WIDE)))).rank
            if rank >= min(_WIDE, points.n - 1):
                warnings.warn(
                    f"HullMargin needs up to {points.m + 1:,} questions for each cluster before it "
                    f"proves anything, and X has only {points.n:,} rows: expect many of them to be "
                    "asked. Fewer columns, or MetricMargin, would cost less.",
                    CostWarning,
                    stacklevel=2,
                )
        return self, points

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        assert self.gamma is not None
        return HullClosure(pool, rng, self.gamma)

    def measure(self, X: Floats, codes: Ints, classes: Sequence[Hashable]) -> float:
        from fastrecover.geometry.hull_margin import hull_margin

        return hull_margin(X, codes).gamma
