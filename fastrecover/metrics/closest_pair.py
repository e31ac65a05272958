"""The exact closest pairs between groups of rows that need not fit in memory, by branch and bound.

Rows are read in pieces, and each piece is indexed and searched by the others. Before that, balls
about a sample of each group rule out the rows that are too far from any other group to matter. A
row is dropped only when the triangle inequality shows that it is in no closer pair.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastrecover.metrics.neighbours import Index
from fastrecover.metrics.pseudometrics import Metric, TreeMetric
from fastrecover.metrics.tree_index import GRID_COLUMNS, TreeIndex
from fastrecover.parallel import slices
from fastrecover.points import Points
from fastrecover.points.groups import first_equal, row_type
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.rows import fingerprints

_PIECE_BYTES = 2**25  # With its index, a piece takes a few times this.
_SAMPLE = 2048  # Rows whose closest pair is a good first bound, and is quick to find.
_LEAST_SAMPLE = 8  # Of each group, when there are very many.
_FEW = 128  # A group no larger is not searched for repeats.
_BALLS = (1, 16, 256, 256, 1024)  # For each group, in successive rounds of narrowing.
_STRIDES = (401, 20, 1)  # A few queries go first, so that the others have a bound to prune with.
_WORTH_BALLS = 8  # Times `_SAMPLE`. A smaller piece is quicker to search whole.
_BALL_QUANTILE = 0.9  # Balls of twice this quantile of a sample's spacing cover most other rows.


class RowPair(NamedTuple):
    """Two rows and their distance. The rows are -1 if there is no pair."""

    length: float
    first: int
    second: int


class Piece(NamedTuple):
    """Rows in memory: their numbers, their groups' codes, and their images."""

    numbers: Ints
    codes: Ints
    X: Floats

    def some(self, which: Any) -> "Piece":
        X = self.X[which] if isinstance(which, slice) else self.X.take(which, axis=0)
        return Piece(self.numbers[which], self.codes[which], X)


