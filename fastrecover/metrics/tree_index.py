"""The index of the compiled metrics: a ball tree over the images of the rows.

An image is a row as the kernels measure it (see `TreeMetric`), and a slot is its place in the tree.

Where the tree cannot prune, as in high dimension, a search gives up after its `patience` in
distances. `nearest` and `farthest` then finish by brute force, and so stay exact. `reaching` and
`remove_within` do not: they may miss a row, but never report one that is out of reach.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from fastrecover import parallel
from fastrecover.metrics.brute_force import RANGE, finish_search
from fastrecover.metrics.neighbours import Distances, Found, Index, chunks
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.metric import ball_tree
from fastrecover_kernels.metric.ball_tree import ANY, CENTRE, GONE, Tree
from fastrecover_kernels.metric.distance import EUCLIDEAN
from fastrecover_kernels.metric.grid import fill_grid, try_grid
from fastrecover_kernels.metric.tree_search import FARTHEST, FIRST, NEAREST, REMOVE, Queries, search

_ENDLESS = 2**62  # The patience of a search that never gives up.
_LEAST_PATIENCE, _PATIENCE_VALUES = 96, 2**15  # A few leaves, or more if the rows are narrow.
_FIRST_PATIENCE = 16  # Times that in `reaching`, where a miss brings a row into the pool.
_SHARED_PATIENCE = 1024  # Shared among a flood's queries, as it may hang on a few finding one row.
_LEAST_BATCH = 24  # Of a flood's queries, between two looks at whether they are mostly giving up.
_BRUTE_QUERIES, _BRUTE_COLUMNS = 16, 3  # With fewer, the tree is quicker than brute force.
_DESCENT, _TREE_SHARE = 48, 1 / 8  # The tree first gets one descent, and this share of its time.
GRID_COLUMNS = 4  # With more, a cell of the grid is mostly out of its row's reach.
_CELLS_A_REACH = 1.25  # Cells are a little narrower than a reach.
_GRID_REACHES = 0.8, 0.5, 0.2  # Clusters differ in reach, so each of these quantiles has a grid,
_FINER = 1.3  # if it is this much finer than the one before.


class Images(Protocol):
    """What the tree needs of a `TreeMetric`, which describes each of these."""

    kind: int
    rough_images: bool

    @property
    def plain(self) -> Distances: ...
    def embed(self, X: Floats) -> Floats: ...
    def to_image(self, length: Any) -> Any: ...
    def from_image(self, length: Any) -> Any: ...
    def sure_radius(self, reach: Any) -> Any: ...
    def at_most(self, A: Floats, B: Floats) -> Floats: ...


class TreeIndex(Index):
    def __init__(self, metric: Images, X: Floats, rows: Ints | None = None) -> None:
        """Index X[rows], or all of X. Their images are the only copy that is made of them."""
        rows = np.arange(len(X)) if rows is None else rows
        self.metric, self.dtype = metric, X.dtype
        self.X = X.take(rows, axis=0) if metric.rough_images else None  # To measure pairs again.
        like = metric.embed(X[:0])
        n, m = len(rows), like.shape[1]
        images = np.empty((n, m), like.dtype)
        for part in chunks(n, X.shape[1]):
            images[part] = metric.embed(X.take(rows[part], axis=0))
        order, leaves = np.arange(n, dtype=np.int32), np.empty(n, np.int32)
        links, sizes = np.empty((2 * n + 1, 6), np.int32), np.empty((2 * n + 1, 3))
        nodes = ball_tree.grow(metric.kind, frozen(images), order, links, sizes, leaves)
        links, sizes = links[:nodes].copy(), sizes[:nodes].copy()
        self.slots = np.empty(n, np.int32)
        self.slots[order] = np.arange(n, dtype=np.int32)
        links[1:, CENTRE] = self.slots[links[1:, CENTRE]]
        for columns in chunks(m, n):
            images[:, columns] = images[:, columns].take(order, axis=0)
        tags = np.full(n, ANY, np.int32)
        self.tree = Tree(metric.kind, frozen(images), links, sizes, tags, np.zeros(n), leaves)
        self.order = np.append(order, np.int32(-1))  # So that slot -1 is position -1.
        self._step = 8 + m / 12  # Nanoseconds for one distance in a search.
        self._screening = n * (m + 40) / 150  # And for screening every row against one query.
        self._patience = max(_LEAST_PATIENCE, _PATIENCE_VALUES // m)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling may lose or set the read-only flag, which is part of a kernel's signature.
        kind, images, *rest = state["tree"]
        arrays: list[Any] = [np.require(array, requirements="W") for array in rest]
        self.__dict__.update(state, tree=Tree(kind, frozen(images), *arrays))

    def _images(self, Q: Floats) -> Floats:
        return self.metric.embed(np.asarray(Q, self.dtype))

    def _queries(self, images: Floats, bound: Any, codes: Any, room: int = 0) -> Queries:
        n, removed = len(images), np.empty((1 + room, 2), np.int32)
        codes, scores = np.full(n, codes, np.int32), np.full(n, bound, np.float64)
        (found, work), removed[0] = np.empty((2, n), np.int32), 0
        return Queries(images, codes, scores, found, np.empty(n, np.bool_), work, removed)

    def _search(self, queries: Queries, mode: int, patience: int) -> None:
        worst = min(patience, len(self.slots))
        cost = self._step * min(worst, 32 + worst / 16)
        parallel.run(search, len(queries.X), cost, self.tree, mode, patience, queries)

    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        queries = self._queries(self._images(Q), sign * self.metric.to_image(bound), codes)
        repaid = len(Q) >= _BRUTE_QUERIES and queries.X.shape[1] >= _BRUTE_COLUMNS
        screens = repaid and self.tree.kind == EUCLIDEAN
        patience = _DESCENT + int(self._screening / self._step * _TREE_SHARE)
        self._search(queries, NEAREST if sign > 0 else FARTHEST, patience if screens else _ENDLESS)
        plain = self.metric.plain
        if queries.unfinished.any() and not finish_search(plain, self.tree, queries, sign):
            queries = self._queries(self._images(Q), sign * self.metric.to_image(bound), codes)
            self._search(queries, NEAREST if sign > 0 else FARTHEST, _ENDLESS)
        lengths = np.where(queries.found < 0, bound, self.metric.from_image(sign * queries.scores))
        return Found(self.order.take(queries.found), lengths)

    def tag(self, positions: Ints, tags: Ints | int) -> None:
        slots = self.slots[positions]
        self.tree.tags[slots] = tags
        ball_tree.refresh(self.tree, np.sort(slots))

    def set_reach(self, reach: Floats) -> None:
        self.reach = reach
        self.tree.reach[self.slots] = self.metric.sure_radius(reach)
        ball_tree.refresh(self.tree, np.arange(len(reach), dtype=np.int32))
        # In few columns, hashed grids of about one reach a cell answer most queries first.
        self._grids: list[tuple[float, Ints]] = []
        coarser = math.inf if self.tree.X.shape[1] <= GRID_COLUMNS else 0.0
        for side in np.quantile(self.tree.reach, _GRID_REACHES, method="lower").tolist():
            if 1 / RANGE < side < coarser / _FINER:
                coarser, cells = side, np.zeros(2 << len(reach).bit_length(), np.int32)
                self._grids.append((_CELLS_A_REACH / side, cells))
                fill_grid(self.tree, *self._grids[-1])

    def _some_slot(self, images: Floats, grids: Sequence[tuple[float, Ints]]) -> Ints:
        """A slot that reaches each query: from the first grid that has one, or else the tree."""
        if grids:
            found = np.empty(len(images), np.int32)
            parallel.run(try_grid, len(images), 8, self.tree, *grids[0], images, found)
            missed = np.flatnonzero(found < 0)
            found[missed] = self._some_slot(frozen(images.take(missed, axis=0)), grids[1:])
            return found
        queries = self._queries(images, math.ulp(0), GONE)  # Below that is at most 0.
        self._search(queries, FIRST, _FIRST_PATIENCE * self._patience)
        return queries.found

    def reaching(self, Q: Floats) -> Ints:
        found = self._some_slot(self._images(Q), self._grids)
        positions = self.order.take(found)
        if self.X is not None:
            hits = np.flatnonzero(positions >= 0)
            ends = positions[hits]
            positions[hits[~(self.metric.at_most(Q[hits], self.X[ends]) <= self.reach[ends])]] = -1
        return positions

    def may_reach(self, Q: Floats, extra: Any, codes: Any) -> Bools:
        """False where no row's reach, lengthened by `extra`, gets to a query."""
        queries = self._queries(self._images(Q), np.nextafter(extra, np.inf), codes)
        self._search(queries, FIRST, self._patience)
        return (queries.found >= 0) | queries.unfinished

    def remove_within(self, Q: Floats, code: int, reach: float) -> Ints:
        radius = math.nextafter(self.metric.sure_radius(reach), math.inf)
        queries = self._queries(self._images(Q), radius, code, len(self.slots))
        tags = self.tree.tags if self.X is None else self.tree.tags.copy()
        removed, low, patience = queries.removed, 0, self._patience + _SHARED_PATIENCE // len(Q)
        while low < len(Q):
            had, high = removed[0, 0], min(low + max(_LEAST_BATCH, low // 2), len(Q))
            search.block(low, high, self.tree, REMOVE, patience, queries)
            unfinished = int(np.count_nonzero(queries.unfinished[low:high]))
            self.truncated = self.truncated or unfinished > 0
            if 2 * (removed[0, 0] - had) < unfinished > (high - low) / 2:
                break  # The other queries would mostly give up too, with little to show.
            low = high
        owners, slots = removed[1 : 1 + removed[0, 0]].T
        positions = self.order[slots]
        if self.X is None or not len(positions):
            return positions
        sure = self.metric.at_most(Q[owners], self.X[positions]) <= reach
        self.tag(positions[~sure], tags[slots[~sure]])
        return positions[sure]
