"""The index of the compiled metrics: a ball tree over the images of the rows."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrecover import parallel
from fastrecover.metrics.neighbours import Found, Index
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.metric import ball_tree, brute_force
from fastrecover_kernels.metric.ball_tree import ANY, CENTRE, GONE, Tree
from fastrecover_kernels.metric.distance import EUCLIDEAN
from fastrecover_kernels.metric.grid import fill_grid, try_grid
from fastrecover_kernels.metric.tree_search import (
    FARTHEST,
    FIRST,
    LIST,
    NEAREST,
    REMOVE,
    Listing,
    Queries,
    search,
)
from fastrecover_kernels.simd import aligned_zeros

if TYPE_CHECKING:
    from fastrecover.metrics.pseudometrics import TreeMetric

_ENDLESS = 2**62
GRID_COLUMNS = 4
_LEAST = 5e-324  # No score lies between 0 and this, so being below it is being at most 0.


def _listing(size: int) -> Listing:
    return Listing(np.empty((size, 2), np.int32), np.empty(size), np.zeros(1, np.int64))


class TreeIndex(Index):
    def __init__(self, metric: "TreeMetric", X: Floats) -> None:
        self.metric, self.dtype = metric, X.dtype
        self.X = X if metric.confirms else None
        images, n = metric.embed(X), len(X)
        order, leaves = np.arange(n, dtype=np.int32), np.empty(n, np.int32)
        links, sizes = np.empty((2 * n + 1, 6), np.int32), np.empty((2 * n + 1, 3))
        nodes = ball_tree.grow(metric.kind, images, order, links, sizes, leaves)
        links, sizes = links[:nodes].copy(), sizes[:nodes].copy()
        self.slots = np.empty(n, np.int32)
        self.slots[order] = np.arange(n, dtype=np.int32)
        links[1:, CENTRE] = self.slots[links[1:, CENTRE]]
        tags, images = np.full(n, ANY, np.int32), frozen(images.take(order, axis=0))
        self.tree = Tree(metric.kind, images, links, sizes, tags, np.zeros(n), leaves)
        self.order = np.append(order, np.int32(-1))  # So that slot -1 is position -1.
        self._listing = _listing(0)
        m = images.shape[1]
        self._step = 8 + m / 12  # Nanoseconds for one distance in a search.
        self._screening = n * (m + 8) / 100  # And for screening every row against one query.
        self._patience = max(96, 2**15 // m)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_listing": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling may lose or set the read-only flag, which is part of a kernel's signature.
        kind, images, *rest = state["tree"]
        arrays: list[Any] = [np.require(array, requirements="W") for array in rest]
        self.__dict__.update(state, tree=Tree(kind, frozen(images), *arrays), _listing=_listing(0))

    def _images(self, Q: Floats) -> Floats:
        return self.metric.embed(np.asarray(Q, self.dtype))

    def _queries(self, images: Floats, bound: Any, codes: Any) -> Queries:
        n = len(images)
        codes, scores = np.full(n, codes, np.int32), np.full(n, bound, np.float64)
        found, work = np.empty((2, n), np.int32)
        return Queries(images, codes, scores, found, np.empty(n, np.bool_), work)

    def _search(self, asked: Queries, mode: int, patience: int) -> None:
        worst = min(patience, len(self.slots))
        cost = self._step * min(worst, 32 + worst / 16)
        parallel.run(search, len(asked.X), cost, self.tree, mode, patience, asked, self._listing)

    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        asked = self._queries(self._images(Q), sign * self.metric.to_image(bound), codes)
        screens = self.tree.kind == EUCLIDEAN and len(Q) >= 16
        patience = 48 + int(self._screening / self._step / 8) if screens else _ENDLESS
        self._search(asked, NEAREST if sign > 0 else FARTHEST, patience)
        if asked.unfinished.any() and not self._sift(asked, sign):
            asked = self._queries(self._images(Q), sign * self.metric.to_image(bound), codes)
            self._search(asked, NEAREST if sign > 0 else FARTHEST, _ENDLESS)
        lengths = np.where(asked.found < 0, bound, self.metric.from_image(sign * asked.scores))
        return Found(self.order.take(asked.found), lengths)

    def _sift(self, asked: Queries, sign: int) -> bool:
        """Finish by screening every row, unless the rows are too far apart to be scaled."""
        tree, todo = self.tree, np.flatnonzero(asked.unfinished)
        slots = np.flatnonzero(tree.tags != GONE)
        slots = np.append(slots, slots[-1:].repeat(-len(slots) % brute_force.PANEL))
        some = tree.X[slots[:: 1 + len(slots) // 64]]
        centre = np.sum(some / len(some), axis=0, keepdims=True)
        extent = max(self.metric.plain.between(X, centre).max() for X in (tree.X, asked.X))
        if not 1e-300 < extent < 1e300:
            return False
        tags = tree.tags[slots].reshape(-1, brute_force.PANEL)
        shared = np.where(tags.min(axis=1) == tags.max(axis=1), tags[:, 0], ANY).astype(np.int32)
        panels = aligned_zeros((len(tags), centre.size + 1, brute_force.PANEL), np.float32)
        packed = brute_force.Panels(
            slots, panels, shared, centre[0].astype(np.float64), 1 / float(extent), float(sign)
        )
        brute_force.pack(tree.X, packed)
        groups, cost = -(-len(todo) // brute_force.GROUP), brute_force.GROUP * self._screening
        parallel.run(brute_force.search_by_brute_force, groups, cost, tree, packed, asked, todo)
        return True

    def tag(self, positions: Ints, tags: Ints | int) -> None:
        slots = self.slots[positions]
        self.tree.tags[slots] = tags
        ball_tree.refresh(self.tree, np.sort(slots))

    def set_reach(self, reach: Floats) -> None:
        self.reach = reach
        self.tree.reach[self.slots] = self.metric.sure_radius(reach)
        ball_tree.refresh(self.tree, np.arange(len(reach), dtype=np.int32))
        self._grid: tuple[float, Ints] | None = None
        side = float(np.sort(self.tree.reach)[len(reach) // 4])
        if self.tree.X.shape[1] <= GRID_COLUMNS and side > 1e-300:
            self._grid = 1.25 / side, np.zeros(2 << len(reach).bit_length(), np.int32)
            fill_grid(self.tree, *self._grid)

    def _first(self, images: Floats) -> Ints:
        asked = self._queries(images, _LEAST, GONE)
        self._search(asked, FIRST, 16 * self._patience)
        return asked.found

    def reaching(self, Q: Floats) -> Ints:
        images = self._images(Q)
        if self._grid is None:
            found = self._first(images)
        else:
            found = np.empty(len(Q), np.int32)
            parallel.run(try_grid, len(Q), 8, self.tree, *self._grid, images, found)
            missed = np.flatnonzero(found < 0)
            found[missed] = self._first(frozen(images.take(missed, axis=0)))
        positions = self.order.take(found)
        if self.X is not None:
            hits = np.flatnonzero(positions >= 0)
            ends = positions[hits]
            positions[hits[~(self.metric.at_most(Q[hits], self.X[ends]) <= self.reach[ends])]] = -1
        return positions

    def may_reach(self, Q: Floats, extra: Any, codes: Any) -> Bools:
        """False where no row's reach, lengthened by `extra`, gets to a query."""
        asked = self._queries(self._images(Q), np.nextafter(extra, np.inf), codes)
        self._search(asked, FIRST, self._patience)
        return (asked.found >= 0) | asked.unfinished

    def _list(self, Q: Floats, mode: int, code: int, radius: float) -> tuple[Ints, Found]:
        if len(self._listing.lengths) < len(self.slots):
            self._listing = _listing(len(self.slots))
        asked = self._queries(self._images(Q), math.nextafter(radius, math.inf), code)
        listing, low = self._listing, 0
        listing.size[0] = 0
        # A few queries are given longer: a flood may hang on their finding one row.
        patience = self._patience + 1024 // len(Q) if mode == REMOVE else _ENDLESS
        while low < len(Q):
            had, high = listing.size[0], min(low + max(24, low // 2), len(Q))
            search.block(low, high, self.tree, mode, patience, asked, listing)
            unfinished = int(np.count_nonzero(asked.unfinished[low:high]))
            self.hasty = self.hasty or unfinished > 0
            if 2 * (listing.size[0] - had) < unfinished > (high - low) / 2:
                break  # The other queries would mostly give up too, with little to show.
            low = high
        queries, slots = listing.pairs[: listing.size[0]].T
        return queries, Found(self.order[slots], listing.lengths[: len(slots)].copy())

    def around(self, point: Floats, radius: float) -> Found:
        positions, lengths = self._list(point, LIST, GONE, self.metric.to_image(radius))[1]
        return Found(positions, self.metric.from_image(lengths))

    def remove_within(self, Q: Floats, code: int, reach: float) -> Ints:
        tags = None if self.X is None else self.tree.tags.copy()
        queries, (positions, _) = self._list(Q, REMOVE, code, self.metric.sure_radius(reach))
        if self.X is None or tags is None or not len(positions):
            return positions
        sure = self.metric.at_most(Q[queries], self.X[positions]) <= reach
        self.tag(positions[~sure], tags[self.slots[positions[~sure]]])
        return positions[sure]
