"""The assumption that a hyperplane strictly separates every two clusters."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, warn_if_wide
from fastrecover.assumptions.pool import Pool
from fastrecover.assumptions.separable.closure import SeparableClosure
from fastrecover.geometry.frame import check_width
from fastrecover.points import Points, as_points
from fastrecover.validation import as_count
from fastrecover_kernels.jit import Floats, Ints

_WIDE = 32  # Below this rank, the questions for one border are no burden.


@dataclass(frozen=True)
class Separable(Assumption):
    """Assume that a hyperplane separates every two clusters. They may touch.

    That holds when the label is the optimal plan for a cost vector, the limits that bind in a
    linear program, or the nearest centre. No affine map of the data changes it.

    Parameters
    ----------
    k : int, optional
        The number of clusters among the rows of X. With it, labels are proved. Leave it out if it
        is unknown: the run then searches for clusters, and audits its labels.

    Examples
    --------
    >>> Separable(5)
    Separable(k=5)
    """

    k: int | None = None
    strict = False

    def __post_init__(self) -> None:
        if self.k is not None:
            object.__setattr__(self, "k", as_count(self.k, "k", 1))

    @property
    def caveat(self) -> str | None:
        if self.k is not None:
            return None
        return "If the clusters are separable, only rows of a cluster never met can be wrong."

    def bind(self, X: Any) -> tuple[Self, Points]:
        points = as_points(X)
        check_width(points.m, "X")
        if self.k != 1:
            remark = (
                f"Separable needs about ten questions a column for each border, and X has only "
                f"{points.n:,} rows in {points.m:,} columns: expect many of them to be asked. "
                "Fewer columns, or no assumption, would cost less."
            )
            warn_if_wide(points, _WIDE, remark)
        return self, points

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        return SeparableClosure(pool, rng, self.k, classes)

    def predictor(self, closure: Closure, classes: Sequence[Hashable]) -> Callable[[Floats], Ints]:
        """Unless all k are met, a new point may be in a new cluster: only hulls prove anything."""
        assert isinstance(closure, SeparableClosure)
        return partial(closure.spaces.frozen().label, complete=closure.complete)
