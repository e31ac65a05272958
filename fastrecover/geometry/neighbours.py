"""Searching a fixed set of rows under a metric. Get an index from `Metric.index(X)`.

An index answers by position in X, and -1 means "none". Rows may be tagged: a search with a code
passes over the rows tagged with it, and every search passes over those tagged `GONE`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastrecover import parallel
from fastrecover_kernels import ball_tree
from fastrecover_kernels.ball_tree import ANY, CENTRE, FARTHEST, FIRST, GONE, NEAREST, Tree
from fastrecover_kernels.jit import Floats, Ints

if TYPE_CHECKING:
    from fastrecover.geometry.metrics import Metric, TreeMetric

_TILE = 2**20  # Distances held at once by an exhaustive search.


class Found(NamedTuple):
    positions: Ints
    distances: Floats


class Index(ABC):
    """Searches do not change it, so they may run on several threads. It pickles."""

    def nearest(self, Q: Floats, below: Any = np.inf, codes: Any = GONE) -> Found:
        """Each query's nearest row, if it is nearer than `below`. If not, `below` comes back."""
        return self._extreme(Q, 1, below, codes)

    def farthest(self, Q: Floats, above: Any = -np.inf) -> Found:
        """Each query's farthest row, if it is farther than `above`."""
        return self._extreme(Q, -1, above, GONE)

    @abstractmethod
    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found: ...

    @abstractmethod
    def tag(self, positions: Ints, tags: Ints | int) -> None:
        """Tag rows with a code, `ANY` (as they all start) or `GONE`."""

    @abstractmethod
    def set_reach(self, reach: Floats) -> None:
        """Give each row the distance up to which it reaches, for `reaching`."""

    @abstractmethod
    def reaching(self, Q: Floats, codes: Any = GONE) -> Ints:
        """For each query, some row that surely reaches it."""

    @abstractmethod
    def around(self, point: Floats, radius: float) -> Found:
        """The rows within `radius` of a 1 x m `point`."""

    @abstractmethod
    def take(self, Q: Floats, code: int, reach: float) -> Ints:
        """The rows surely within `reach` of some query. They are `GONE` afterwards."""


class TreeIndex(Index):
    """A compiled ball tree over the metric's images of the rows."""

    def __init__(self, metric: "TreeMetric", X: Floats) -> None:
        self.metric, self.dtype = metric, X.dtype
        self.X = X if metric.confirms else None
        images, n = metric.embed(X), len(X)
        self.order, leaves = np.arange(n, dtype=np.int32), np.empty(n, np.int32)
        links, sizes = np.empty((2 * n + 1, 6), np.int32), np.empty((2 * n + 1, 3))
        nodes = ball_tree.grow(metric.kind, images, self.order, links, sizes, leaves)
        links, sizes = links[:nodes].copy(), sizes[:nodes].copy()
        self.slots = np.empty(n, np.int32)
        self.slots[self.order] = np.arange(n, dtype=np.int32)
        links[1:, CENTRE] = self.slots[links[1:, CENTRE]]
        tags, images = np.full(n, ANY, np.int32), frozen(images.take(self.order, axis=0))
        self.tree = Tree(metric.kind, images, links, sizes, tags, np.zeros(n), leaves)
        self.order = np.append(self.order, np.int32(-1))  # So that slot -1 is position -1.
        self.work = 0.0  # Distances computed for each query of the last search.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling loses or sets the read-only flag, which is part of a kernel's signature.
        kind, images, *rest = state["tree"]
        tree = Tree(kind, frozen(images), *(np.require(array, requirements="W") for array in rest))
        self.__dict__.update(state, tree=tree)

    def _images(self, Q: Floats) -> Floats:
        return self.metric.embed(np.asarray(Q, self.dtype))

    def _search(self, Q: Floats, mode: int, bound: Any, codes: Any) -> Found:
        n = len(Q)
        scores, codes = np.full(n, bound, np.float64), np.full(n, codes, np.int32)
        found, work = np.empty(n, np.int32), np.empty(n, np.int32)
        cost = max(self.work, 32) * (4 + self.tree.X.shape[1] / 16)
        arguments = self.tree, mode, self._images(Q), codes, scores, found, work
        parallel.run(ball_tree.search, n, cost, *arguments)
        self.work = float(work.mean()) if n else 0.0
        return Found(self.order.take(found), scores)

    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        mode, start = NEAREST if sign > 0 else FARTHEST, sign * self.metric.to_image(bound)
        positions, scores = self._search(Q, mode, start, codes)
        distances = np.where(positions < 0, bound, self.metric.from_image(sign * scores))
        return Found(positions, distances)

    def tag(self, positions: Ints, tags: Ints | int) -> None:
        slots = self.slots[positions]
        self.tree.tags[slots] = tags
        ball_tree.refresh(self.tree, np.sort(slots))

    def set_reach(self, reach: Floats) -> None:
        self.reach = reach
        self.tree.bonus[self.slots] = self.metric.sure_radius(reach)
        ball_tree.refresh(self.tree, np.arange(len(reach), dtype=np.int32))

    def reaching(self, Q: Floats, codes: Any = GONE) -> Ints:
        # No score lies between 0 and the least positive number, so this finds those up to 0.
        positions = self._search(Q, FIRST, 5e-324, codes).positions
        if self.X is not None:
            hits = np.flatnonzero(positions >= 0)
            ends = positions[hits]
            positions[hits[~(self.metric.at_most(Q[hits], self.X[ends]) <= self.reach[ends])]] = -1
        return positions

    def _gather(self, Q: Floats, code: int, radius: float, take: bool) -> tuple[Ints, Found]:
        if "_pairs" not in self.__dict__:
            self._pairs = np.empty((len(self.slots), 2), np.int32)
            self._lengths = np.empty(len(self.slots))
        count = ball_tree.gather(
            self.tree, self._images(Q), code, float(radius), take, self._pairs, self._lengths
        )
        queries, slots = self._pairs[:count].T
        return queries, Found(self.order[slots], self._lengths[:count].copy())

    def around(self, point: Floats, radius: float) -> Found:
        positions, lengths = self._gather(point, GONE, self.metric.to_image(radius), False)[1]
        return Found(positions, self.metric.from_image(lengths))

    def take(self, Q: Floats, code: int, reach: float) -> Ints:
        tags = None if self.X is None else self.tree.tags.copy()
        queries, (positions, _) = self._gather(Q, code, self.metric.sure_radius(reach), True)
        if self.X is None or tags is None:
            return positions
        sure = self.metric.at_most(Q[queries], self.X[positions]) <= reach
        self.tag(positions[~sure], tags[self.slots[positions[~sure]]])
        return positions[sure]


