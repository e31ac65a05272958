"""Searching a fixed set of rows under a metric. Get an index from `Metric.index(X)`.

An index answers by position in X, and -1 means "none". Rows may be tagged: a search with a code
passes over the rows tagged with it, and every search passes over those tagged `GONE`. A row may
also have a reach, a radius of its own, and then reaches the queries within it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastrecover.parallel import slices
from fastrecover_kernels.jit import Floats, Ints
from fastrecover_kernels.metric.ball_tree import ANY, GONE

_CHUNK_VALUES = 2**21  # The most values or distances in any temporary array: 16 MB.
_ROWS_A_TRY = 16  # A query that needs any one row in reach tries so many at a time.


def chunks(count: int, width: int) -> list[slice]:
    """Cuts `count` items of `width` values each into at least one slice, small enough to copy."""
    return slices(count, _CHUNK_VALUES // max(width, 1))


class Distances(Protocol):
    """What an exhaustive search needs of a `Metric`."""

    def between(self, A: Floats, B: Floats) -> Floats: ...
    def paired(self, A: Floats, B: Floats) -> Floats: ...


class Found(NamedTuple):
    positions: Ints
    distances: Floats


class Index(ABC):
    """`nearest`, `farthest` and `reaching` may run on several threads at once. It pickles."""

    truncated = False
    """Whether `remove_within` has given up on a search, and so may have missed rows."""

    def nearest(self, Q: Floats, below: Any = np.inf, codes: Any = GONE) -> Found:
        """Each query's nearest row, if it is nearer than `below`. If not, `below` comes back."""
        return self._extreme(Q, 1, below, codes)

    def farthest(self, Q: Floats, above: Any = -np.inf) -> Found:
        """Each query's farthest row, if it is farther than `above`."""
        return self._extreme(Q, -1, above, GONE)

    @abstractmethod
    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        """The row of least `sign` times its distance."""

    @abstractmethod
    def tag(self, positions: Ints, tags: Ints | int) -> None:
        """Tag rows with a code, `ANY` (as they all start) or `GONE`."""

    @abstractmethod
    def set_reach(self, reach: Floats) -> None:
        """Give each row the distance up to which it reaches, for `reaching`."""

    @abstractmethod
    def reaching(self, Q: Floats) -> Ints:
        """For each query, some row that surely reaches it. One hard to find may be missed."""

    @abstractmethod
    def remove_within(self, Q: Floats, code: int, reach: float) -> Ints:
        """The rows surely within `reach` of some query. They are `GONE` afterwards."""


class ScanIndex(Index):
    """Tries every pair, so it needs nothing of the distance but its values."""

    def __init__(self, metric: Distances, X: Floats) -> None:
        self.metric, self.X = metric, X
        self.tags = np.full(len(X), ANY, np.int32)

    def _live(self, code: int = GONE) -> Ints:
        return np.flatnonzero((self.tags != GONE) & (self.tags != code))

    def _extreme(self, Q: Floats, sign: int, bound: Any, codes: Any) -> Found:
        positions, scores = np.full(len(Q), -1), sign * np.full(len(Q), bound, np.float64)
        codes = np.broadcast_to(codes, len(Q))
        for code in np.unique(codes).tolist():
            queries, live = np.flatnonzero(codes == code), self._live(code)
            if not len(live):
                continue
            rows = self.X[live]
            for part in (queries[chunk] for chunk in chunks(len(queries), len(live))):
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

    def reaching(self, Q: Floats) -> Ints:
        return self._match(Q, self.X, self.reach)

    def remove_within(self, Q: Floats, code: int, reach: float) -> Ints:
        live = self._live(code)
        taken = live[self._match(self.X[live], Q, np.full(len(Q), reach)) >= 0]
        self.tags[taken] = GONE
        return taken

    def _match(self, Q: Floats, rows: Floats, reach: Floats) -> Ints:
        """For each query, one of `rows` that reaches it. A query that has one tries no more."""
        found, left = np.full(len(Q), -1), np.arange(len(Q))
        strides = -(-len(rows) // _ROWS_A_TRY)
        for first in range(strides):  # Each try is spread over the rows, to cover the most.
            part = np.arange(first, len(rows), strides)
            for some in (left[chunk] for chunk in chunks(len(left), _ROWS_A_TRY + Q.shape[1])):
                near = self.metric.between(Q[some], rows[part]) <= reach[part]
                hit = near.any(axis=1)
                found[some[hit]] = part[near[hit].argmax(axis=1)]
            left = left[found[left] < 0]
            if not len(left):
                break
        return found
