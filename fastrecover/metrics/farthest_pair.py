"""The exact farthest pair among rows that need not fit in memory.

Under a true metric, two rows are no farther apart than the sum of their radii about any centre.
That leaves few rows to search, and each of those few partners.
"""

from itertools import islice

import numpy as np

from fastrecover.metrics.closest_pair import Piece, RowGroups, RowPair
from fastrecover.metrics.pseudometrics import Metric, TreeMetric
from fastrecover.tolerances import ROOM
from fastrecover_kernels.jit import Floats
from fastrecover_kernels.metric.ball_tree import GONE

_FEW = 128  # Up to this many rows, trying all pairs is quickest.
_SAMPLE = 1024  # Rows from which a centre is chosen. Any centre is safe.
_FIRST_BAND, _BANDS = 32, 8  # The outermost queries set a bound, and each later band raises it.


def farthest_pair(rows: RowGroups) -> RowPair:
    """The two rows farthest apart. A single row is paired with itself."""
    metric, search = rows.metric, _FarthestPair(rows.metric.plain)
    if len(rows) <= min(_FEW, rows.piece_size):
        search.try_all(*[next(rows.pieces())] * 2)
    else:
        if isinstance(search.metric, TreeMetric):
            rows = search.narrow(rows)
        for number, held in enumerate(rows.pieces()):
            search.search(held, held)
            for probes in islice(rows.pieces(), number):
                search.search(probes, held)
    ends = sorted(search.best[1:])
    X = rows.points.take(np.array(ends, np.int64))
    return RowPair(float(metric.paired(X[:1], X[1:])[0]), *map(int, ends))


class _FarthestPair:
    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.best = RowPair(-1.0, -1, -1)
        self.centre: Floats | None = None

    def _offer(self, length: float, first: int, second: int) -> None:
        if length > self.best.length:
            self.best = RowPair(float(length), int(first), int(second))

    def try_all(self, a: Piece, b: Piece) -> tuple[int, int]:
        lengths = self.metric.between(a.X, b.X)
        i, j = divmod(int(lengths.argmax()), len(b.X))
        self._offer(lengths[i, j], a.numbers[i], b.numbers[j])
        return i, j

    def _double_sweep(self, piece: Piece, start: int) -> tuple[int, int]:
        """Go to the row farthest from one, and to the farthest from that."""
        far = self.try_all(piece, piece.some([start]))[0]
        return far, self.try_all(piece, piece.some([far]))[0]

    def _radii(self, X: Floats) -> Floats:
        if self.centre is None:
            return np.full(len(X), np.inf)
        return self.metric.between(X, self.centre)[:, 0] * (1 + ROOM)

    def narrow(self, rows: RowGroups) -> RowGroups:
        """Choose a centre, and keep the rows far enough from it to be in a wider pair."""
        sample = next(rows.sample(_SAMPLE).pieces())
        a, b = self._double_sweep(sample, 0)
        X = sample.X
        mean = np.full(len(X), 1 / len(X)) @ X
        centres = np.array([mean, X[a] / 2 + X[b] / 2, X[0]], X.dtype)
        self.centre = centres[self.metric.between(centres, X).max(axis=1).argmin(), None]
        whole, most = list(rows.pieces()) if len(rows) <= rows.piece_size else [], 0.0
        for piece in whole or rows.pieces():
            radii = self._radii(piece.X)
            most = max(most, float(radii.max()))
            outer = np.flatnonzero(radii >= min(self.best.length - most, float(radii.max())))
            self._double_sweep(piece.some(outer), int(radii[outer].argmax()))
        each = [radii] if whole else (self._radii(piece.X) for piece in rows.pieces())
        return rows.where(np.concatenate([radii + most > self.best.length for radii in each]))

    def search(self, probes: Piece, held: Piece) -> None:
        """Try the queries in bands from the outermost in, and drop partners that are too near."""
        same, radii, partners = probes is held, self._radii(probes.X), self._radii(held.X)
        if len(probes.X) * len(held.X) <= _FEW**2:
            self.try_all(probes, held)
            return
        index = self.metric.index(held.X)
        live, order = np.ones(len(held.X), np.bool_), np.argsort(-radii, kind="stable")
        for band in [order[:_FIRST_BAND], *np.array_split(order[_FIRST_BAND:], _BANDS)]:
            if not len(band):
                continue
            central = live & (partners + radii[band[0]] <= self.best.length)
            index.tag(np.flatnonzero(central), GONE)
            live &= ~central
            if not live.any():
                break
            found, lengths = index.farthest(probes.X[band], self.best.length)
            at = lengths.argmax()
            self._offer(lengths[at], probes.numbers[band[at]], held.numbers[found[at]])
            if same:
                index.tag(band, GONE)
                live[band] = False
