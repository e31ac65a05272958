"""One cluster under a hull margin, grown to a fixed point on a pool.

Rows in the expanded hull of its members join it, and enlarge that hull in turn. Every member is an
answer or has a certificate. The rest of this module only chooses which rows to test against which
members, so it can cost a question but never a label.
"""

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull, outermost
from fastrecover.assumptions.hull.query_selector import QuerySelector
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.frame import Frame
from fastrecover.points import UNLABELLED
from fastrecover_kernels.convex.pool_passes import update_nearest
from fastrecover_kernels.jit import Floats, Ints

_FRINGE = 0.25  # A cluster's fringe is the rows that so much more gamma might reach.
_BOX_SLACK = (
    0.1  # The rows about a cluster are listed afresh once it is this much gamma from the rest.
)
_TESTED, NEARBY = 1.1, 2  # The largest `gaps` of a row that is tested, and of one that soon may be.

_FLOODING, _SWEEPING = 24, 30  # Generators for each dimension, on the pool and on all of X.
_FEWER = 2.5  # A sweep needs up to this factor fewer, as gamma rises to 1.
_SPARE = 1.1  # They are chosen afresh once they have grown by this factor.
_DEEP = 4096  # The most vertices in the hull that is tried when the generators prove nothing.

_FIRST_WORK = 2**25  # Multiplications, about half a millisecond, before a test may give up.
_LEAST_PROVED = 4  # It gives up on proving fewer rows than this for so much work.
_GOOD_GROWTH, _GOOD_YIELD = (
    1 / 8,
    0.8,
)  # Or, after growing by this share, on a lower rate than this.

_CHEAP = 512  # So many rows are all tried again after any growth.
_GROWN = 1 / 32  # More are tried again once the cluster has grown by this share.
_LOCAL_STEPS = 4  # Or after so many local steps in a row.
_LOCAL_CENTRES, _LOCAL_ROWS, _LOCAL_VERTICES = 8, 96, 256  # A local step's size: a few LP batches.


