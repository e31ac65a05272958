"""Exact farthest and nearest pairs among rows that need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastrecover.geometry.metrics import Metric
from fastrecover.points import Points
from fastrecover_kernels.jit import Floats, Ints

_PIECE_BYTES = 2**26


class Pair(NamedTuple):
    length: float
    first: int
    second: int


@dataclass(frozen=True)
class Rows:
    """Some rows of the points. `codes`, if given, has one for every row of the points."""

    points: Points
    numbers: Ints | range
    codes: Ints | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def pieces(self) -> Iterator[tuple[Ints, Floats]]:
        size = max(1, _PIECE_BYTES // (8 * self.points.m + 48))
        for low in range(0, len(self), size):
            part = self.numbers[low : low + size]
            if isinstance(part, range):
                part = np.arange(part.start, part.stop, part.step)
            yield part, self.points.take(part)


def widest(metric: Metric, rows: Rows) -> Pair:
    best = Pair(-1.0, 0, 0)
    for held, X in rows.pieces():
        index = metric.index(X)
        for asked, Q in rows.pieces():
            for wave in (slice(0, None, 257), slice(None)):
                found, lengths = index.farthest(Q[wave], best.length)
                at = int(lengths.argmax())
                if found[at] >= 0:
                    best = Pair(float(lengths[at]), int(asked[wave][at]), int(held[found[at]]))
    return best


def closest(metric: Metric, queries: Rows, targets: Rows, count: int) -> list[Pair]:
    """For each of `count` codes, the nearest pair of a query with it and a target without it."""
    best, ends = np.full(count, np.inf), np.full((count, 2), -1)
    for held, X in targets.pieces():
        index = metric.index(X)
        if targets.codes is not None:
            index.tag(np.arange(len(held)), targets.codes[held])
        for asked, Q in queries.pieces():
            codes = (
                np.zeros(len(asked), np.int32) if queries.codes is None else queries.codes[asked]
            )
            for wave in (slice(0, None, 257), slice(None)):
                found, lengths = index.nearest(Q[wave], best[codes[wave]], codes[wave])
                hits = np.flatnonzero(found >= 0)
                hits = hits[np.argsort(-lengths[hits], kind="stable")]
                best[codes[wave][hits]] = lengths[hits]
                ends[codes[wave][hits]] = np.column_stack([asked[wave][hits], held[found[hits]]])
    return [Pair(length, *pair) for length, pair in zip(best.tolist(), ends.tolist(), strict=True)]