@dataclass(frozen=True)
class RowGroups:
    """Groups of rows of the points, each with a code. They are read as images under `metric`."""

    points: Points
    metric: Metric
    groups: Sequence[tuple[int, Ints | range]]

    def __len__(self) -> int:
        return sum(len(numbers) for _, numbers in self.groups)

    @property
    def piece_size(self) -> int:
        return max(2, _PIECE_BYTES // (8 * self.points.m + 32))  # 32 for its place in an index.

    def pieces(self) -> Iterator[Piece]:
        """All the rows in order. The same pieces come every time."""
        parts: list[tuple[int, Ints | range]] = []
        room = self.piece_size
        for code, numbers in self.groups:
            while len(numbers):
                parts.append((code, numbers[:room]))
                numbers, room = numbers[room:], room - len(parts[-1][1])
                if not room:
                    yield self._read(parts)
                    parts, room = [], self.piece_size
        if parts:
            yield self._read(parts)

    def _read(self, parts: Sequence[tuple[int, Ints | range]]) -> Piece:
        numbers = np.concatenate([_as_array(part) for _, part in parts])
        codes = np.array([code for code, _ in parts], np.int32).repeat([len(p) for _, p in parts])
        return Piece(numbers, codes, self.metric.embed(self.points.take(numbers)))

    def sample(self, size: int) -> Self:
        """About `size` rows of each group, evenly spaced."""
        groups = [(code, numbers[:: 1 + len(numbers) // size]) for code, numbers in self.groups]
        return replace(self, groups=groups)

    def distinct(self) -> Self:
        """Without most repeats within each group. They tie, and no bound prunes a tie."""
        return replace(self, groups=[(code, self._thin(numbers)) for code, numbers in self.groups])

    def _thin(self, numbers: Ints | range) -> Ints | range:
        size, before = self.piece_size, 2 * len(numbers)
        while _FEW < len(numbers) <= before / 2:
            # By the birthday bound, this sample has about 2 (r - 1) repeats if rows come r times.
            count = min(size, 2 * math.isqrt(len(numbers)))
            drawn = np.random.default_rng(0).choice(len(numbers), count, replace=False)
            probe = [numbers[at] for at in drawn.tolist()]
            if len(self._firsts(np.array(probe))) == count:
                break
            before = len(numbers)
            numbers = np.concatenate([self._firsts(numbers[part]) for part in slices(before, size)])
        return numbers

    def _firsts(self, numbers: Ints | range) -> Ints:
        X = self.points.take(_as_array(numbers))
        return _as_array(numbers)[first_equal(X, fingerprints(X)) == np.arange(len(X))]

    def where(self, keep: Bools) -> Self:
        """At least the rows for which `keep`, which is in the order of `pieces`, is true.

        Among many rows, a group that would not halve stays whole, which bounds the memory.
        """
        groups, low = [], 0
        for code, numbers in self.groups:
            chosen, low = keep[low : low + len(numbers)], low + len(numbers)
            if 2 * np.count_nonzero(chosen) > len(numbers) and len(keep) > self.piece_size:
                groups.append((code, numbers))
            elif chosen.any():
                groups.append((code, _as_array(numbers)[chosen]))
        return replace(self, groups=groups)


def _as_array(numbers: Ints | range) -> Ints:
    if not isinstance(numbers, range):
        return numbers
    return np.arange(numbers.start, numbers.stop, numbers.step, dtype=row_type(numbers.stop))


class _Nearest:
    """For each code, the nearest pair so far of a query with that code and a target without it."""

    def __init__(self, metric: Metric, count: int) -> None:
        self.metric = metric
        self.lengths, self.ends = np.full(count, np.inf), np.full((count, 2), -1)

    def search(self, queries: RowGroups, targets: RowGroups) -> None:
        alone = queries is targets and len(targets) <= targets.piece_size
        for held in targets.pieces():
            if alone and isinstance(self.metric, TreeMetric):
                held = self._boundary_rows(self.metric, held)
            index = self.metric.index(held.X)
            index.tag(np.arange(len(held.X)), held.codes)
            for probes in [held] if alone else queries.pieces():
                for step in _STRIDES if len(probes.X) > _SAMPLE else (1,):
                    self._probe(index, held, probes.some(slice(None, None, step)))

    def _probe(self, index: Index, held: Piece, probes: Piece) -> None:
        numbers, codes, Q = probes
        found, lengths = index.nearest(Q, self.lengths[codes], codes)
        hits = np.flatnonzero(found >= 0)
        np.minimum.at(self.lengths, codes[hits], lengths[hits])
        hits = hits[lengths[hits] == self.lengths[codes[hits]]]
        hits = hits[np.unique(codes[hits], return_index=True)[1]]
        self.ends[codes[hits]] = np.c_[numbers[hits], held.numbers[found[hits]]]

    def _boundary_rows(self, metric: TreeMetric, piece: Piece) -> Piece:
        """The rows that may be in a better pair. In few dimensions, most lie deep in a group.

        A sample's small balls stand for the rows inside them, and the other rows for themselves.
        """
        if piece.X.shape[1] > GRID_COLUMNS or len(piece.X) < _WORTH_BALLS * _SAMPLE:
            return piece
        sampled = np.arange(0, len(piece.X), len(piece.X) // _SAMPLE)
        centres = piece.some(sampled)
        index, own = TreeIndex(metric, centres.X), np.arange(len(centres.X))
        index.tag(own, own)
        spacings = np.sort(index.nearest(centres.X, codes=own).distances)
        radius = 2 * spacings[int(len(own) * _BALL_QUANTILE)]
        index.set_reach(np.full(len(own), radius))
        balls = index.reaching(piece.X)
        loose = np.flatnonzero((balls < 0) | (centres.codes.take(balls) != piece.codes))
        balls[loose] = len(own) + np.arange(len(loose))
        units = piece.some(np.concatenate([sampled, loose]))
        radii = np.repeat([radius * (1 + ROOM), 0.0], [len(own), len(loose)])
        index = TreeIndex(metric, units.X)
        index.tag(np.arange(len(radii)), units.codes)
        for step in _STRIDES[1:]:
            self._probe(index, units, units.some(slice(None, None, step)))
        longer = radii + self.lengths[units.codes] * (1 + ROOM)
        index.set_reach(radii)
        keep = index.may_reach(units.X, longer, units.codes)
        index.set_reach(longer)
        keep |= index.may_reach(units.X, radii, units.codes)
        keep[balls[0]] = True  # An index needs a row.
        return piece.some(np.flatnonzero(keep.take(balls)))

    def narrow(
        self, metric: TreeMetric, queries: RowGroups, targets: RowGroups, balls: int
    ) -> tuple[RowGroups, RowGroups]:
        """Drop the rows that are too far from balls around the other side to improve any pair."""
        size = _LEAST_SAMPLE + min(_SAMPLE, targets.piece_size) // len(targets.groups)
        self.search(queries.sample(size), targets.sample(size))
        cover = _cover(metric, targets, balls, np.zeros(len(self.lengths)))
        keep = [cover.may_reach(Q, self.lengths[codes], codes) for _, codes, Q in queries.pieces()]
        queries = queries.where(np.concatenate(keep))
        if not len(queries):
            return queries, replace(targets, groups=[])
        cover = _cover(metric, queries, balls, self.lengths)
        keep = [cover.may_reach(X, 0.0, codes) for _, codes, X in targets.pieces()]
        return queries, targets.where(np.concatenate(keep))


def _cover(metric: TreeMetric, rows: RowGroups, balls: int, extra: Floats) -> TreeIndex:
    """An index of a few rows of each group, which between them reach its `extra` beyond it."""
    centres, codes, reaches = [], [], []
    for group in rows.groups:
        own = replace(rows, groups=[group])
        X = next(own.sample(balls).pieces()).X
        index, radii = metric.index(X), np.zeros(len(X))
        for piece in own.pieces():
            found, lengths = index.nearest(piece.X)
            np.maximum.at(radii, found, lengths)
        centres.append(X)
        codes.append(np.full(len(X), group[0]))
        reaches.append((radii + extra[group[0]]) * (1 + ROOM))
    cover = TreeIndex(metric, np.concatenate(centres))
    cover.tag(np.arange(len(cover.slots)), np.concatenate(codes))
    cover.set_reach(np.concatenate(reaches))
    return cover


def closest_pairs(queries: RowGroups, targets: RowGroups) -> list[RowPair]:
    """For each code, the nearest pair of a query with that code and a target without it."""
    metric, sides = queries.metric, (queries.points, targets.points)
    plain = metric.plain
    nearest = _Nearest(plain, 1 + max(code for code, _ in [*queries.groups, *targets.groups]))
    for balls in _BALLS:
        many = min(len(queries), len(targets)) > targets.piece_size
        if many and isinstance(plain, TreeMetric):
            balls = min(balls, 1 + targets.piece_size // len(targets.groups))
            queries, targets = nearest.narrow(plain, queries, targets, balls)
    nearest.search(queries, targets)
    real = nearest.ends[:, 0] >= 0
    ends = [points.take(rows) for points, rows in zip(sides, nearest.ends[real].T, strict=True)]
    nearest.lengths[real] = metric.paired(*ends)
    return list(map(RowPair, nearest.lengths.tolist(), *nearest.ends.T.tolist()))