class HullCluster:
    """A few extreme members, the generators, do most of the work. The rest help when they stall.

    At a small gamma a cluster grows by a row or two at a time, thousands of times. Each such step
    changes the hull only nearby, so only the rows there are tried again.
    """

    def __init__(
        self, pool: Pool, selector: QuerySelector, code: int, gamma: float, seeds: Ints
    ) -> None:
        self.pool, self.selector, self.code = pool, selector, code
        self.generators = self._members = seeds
        self.region = ExpandedHull(pool.X[seeds], gamma)
        self._chosen = 0  # How many generators there were when they were last chosen.
        self._fresh = seeds  # The members that no row has been tried against.
        self._tried = (0, 0)  # The sizes of the pool and of the cluster when all rows last were.
        self._nearby = seeds[:0]
        self._nearby_for: tuple[int, Floats, Floats] | None = None  # A pool size and a box.
        # Until all rows are next tried: a frame, the rows about, their coordinates and norms.
        self._located: tuple[Frame, Ints, Floats, Floats] | None = None

    def simplex(self) -> Ints:
        return self.generators[self.region.frame.corners]

    def regions(self, rows: int) -> list[ExpandedHull]:
        """What to try in a sweep over about this many of the cluster's rows, cheapest first."""
        frame, chosen = self.region.frame, self.generators
        if frame.rank and rows > len(self._members):
            each = round(_SWEEPING / min(max(1, _FEWER * self.region.gamma), _FEWER))
            chosen = outermost(self.region, self.pool.X, chosen, self._members, each)
        first = ExpandedHull(self.pool.X[chosen], self.region.gamma, rows)
        return [first, *filter(None, [self._outer_members()])]

    def admit(self, positions: Ints) -> None:
        """Take in answers, which unlike proved rows may lie off the affine hull."""
        self._use(np.append(self.generators, positions), positions)

    def _use(self, generators: Ints, fresh: Ints) -> None:
        self.generators, self._fresh = generators, np.append(self._fresh, fresh)
        self._members = np.append(self._members, fresh)
        self.region = ExpandedHull(self.pool.X[generators], self.region.gamma)

    def flood(self) -> None:
        pool, local = self.pool, 0
        while len(self._fresh) or self._tried[0] < len(pool):
            nearby, fresh, self._fresh = self._targets(), self._fresh, self._fresh[:0]
            is_open = pool.codes[nearby] == UNLABELLED
            targets, (size, members) = nearby[is_open], self._tried
            grown = len(self._members) - members >= _GROWN * members
            if size < len(pool) or grown or len(targets) <= _CHEAP or local == _LOCAL_STEPS:
                local, changed = 0, len(self._members) > members
                joined = self._try_all(targets if changed else targets[targets >= size])
                self._tried, self._located = (len(pool), len(self._members)), None
            else:
                local, joined = local + 1, self._try_near(targets, fresh)
            if len(joined):
                pool.prove(joined, self.code)
                self._grow(joined)
            elif len(answers := nearby[~is_open]):  # Reaching one of these is a contradiction.
                pool.prove(answers[self.region.proves(pool.X, answers)], self.code)

    def _grow(self, joined: Ints) -> None:
        if not self.region.frame.rank:
            return
        generators = np.append(self.generators, joined)
        if len(generators) > _SPARE * self._chosen:
            generators = outermost(self.region, self.pool.X, self.generators, joined, _FLOODING)
            self._chosen = len(generators)
        self._use(generators, joined)

    def _targets(self) -> Ints:
        """The rows near enough to be reached that are open, or another cluster's answers."""
        pool, gamma, known = self.pool, self.region.gamma, self._nearby_for
        low, high = self.region.box(gamma + _BOX_SLACK)
        if not (
            known and known[0] == len(pool) and (known[1] <= low).all() and (high <= known[2]).all()
        ):
            box = self.region.box(2 * gamma + 2 * _FRINGE)
            self._nearby, self._nearby_for = self.selector.within(*box), (len(pool), *box)
        nearby, codes = self._nearby, pool.codes[self._nearby]
        self._nearby = nearby[(codes == UNLABELLED) | (pool.asked[nearby] & (codes != self.code))]
        return self._nearby

    def _try_all(self, targets: Ints) -> Ints:
        """Try the rows from the centre out: on the generators, and failing that on the members."""
        region, pool = self.region, self.pool
        gaps = region.gaps(pool.X, targets)
        fringe = np.flatnonzero(gaps <= (1 + _FRINGE / (0.5 + region.gamma)) ** 2)
        self.selector.note_fringe(targets[fringe], gaps[fringe])
        near = fringe[gaps[fringe] <= _TESTED]
        rows = targets[near[gaps[near].argsort()]]
        joined = self._outwards(region, rows)
        deep = self._outer_members() if len(rows) and not len(joined) else None
        return self._outwards(deep, rows) if deep else joined

    def _outwards(self, region: ExpandedHull, rows: Ints) -> Ints:
        """Test longer and longer runs of rows, for as long as that proves enough of them."""
        order = region.frame.rank + 1
        work = order**2 * (len(region.vertices) + 8 * order)  # Of one LP, roughly.
        size = max(_LOCAL_ROWS, _FIRST_WORK // work)
        region.levels.expected = len(rows) // 4  # Most are in a ball, or are never reached.
        start, least, joined = 0, _LEAST_PROVED, [rows[:0]]
        while start < len(rows):
            part = rows[start : start + size]
            joined.append(part[region.proves(self.pool.X, part)])
            # After good growth, the rest are cheaper to prove from the enlarged hull.
            grown = sum(map(len, joined)) > _GOOD_GROWTH * len(self._members)
            if len(joined[-1]) < (size * _GOOD_YIELD if grown else least):
                break
            start, size, least = start + size, 2 * size, 2 * least
        return np.concatenate(joined)

    def _outer_members(self) -> ExpandedHull | None:
        """The region of the outer members, if there are more of those than generators."""
        frame, members = self.region.frame, self._members
        if frame.rank < 2 or len(members) <= len(self.generators):
            return None
        if len(members) > _DEEP:
            members = _least(members, -frame.locate(self.pool.X, members)[1], _DEEP)
        return ExpandedHull(self.pool.X[np.union1d(members, self.generators)], self.region.gamma)

    def _try_near(self, targets: Ints, fresh: Ints) -> Ints:
        """Try the rows nearest the fresh members, on the members nearest those."""
        pool, frame = self.pool, self.region.frame
        if self._located is None:
            rows = np.append(self._members, targets[self.region.gaps(pool.X, targets) <= NEARBY])
            Y = frame.locate(pool.X, rows)[0]
            self._located = frame, rows, np.array(Y.T, order="C"), np.einsum("ij,ij->i", Y, Y)
        frame, rows, columns, norms = self._located
        centres = frame.locate(pool.X, fresh[:: 1 + len(fresh) // _LOCAL_CENTRES])[0]
        # Not a matrix product: BLAS's threads would go on spinning, in the way of the kernels'.
        near, owners = np.full(len(rows), np.inf), np.zeros(len(rows), np.int32)
        arguments = columns, centres, np.zeros(len(centres), np.int32), near, owners
        parallel.run(update_nearest, len(rows), centres.size / 8, *arguments)
        codes = pool.codes[rows]
        mine, left = np.flatnonzero(codes == self.code), np.flatnonzero(codes == UNLABELLED)
        vertices = rows[_least(mine, near[mine] - norms[mine], _LOCAL_VERTICES)]
        nearest = rows[_least(left, near[left], _LOCAL_ROWS)]
        local = ExpandedHull(pool.X[np.append(vertices, self.generators)], self.region.gamma)
        return nearest[local.proves(pool.X, nearest)]


def _least(rows: Ints, scores: Floats, count: int) -> Ints:
    return rows[np.argpartition(scores, count)[:count]] if len(rows) > count else rows
