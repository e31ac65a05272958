"""The convex hull margin, and its closure: y joins a cluster when it lies in K + gamma (K - K).

K is the hull of the cluster's known rows, and grows with each row that joins. `cluster.py` grows
one cluster, `expanded_hull.py` decides each row, and `query_selector.py` chooses the questions.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastrecover.assumptions.closure import (
    Closure,
    Cover,
    MarginAssumption,
    Step,
    Suggestion,
    warn_if_wide,
)
from fastrecover.assumptions.hull.cluster import HullCluster
from fastrecover.assumptions.hull.cover import HullCover
from fastrecover.assumptions.hull.duplicate_rows import DuplicateRows
from fastrecover.assumptions.hull.query_selector import QuerySelector
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.frame import Frame, check_width
from fastrecover.geometry.hull_margin import hull_margin
from fastrecover.geometry.level import Levels
from fastrecover.points import Points, as_points
from fastrecover.tolerances import MEASURING, ROOM
from fastrecover.validation import as_number
from fastrecover_kernels.jit import Floats, Ints

_WIDE = 16  # Below this many columns, a cluster's first m + 1 questions are no burden.
# A round is this part of the streak, over the number of columns: in few, its rows would prove one
# another. It has limits, as the answer that sets off a flood wastes the rest of it.
_ROUND_PART, _LEAST_PART, _MOST_ROUND = 128, 6, 256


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
        if self.stated:
            remark = (
                f"HullMargin needs up to {points.m + 1:,} questions for each cluster before it "
                f"proves anything, and X has only {points.n:,} rows: expect many of them to be "
                "asked. Fewer columns, or MetricMargin, would cost less."
            )
            warn_if_wide(points, _WIDE, remark)
        return self, points

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        assert self.gamma is not None
        return HullClosure(pool, rng, self.gamma)

    def measure(self, X: Floats, codes: Ints, classes: Sequence[Hashable]) -> float:
        return hull_margin(X, codes).gamma


class HullClosure(Closure):
    """It floods after every answer, until answers come in a long streak that floods do not end.

    From then on it chooses rounds of rows that lie far apart, and floods once a round.
    """

    def __init__(self, pool: Pool, rng: np.random.Generator, gamma: float) -> None:
        super().__init__(pool, rng)
        self.gamma = gamma
        self._clusters: dict[int, HullCluster] = {}
        self._spanning: dict[int, HullCluster] = {}  # Those whose rank rose, and may rise again.
        self._added: dict[int, list[int]] = {}
        self._selector, self._duplicates = QuerySelector(pool), DuplicateRows(pool)
        self._size = 0
        self._streak = 0  # Answers since a cluster's rank last rose.
        self._round = Suggestion(np.empty(0, np.int64))  # Questions to ask before the next flood.

    def add(self, position: int, code: int) -> None:
        self._added.setdefault(code, []).append(position)

    def seeded(self, code: int) -> bool:
        return code in self._clusters and code not in self._spanning

    def flood(self) -> None:
        pool, grown = self.pool, self._size < len(self.pool)
        left = self._round.positions
        self._round = self._round._replace(positions=left[~pool.asked[left]])
        if grown or not len(self._round.positions) or self._added.keys() - self._clusters.keys():
            self._flood(grown)

    def _flood(self, grown: bool) -> None:
        pool, self._round = self.pool, Suggestion(np.empty(0, np.int64))
        if grown:
            self._size = len(pool)
            self._duplicates.refresh()
            self._selector.refresh(self._duplicates.copies())
        added, self._added = self._added, {}
        for code, positions in added.items():
            self._selector.note(positions)
            self._seed(code, np.array(positions))
        for code in self._clusters if grown else added:
            self._clusters[code].flood()
        self._duplicates.prove()

    def _seed(self, code: int, positions: Ints) -> None:
        cluster = self._clusters.get(code)
        before = cluster.region.frame.rank if cluster else -1
        if cluster:
            cluster.admit(positions)
        else:
            cluster = HullCluster(self.pool, self._selector, code, self.gamma, positions)
            self._clusters[code] = cluster
        self._streak = 0 if before < cluster.region.frame.rank else self._streak + len(positions)
        if before < cluster.region.frame.rank < self.pool.X.shape[1]:
            self._spanning[code] = cluster
        else:
            self._spanning.pop(code, None)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        left = self._round.positions
        if len(left := left[~np.isin(left, pending)] if len(pending) else left) >= count:
            return self._round._replace(positions=left[:count])
        if len(self._round.positions):
            self._flood(False)
        part = max(_ROUND_PART // self.pool.X.shape[1], _LEAST_PART)
        size = min(min(self._streak, self.pool.unlabelled) // part, _MOST_ROUND)
        simplices = ((code, cluster.simplex()) for code, cluster in self._spanning.items())
        suggestion, spanned = self._selector.suggest(max(count, size), pending, simplices)
        for code in spanned:
            del self._spanning[code]
        if size > count:
            self._round = suggestion
        return suggestion._replace(positions=suggestion.positions[:count])

    def cover(self, rows: int, hold_back: bool) -> Cover:
        share = rows // max(1, len(self._clusters))
        clusters = {code: cluster.describe(share) for code, cluster in self._clusters.items()}
        return HullCover(clusters, self._duplicates.cover(), hold_back)

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        rows, X = self.pool.rows[earlier], self.pool.X[earlier]
        for equal in rows[(point == X).all(axis=1)].tolist():
            numbers = {"weights": (1.0,), "level": 0.0}
            return Step(row, (equal,), f"Row {row} equals row {equal}.", numbers)
        frame = Frame(X, flatness=MEASURING)
        Y, norms = frame.locate(point[None])
        if np.isinf(norms[0]):
            return None
        bounds = Levels(frame).bound(Y, certify=True)
        if bounds.upper[0] > self.gamma + ROOM * (not self.gamma):
            return None
        used = bounds.weights[0] != 0
        because, weights = rows[bounds.bases[0, used]].tolist(), bounds.weights[0, used].tolist()
        level = sum(-weight for weight in weights if weight < 0)
        terms = " ".join(f"{w:+.6g} X[{r}]" for r, w in zip(because, weights, strict=True))
        text = (
            f"X[{row}] = {terms}. The weights sum to 1, and the negative ones come to "
            f"{level:.6g} <= gamma = {self.gamma:g}."
        )
        return Step(row, tuple(because), text, {"weights": tuple(weights), "level": level})
