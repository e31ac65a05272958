"""Closure under a hull margin: y joins a cluster when it lies in K + gamma (K - K)."""

from collections.abc import Sequence

import numpy as np

from fastrecover.assumptions.closure import Closure, Cover, Step, Suggestion
from fastrecover.assumptions.hull.cluster import HullCluster
from fastrecover.assumptions.hull.cover import HullCover
from fastrecover.assumptions.hull.duplicate_rows import DuplicateRows
from fastrecover.assumptions.hull.query_selector import QuerySelector
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels
from fastrecover.tolerances import MEASURING, ROOM
from fastrecover_kernels.jit import Floats, Ints


class HullClosure(Closure):
    def __init__(self, pool: Pool, rng: np.random.Generator, gamma: float) -> None:
        super().__init__(pool, rng)
        self.gamma = gamma
        self._clusters: dict[int, HullCluster] = {}
        self._spanning: dict[int, HullCluster] = {}  # The last answer left room for a higher rank.
        self._added: dict[int, list[int]] = {}
        self._selector, self._duplicates = QuerySelector(pool), DuplicateRows(pool)
        self._size = 0

    def add(self, position: int, code: int) -> None:
        self._added.setdefault(code, []).append(position)

    def seeded(self, code: int) -> bool:
        return code in self._clusters and code not in self._spanning

    def flood(self) -> None:
        pool, grown = self.pool, self._size < len(self.pool)
        if grown:
            self._size = len(pool)
            self._duplicates.refresh()
            self._selector.refresh(self._duplicates.copies())
        added, self._added = self._added, {}
        for code, positions in added.items():
            self._selector.note(positions, code)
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
        if before < cluster.region.frame.rank < self.pool.X.shape[1]:
            self._spanning[code] = cluster
        else:
            self._spanning.pop(code, None)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        simplices = ((code, cluster.simplex()) for code, cluster in self._spanning.items())
        suggestion, spanned = self._selector.suggest(count, pending, simplices)
        for code in spanned:
            del self._spanning[code]
        return suggestion

    def cover(self, rows: int, hold_back: bool) -> Cover:
        share = rows // max(1, len(self._clusters))
        regions = {code: cluster.regions(share) for code, cluster in self._clusters.items()}
        return HullCover(regions, self._duplicates.cover(), hold_back)

    def likeliest(self, point: Floats) -> Sequence[int]:
        """By nearest row, but first the cluster whose own shape puts the point close."""
        order = list(super().likeliest(point))
        regions = [self._clusters[code].region for code in order[:8]]
        gaps = [region.gaps(point[None], np.arange(1))[0] for region in regions]
        if gaps and min(gaps) <= 2:
            order.insert(0, order.pop(int(np.argmin(gaps))))
        return order

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        rows, X = self.pool.rows[earlier], self.pool.X[earlier]
        for twin in rows[(point == X).all(axis=1)].tolist():
            numbers = {"weights": (1.0,), "level": 0.0}
            return Step(row, (twin,), f"Row {row} equals row {twin}.", numbers)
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
