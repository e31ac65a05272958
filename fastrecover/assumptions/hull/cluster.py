"""One cluster under a hull margin, grown to a fixed point on a pool.

Rows in the expanded hull of its members join it, and enlarge that hull in turn. Every member is an
answer or has a certificate. The rest of this module only chooses which rows to test against which
members, so it can cost a question but never a label.
"""

from typing import Any

import numpy as np

from fastrecover.assumptions.hull.cover import Description, best_ball
from fastrecover.assumptions.hull.expanded_hull import BEYOND, ExpandedHull, outermost
from fastrecover.assumptions.hull.query_selector import QuerySelector
from fastrecover.assumptions.hull.slabs import Slabs
from fastrecover.assumptions.pool import Pool
from fastrecover.points import UNLABELLED
from fastrecover_kernels.jit import Bools, Floats, Ints

_FRINGE = 0.25  # A cluster's fringe is the rows that so much more gamma might reach.
_BOX_SLACK = 0.1  # The rows about a cluster are listed afresh once it is this near the rest.
_STRETCH = 1.1  # A vertex this much further out than a frame's first ones calls for a new frame.
_DOUBT = 1e-5  # What float32 leaves in a slab's bound.

_FLOODING, _SWEEPING = 24, 60  # Vertices for each dimension, on the pool and on all of X.
_FEWER = 5  # A sweep needs up to this factor fewer, as gamma rises to 1.
_SPARE = 4  # The vertices are thinned once they have grown by this factor.
_DEEP = 4096  # The most members that are brought back when the vertices prove nothing.

_FIRST_WORK = 2**23  # Multiplications, a fraction of a millisecond, before a test may give up.
_LEAST_TESTED, _LEAST_PROVED = 96, 4  # It tries so many rows, and gives up on proving fewer.
_GOOD_GROWTH, _GOOD_YIELD = 1 / 64, 0.8  # Or, after growing by this share, on a lower rate.
_NO_VERTICES = np.empty((0, 0, 0), np.float32)