class ScanIndex(Index):
    """Tries every pair, so it needs nothing of the distance but its values."""

    def __init__(self, metric: "Metric", X: Floats) -> None:
        self.metric, self.X = metric, X
        self.tags = np.full(len(X), ANY, np.int32)

    def _live(self, code: int = GONE) -> Ints:
        return np.flatnonzero((self.tags != GONE) & (self.tags != code))

    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        positions, scores = np.full(len(Q), -1), sign * np.full(len(Q), bound, np.float64)
        for code, queries in _by_code(codes, len(Q)):
            live = self._live(code)
            if not len(live):
                continue
            rows, step = self.X[live], max(1, _TILE // len(live))
            for low in range(0, len(queries), step):
                part = queries[low : low + step]
                tile = self.metric.between(Q[part], rows)
                best = tile.argmin(axis=1) if sign > 0 else tile.argmax(axis=1)
                values = sign * tile[np.arange(len(part)), best]
                better = values < scores[part]
                positions[part[better]], scores[part[better]] = live[best[better]], values[better]
        return Found(positions, sign * scores)

    def tag(self, positions: Ints, tags: Ints | int) -> None:
        self.tags[positions] = tags

    def set_reach(self, reach: Floats) -> None:
        self.reach = reach

    def reaching(self, Q: Floats, codes: Any = GONE) -> Ints:
        positions = np.full(len(Q), -1)
        for code, queries in _by_code(codes, len(Q)):
            live = self._live(code)
            found = self._match(Q[queries], self.X[live], self.reach[live])
            positions[queries] = np.append(live, -1)[found]
        return positions

    def around(self, point: Floats, radius: float) -> Found:
        live = self._live()
        distances = self.metric.between(self.X[live], point)[:, 0]
        return Found(live[distances <= radius], distances[distances <= radius])

    def take(self, Q: Floats, code: int, reach: float) -> Ints:
        live = self._live(code)
        taken = live[self._match(self.X[live], Q, np.full(len(Q), reach)) >= 0]
        self.tags[taken] = GONE
        return taken

    def _match(self, Q: Floats, rows: Floats, reach: Floats) -> Ints:
        """For each query, one of `rows` that reaches it. A query that has one tries no more."""
        found, left = np.full(len(Q), -1), np.arange(len(Q))
        strides = -(-len(rows) // 16)  # Each stride is spread over the rows, to cover the most.
        for first in range(strides):
            part = np.arange(first, len(rows), strides)
            for low in range(0, len(left), _TILE // 16):
                some = left[low : low + _TILE // 16]
                near = self.metric.between(Q[some], rows[part]) <= reach[part]
                hit = near.any(axis=1)
                found[some[hit]] = part[near[hit].argmax(axis=1)]
            left = left[found[left] < 0]
        return found


def _by_code(codes: Any, count: int) -> Iterator[tuple[int, Ints]]:
    codes = np.broadcast_to(codes, count)
    for code in np.unique(codes).tolist():
        yield code, np.flatnonzero(codes == code)


def frozen(X: Floats) -> Floats:
    """A read-only, C-contiguous view or copy, as kernels are compiled for."""
    view = np.ascontiguousarray(X).view()
    view.flags.writeable = False
    return view
