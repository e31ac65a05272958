"""Closure under a hull margin: y joins a cluster when it lies in K + gamma (K - K)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fastrecover.assumptions.closure import Closure, Cover, Step, Suggestion
from fastrecover.assumptions.hull_cover import HullCover
from fastrecover.assumptions.pool import Pool
from fastrecover.assumptions.region import Region, outermost
from fastrecover.assumptions.scout import Scout
from fastrecover.assumptions.twins import Twins
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels
from fastrecover.points import OPEN
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Floats, Ints

_GENERATORS = 32  # For each dimension, in the region that does most of the work.
_FRINGE = 0.25  # Rows that so much more gamma might reach are on a cluster's fringe.
_DEEP = 4096  # The most in the region that is tried when that one is stuck.
_DEEP_FIRST = 128  # Rows tried on it before giving up.


@dataclass
class _Cluster:
    generators: Ints
    region: Region
    seen: int = 0  # The pool's first so many rows have been tried on `region`.
    spanning: bool = True  # The last answer raised its rank, which is not yet full.
    deep: Region | None = None
    nearby: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    nearby_key: tuple[int, float] = (0, 0.0)  # The pool size and radius that `nearby` is for.


class HullClosure(Closure):
    def __init__(self, pool: Pool, rng: np.random.Generator, gamma: float) -> None:
        super().__init__(pool, rng)
        self.gamma = gamma
        self._clusters: dict[int, _Cluster] = {}
        self._added: dict[int, list[int]] = {}
        self._scout, self._twins = Scout(pool), Twins(pool)
        self._size = 0

    def add(self, position: int, code: int) -> None:
        self._added.setdefault(code, []).append(position)

    def seeded(self, code: int) -> bool:
        return code in self._clusters and not self._clusters[code].spanning

    def flood(self) -> None:
        pool, grown = self.pool, self._size < len(self.pool)
        if grown:
            self._size = len(pool)
            self._scout.refresh()
            self._twins.refresh()
        added, self._added = self._added, {}
        for code, positions in added.items():
            self._scout.note(positions)
            self._seed(code, np.array(positions))
        for code in self._clusters if grown else added:
            self._flood(code, self._clusters[code])
        self._twins.prove()

    def _seed(self, code: int, positions: Ints) -> None:
        old = self._clusters.get(code)
        generators = np.concatenate([old.generators, positions]) if old else positions
        region = Region(self.pool.X[generators], self.gamma)
        rank = region.frame.rank
        if old:
            old.spanning = old.region.frame.rank < rank < self.pool.X.shape[1]
            old.generators, old.region, old.seen, old.deep = generators, region, 0, None
        else:
            self._clusters[code] = _Cluster(
                generators, region, spanning=rank < self.pool.X.shape[1]
            )

    def _flood(self, code: int, cluster: _Cluster) -> None:
        pool = self.pool
        while cluster.seen < len(pool):
            targets = self._targets(code, cluster)
            cluster.seen = len(pool)
            inside, gaps = cluster.region.test(pool.X, targets)
            joined = targets[inside]
            if not len(joined):
                near = np.flatnonzero(gaps <= (1 + _FRINGE / (0.5 + self.gamma)) ** 2)
                near = near[gaps[near].argsort()]
                self._scout.touch(targets[near], gaps[near])
                joined = self._deep_test(code, cluster, targets[near[gaps[near] <= 1.1]])
            if len(joined):
                pool.prove(joined, code)
                self._grow(cluster, joined)

    def _targets(self, code: int, cluster: _Cluster) -> Ints:
        """The untried rows that are near enough to be reached, and not in the cluster yet."""
        pool, centre = self.pool, int(cluster.generators[0])
        radius = self._scout.radius(cluster.generators) * 2 * (1 + 2 * cluster.region.gamma)
        size, known = cluster.nearby_key
        if size < len(pool) or known < radius:
            cluster.nearby = self._scout.within(centre, 2 * radius)
            cluster.nearby_key = len(pool), 1.5 * radius
        nearby, codes = cluster.nearby, pool.codes[cluster.nearby]
        cluster.nearby = nearby = nearby[(codes == OPEN) | (pool.asked[nearby] & (codes != code))]
        return nearby[nearby.searchsorted(cluster.seen) :]

    def _grow(self, cluster: _Cluster, joined: Ints) -> None:
        frame, old = cluster.region.frame, cluster.generators
        if frame.rank:
            rows = outermost(frame, self.pool.X, np.append(old, joined), _GENERATORS * frame.rank)
            cluster.generators = np.append(old[0], rows[rows != old[0]])
            cluster.region = Region(self.pool.X[cluster.generators], self.gamma)
            cluster.seen, cluster.deep = 0, None

    def _deep_region(self, code: int, cluster: _Cluster) -> Region | None:
        """The region of nearly all that the cluster holds, if that is more than its generators."""
        frame = cluster.region.frame
        if cluster.deep is None and frame.rank > 1:
            members = np.flatnonzero(self.pool.codes == code)
            if len(members) > _DEEP:
                norms = frame.locate(self.pool.X, members)[1]
                members = np.union1d(
                    members[np.argpartition(-norms, _DEEP)[:_DEEP]], cluster.generators
                )
            if len(members) > len(cluster.generators):
                cluster.deep = Region(self.pool.X[members], self.gamma)
        return cluster.deep

    def _deep_test(self, code: int, cluster: _Cluster, rows: Ints) -> Ints:
        """Try rows, nearest first, on the deep region for as long as that keeps proving some."""
        deep = self._deep_region(code, cluster) if len(rows) else None
        joined, start, size = [rows[:0]], 0, _DEEP_FIRST
        while deep and start < len(rows) and (not start or len(joined[-1])):
            part = rows[start : start + size]
            joined.append(part[deep.test(self.pool.X, part)[0]])
            start, size = start + size, 2 * size
        return np.concatenate(joined)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        spanning = (
            (code, cluster.generators[cluster.region.frame.corners])
            for code, cluster in self._clusters.items()
            if cluster.spanning
        )
        suggestion, spanned = self._scout.suggest(count, pending, spanning)
        for code in spanned:
            self._clusters[code].spanning = False
        return suggestion

    def cover(self, rows: int, hold_back: bool) -> Cover:
        regions = {}
        for code, cluster in self._clusters.items():
            share = rows // len(self._clusters)
            first = Region(cluster.region.vertices, self.gamma, share)
            deep = self._deep_region(code, cluster)
            regions[code] = [first, deep] if deep else [first]
        return HullCover(regions, self._twins.cover(), hold_back)

    def likeliest(self, point: Floats) -> Sequence[int]:
        """By nearest row, but first the cluster whose own shape puts the point close."""
        order = list(super().likeliest(point))
        gaps = [
            self._clusters[code].region.test(point[None], np.arange(1))[1][0] for code in order[:8]
        ]
        if gaps and min(gaps) <= 2:
            order.insert(0, order.pop(int(np.argmin(gaps))))
        return order

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        rows, X = self.pool.rows[earlier], self.pool.X[earlier]
        for twin in rows[(point == X).all(axis=1)].tolist():
            numbers = {"weights": (1.0,), "level": 0.0}
            return Step(row, (twin,), f"Row {row} equals row {twin}.", numbers)
        frame = Frame(X)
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
