"""The two things that can be done with the points: take some rows, and scan all the blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from fastrecover.validation import check_columns
from fastrecover_kernels.jit import Floats, Ints

UNLABELLED = -1
"""The code of a row with no label yet, and of the answer "don't know"."""

Codes: TypeAlias = Any
"""One int32 a row, held where the points are: a NumPy or a Dask array."""


@dataclass(frozen=True)
class TopK:
    """Of `total` rows put forward, the `keep` with the highest scores. Ties go to earlier rows."""

    rows: Ints
    scores: Floats
    keep: int
    total: int

    @classmethod
    def of(cls, rows: Ints, scores: Floats, keep: int, total: int | None = None) -> Self:
        """From ascending `rows`, which stay ascending."""
        total = len(rows) if total is None else total
        if len(rows) > keep:
            cut = np.partition(scores, -keep)[-keep] if keep else np.inf
            chosen = scores > cut
            chosen[np.flatnonzero(scores == cut)[: keep - np.count_nonzero(chosen)]] = True
            rows, scores = rows[chosen], scores[chosen]
        return cls(rows, scores, keep, total)

    def __add__(self, later: Self) -> Self:
        rows = np.concatenate([self.rows, later.rows])
        scores = np.concatenate([self.scores, later.scores])
        return self.of(rows, scores, self.keep, self.total + later.total)


Visitor: TypeAlias = Callable[[Floats, int, Ints], Sequence[TopK]]
"""`visit(block, start, codes)` sees finite, read-only rows from row `start` on, and may write their
codes. It returns the same number of top-k lists for every block. It may run in another process, or
twice, so it is small, pickles, and gives results that do not depend on where the blocks are cut."""


def merge(earlier: Sequence[TopK], later: Sequence[TopK]) -> Sequence[TopK]:
    """The top-k lists of two runs of rows as one. A run of no rows has none."""
    if not (earlier and later):
        return earlier or later
    return [a + b for a, b in zip(earlier, later, strict=True)]


class Points(ABC):
    """n rows of m values, read as `dtype` (float32 or float64). `passes` counts the scans.

    A frame leaves the names of its `columns`, and its pandas `index`. The `incomplete` rows, in
    ascending order, have a missing cell, and each is read as a copy of one complete row.
    """

    n: int
    m: int
    dtype: np.dtype[Any]
    passes: int = 0
    columns: tuple[Any, ...] | None = None
    index: Any = None
    incomplete: Ints = np.empty(0, np.int64)

    def __deepcopy__(self, memo: object) -> Self:
        """The data is never changed, so a copy of a run shares it."""
        return self

    def like(self, value: Any, name: str = "X") -> "Points":
        """New points, read as these were. Other columns are refused."""
        from fastrecover.points import as_points

        points = as_points(value, name)
        check_columns(points.columns, self.columns, name)
        if points.m != self.m:
            raise ValueError(f"{name} has {points.m} columns, but the run's points had {self.m}")
        return points

    @abstractmethod
    def take(self, rows: Ints) -> Floats:
        """These rows, in this order, checked to be finite. One call may cost a pass: batch them."""

    @abstractmethod
    def scan(self, visit: Visitor, codes: Codes | None = None) -> tuple[Codes, Sequence[TopK]]:
        """Visit every block. Returns the codes afterwards, and the top-k lists merged over blocks.

        Codes start all `UNLABELLED` if none are given. Given ones may be changed in place.
        """

    @abstractmethod
    def map(self, function: Callable[[Floats], Any], dtype: np.dtype[Any]) -> Any:
        """One value a row, held where the points are, from a function of a block that pickles."""

    @abstractmethod
    def put(self, codes: Codes | None, rows: Ints, values: Ints) -> Codes:
        """`codes` (all `UNLABELLED` if None) with these rows set, perhaps in place."""

    @abstractmethod
    def get(self, codes: Codes, rows: Ints) -> Ints:
        """The codes of these rows, in this order."""
