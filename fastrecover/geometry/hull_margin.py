"""The exact convex hull margin of a labelling, by column generation and cutting planes.

Each foreign row carries a lower bound on its level in a cluster's hull, its floor. A row is dropped
only once its floor reaches the least level found, so no LP is ever solved on a whole cluster.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import Frame, check_width, unit_scale
from fastrecover.geometry.level import Levels, settled
from fastrecover.geometry.margin import Margin
from fastrecover.points import ArrayPoints, complete_points
from fastrecover.points.groups import rows_by_code
from fastrecover.points.labels import encode_labels
from fastrecover.threads import serial_blas
from fastrecover.tolerances import LEVEL_GAP, MEASURING
from fastrecover.validation import as_n_jobs
from fastrecover_kernels.jit import Floats, Ints

_CHUNK_VALUES, _CHUNK_ROWS = 2**20, 2**16  # The most that are read at once, to bound the memory.
_FIRST_VERTICES = 512  # Enough for a good first direction, and few enough for a quick LP.
_BATCH, _LARGEST_BATCH = 8, 128  # LPs solved for each read of the cluster. It doubles.


def hull_margin(X: Any, labels: Any, *, n_jobs: int | None = None) -> Margin:
    """The convex hull margin: the least level of a foreign point in any cluster's hull.

    Parameters
    ----------
    X : array or memory map of shape (n, m)
    labels : one hashable for each row

    Returns
    -------
    Margin
        A witness is the foreign row, then the rows of the cluster whose weights give its level.

    Examples
    --------
    >>> margin = hull_margin([[0], [2], [3], [7]], ["a", "a", "b", "b"])
    >>> round(margin.gamma, 9), margin.cluster, margin.witness
    (0.25, 'b', (1, 2, 3))
    """
    with parallel.limit(as_n_jobs(n_jobs)), serial_blas():
        points, classes, members = read_clusters(X, labels)
        low, high = bounding_boxes(points, members)
        levels, witnesses = {}, {}
        for c, rows in enumerate(members):
            # Each column is a direction, so the gaps between boxes bound the levels below.
            with np.errstate(all="ignore"):
                lows, highs = np.array([low, high]) * unit_scale(low[c], high[c])
                gaps = np.maximum(lows - highs[c], lows[c] - highs)
                floors = np.where(gaps > 0, gaps / (highs[c] - lows[c]), 0.0).max(axis=1)
            search = _Search(points, rows)
            for other in floors.argsort().tolist():
                if floors[other] >= search.level:
                    break
                if other != c:
                    search.among(members[other])
            levels[classes[c]], witnesses[classes[c]] = search.level, search.witness
    return Margin(levels, witnesses)


def read_clusters(X: Any, labels: Any) -> tuple[ArrayPoints, list[Hashable], list[Ints]]:
    """Validate a labelling whose hulls are to be compared: the points, labels and their rows."""
    given = complete_points(X)
    points = given if isinstance(given, ArrayPoints) else ArrayPoints(X)
    check_width(points.m, "X")
    codes, classes = encode_labels(labels, points)
    points.validate()
    return points, classes, rows_by_code(codes, len(classes))


def bounding_boxes(points: ArrayPoints, members: Sequence[Ints]) -> tuple[Floats, Floats]:
    """The low and the high corner of each cluster."""
    low, high = (np.full((len(members), points.m), start) for start in (np.inf, -np.inf))
    for c, rows in enumerate(members):
        for _, X in _chunks(points, rows):
            low[c], high[c] = np.minimum(low[c], X.min(axis=0)), np.maximum(high[c], X.max(axis=0))
    return low, high


def _chunks(points: ArrayPoints, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
    for part in parallel.slices(len(rows), min(_CHUNK_ROWS, _CHUNK_VALUES // points.m)):
        yield rows[part], points.take(rows[part])


class _Search:
    """The least level of foreign rows in one cluster.

    The LP over a few of its vertices bounds a row's level above. The LP's direction, measured
    against the whole cluster, bounds every row's level below, and finds the vertices to add.
    """

    def __init__(self, points: ArrayPoints, members: Ints) -> None:
        self.points, self.members = points, members
        self.level = np.inf
        self.witness: tuple[int, ...] = ()
        self._use(members[:: 1 + len(members) // _FIRST_VERTICES])
        while len(off_span := self._measure_radius()):
            self._use(np.append(self.vertices, off_span))
        self._ball = self.frame  # In it, the cluster lies within `_radius` of the origin.

    def _use(self, vertices: Ints) -> None:
        self.vertices = vertices
        self.frame = Frame(self.points.take(vertices), flatness=MEASURING)

    def _measure_radius(self) -> Ints:
        """Find the cluster's radius in the frame, or some of its rows off the frame's hull."""
        self._radius = 0.0
        for rows, X in _chunks(self.points, self.members):
            norms = self.frame.locate(X)[1]
            off_span = np.setdiff1d(rows[np.isinf(norms)], self.vertices)
            if len(off_span):
                return off_span[:_FIRST_VERTICES]
            self._radius = max(self._radius, float(norms[norms < np.inf].max(initial=0)) ** 0.5)
        return self.members[:0]

    def among(self, foreign: Ints) -> None:
        """Lower `level` to the least among these rows."""
        # Each refinement reads the whole cluster, so it waits for a chunk's worth of candidates.
        rows, floors = foreign[:0], np.empty(0)
        for part, X in _chunks(self.points, foreign):
            below = np.maximum(np.sqrt(self._ball.locate(X)[1]) / (self._radius or 1.0) - 1, 0) / 2
            kept = below < self._cutoff()
            rows, floors = np.append(rows, part[kept]), np.append(floors, below[kept])
            if len(rows) >= len(part) or part[-1] == foreign[-1]:
                self._settle(rows, floors)
                rows, floors = rows[:0], floors[:0]

    def _settle(self, rows: Ints, floors: Floats) -> None:
        X, left, batch = self.points.take(rows), np.arange(len(rows)), _BATCH
        while len(left := left[floors[left] < self._cutoff()]):
            left = left[floors[left].argsort(kind="stable")]
            self._refine(rows, X, left, floors, batch)
            batch = min(2 * batch, _LARGEST_BATCH)

    def _cutoff(self) -> float:
        """A row with a floor this high cannot lower `level` by more than the LP's own gap."""
        return self.level * (1 - 2 * LEVEL_GAP) - 2 * LEVEL_GAP

    def _refine(self, rows: Ints, X: Floats, left: Ints, floors: Floats, batch: int) -> None:
        """Solve the first rows that are `left`, and raise the `floors` of them all."""
        frame, first = self.frame, left[:batch]
        bounds = Levels(frame).bound(frame.locate(X, first)[0], certify=True)
        levels = settled(bounds.lower, bounds.upper)
        best = int(levels.argmin())
        if levels[best] < self.level:
            support = self.vertices[bounds.bases[best, np.abs(bounds.weights[best]) > LEVEL_GAP]]
            self.level = float(levels[best]) if levels[best] > LEVEL_GAP else 0.0
            self.witness = (int(rows[first[best]]), *sorted(support.tolist()))
        if not self.level:
            return
        normals = frame.normals(bounds.directions)
        (low, high), extreme = self._support(normals)
        heights = frame.offsets(X[left]) @ normals.T
        beyond = np.maximum(heights - high, low - heights) / (high - low)
        floors[left] = np.maximum(floors[left], beyond.max(axis=1))
        missing = ~np.isin(extreme, self.vertices)
        floors[first[~missing.any(axis=0)]] = np.inf  # No vertex could lower these levels.
        if missing.any():
            self._use(np.union1d(self.vertices, extreme[missing]))

    def _support(self, normals: Floats) -> tuple[Floats, Ints]:
        """The cluster's least and greatest height along each normal, and the rows there."""
        heights, owners, each = [], [], np.arange(len(normals))
        for rows, X in _chunks(self.points, self.members):
            along = normals @ self.frame.offsets(X).T
            ends = np.array([along.argmin(axis=1), along.argmax(axis=1)])
            heights.append(along[each, ends] * [[-1], [1]])
            owners.append(rows[ends])
        extreme = np.take_along_axis(np.array(owners), np.argmax(heights, axis=0)[None], 0)[0]
        return np.max(heights, axis=0) * [[-1], [1]], extreme