class HullCluster:
    """A few extreme members, the vertices, do most of the work. The rest help when they stall.

    At a small gamma a cluster grows by a row or two at a time, thousands of times. Such a step
    keeps the frame, and tests only the rows whose slabs it has widened too far.
    """

    def __init__(
        self, pool: Pool, selector: QuerySelector, code: int, gamma: float, seeds: Ints
    ) -> None:
        self.pool, self.selector, self.code, self.gamma = pool, selector, code, gamma
        self._spare = seeds[:0]  # The members that might be vertices of the hull, but are not used.
        self._size = len(seeds)  # Of the cluster.
        self._nearby = seeds[:0]
        self._nearby_for: tuple[int, Floats, Floats] | None = None  # A pool size and a box.
        self._rebuild(seeds)
        self._thinned = len(seeds)  # How many vertices there were when they were last chosen.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_slabs": None}  # A region may unpickle in another frame.

    def simplex(self) -> Ints:
        return self._vertices[self.region.frame.corners]

    def describe(self, rows: int) -> Description:
        """What to try in a sweep over about this many of the cluster's rows."""
        X, chosen = self.pool.X, self._vertices
        if self.region.frame.rank and rows > self._size:
            each = round(_SWEEPING / np.clip(_FEWER * self.gamma**2, 1, _FEWER))
            chosen = outermost(self.region, X, chosen, self._spare, each)
        deep = np.union1d(chosen, np.append(self._vertices, self._outer_spares()))
        tiers = [ExpandedHull(X[chosen], self.gamma)]
        tiers += [ExpandedHull(X[deep], self.gamma)] if len(deep) > len(chosen) else []
        members = np.flatnonzero(self.pool.codes == self.code)
        return Description(best_ball(tiers[0], X, members, rows), tiers)

    def admit(self, positions: Ints) -> None:
        """Take in members. Answers, unlike proved rows, may lie off the affine hull."""
        self._size += len(positions)
        if self._is_crowded(len(positions), self._thinned) and not self.pool.asked[positions].any():
            self._thin(positions)
        else:
            self._extend(positions)

    def _is_crowded(self, more: int, before: int) -> bool:
        rank = self.region.frame.rank
        return rank > 0 and len(self._vertices) + more > _SPARE * max(before, _FLOODING * rank)

    def _thin(self, more: Ints) -> None:
        """Choose a few vertices from the present ones and `more`. The others become spares."""
        chosen = outermost(self.region, self.pool.X, self._vertices, more, _FLOODING)
        dropped = np.setdiff1d(np.append(self._vertices, more), chosen, assume_unique=True)
        self._spare, self._thinned = np.append(self._spare, dropped), len(chosen)
        self._rebuild(chosen)

    def _rebuild(self, vertices: Ints) -> None:
        self._vertices, self.region = vertices, ExpandedHull(self.pool.X[vertices], self.gamma)
        self._reach = (_STRETCH * self.region.frame.radius) ** 2
        self._slabs: Slabs | None = None

    def _extend(self, positions: Ints) -> None:
        frame, vertices = self.region.frame, np.append(self._vertices, positions)
        Y, norms = frame.locate(self.pool.X, positions)
        if self._slabs is None or not norms.max() < self._reach:
            self._rebuild(vertices)
        else:
            self._vertices = vertices
            self.region.include(self.pool.X[positions], Y)
            self._slabs.widen(Y[:, : frame.rank])

    def flood(self) -> None:
        pool = self.pool
        if self._nearby_for and (known := self._nearby_for[0]) < len(pool):
            self._slabs = None
            if len(pool) > 2 * known and self._is_crowded(0, 0):
                self._thin(self._spare[:0])
        while True:
            slabs = self._slabs = self._slabs or self._fringe()
            joined = self._test(slabs)
            if len(joined):
                pool.prove(joined, self.code)
                if self.gamma and self.region.frame.rank:  # Or else they are inside the hull.
                    self.admit(joined)
                    continue
            live = self._is_target(slabs.rows)
            if 8 * np.count_nonzero(~live) > len(live):
                slabs.keep(live)
            hopeful = (slabs.levels <= 2 * self.gamma + BEYOND).any()
            if not (hopeful and len(spares := self._outer_spares())):
                self.selector.note_fringe(slabs.rows, slabs.levels, self.code)
                return
            self._spare = self._spare[:0]
            self._extend(spares)
            self._thinned = len(self._vertices)

    def _is_target(self, rows: Ints) -> Bools:
        """Which rows are open, or another cluster's answers: to reach one is a contradiction."""
        codes = self.pool.codes[rows]
        return (codes == UNLABELLED) | (self.pool.asked[rows] & (codes != self.code))

    def _fringe(self) -> Slabs:
        """The targets that are near enough to be reached soon."""
        pool, region, known = self.pool, self.region, self._nearby_for
        low, high = region.box(region.gamma + _BOX_SLACK)
        holds = known and (known[1] <= low).all() and (high <= known[2]).all()
        if not (known and holds and known[0] == len(pool)):
            box = region.box(2 * region.gamma + 2 * _FRINGE)
            self._nearby, self._nearby_for = self.selector.within(*box), (len(pool), *box)
        rows = self._nearby = self._nearby[self._is_target(self._nearby)]
        Y, norms = region.frame.locate(pool.X, rows)
        most = max(_STRETCH, 1 + _FRINGE / (0.5 + region.gamma)) ** 2 * region.outer
        near = np.flatnonzero(norms <= most)
        table = region.levels.program(np.float32).table if len(near) else _NO_VERTICES
        return Slabs(rows[near], Y.take(near, axis=0)[:, : region.frame.rank], table)

    def _test(self, slabs: Slabs) -> Ints:
        """Test the rows that no slab rules out, in longer and longer runs, while that pays."""
        region, order = self.region, self.region.frame.rank + 1
        due = np.flatnonzero(slabs.levels <= region.gamma + _DOUBT)
        due = due[self._is_target(slabs.rows[due])]
        work = order**2 * (len(self._vertices) + 8 * order)  # Of one LP, roughly.
        size, least, joined = max(_LEAST_TESTED, _FIRST_WORK // work), _LEAST_PROVED, [due[:0]]
        if len(due) > size:
            due = due[slabs.levels[due].argsort()]
        while len(due):
            part, due = due[:size], due[size:]
            inside, tried, bounds = region.separate(
                self.pool.X, slabs.rows[part], slabs.normals[part]
            )
            joined.append(part[inside])
            if bounds:
                slabs.turn(part[tried], bounds.directions, bounds.lower)
            # After good growth, the rest are cheaper to prove from the enlarged hull.
            count = sum(map(len, joined))
            wanted = size * _GOOD_YIELD if count > _GOOD_GROWTH * self._size else least
            doubled = len(self._vertices) < min(count, _FLOODING * region.frame.rank)
            if self.gamma and (doubled or len(joined[-1]) < wanted):
                break
            size, least = 2 * size, 2 * least
        return slabs.rows[np.concatenate(joined)]

    def _outer_spares(self) -> Ints:
        frame, spare = self.region.frame, self._spare
        if frame.rank < 2 or len(spare) <= _DEEP:
            return spare if frame.rank >= 2 else spare[:0]
        return spare[np.argpartition(-frame.locate(self.pool.X, spare)[1], _DEEP)[:_DEEP]]
