"""The proved rows that are likeliest to be wrong, were the assumption overstated.

A closure that floods too far takes in rows that stand apart from the cluster: beyond its edge, or
across a gap that a smaller gamma would not have bridged, as at the centre of a ring.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from fastrecover.geometry.frame import Frame
from fastrecover.learning.ledges import ledges
from fastrecover.metrics.pseudometrics import EUCLIDEAN, Metric, TreeMetric
from fastrecover.points import Codes, Points, TopK
from fastrecover.points.groups import rows_by_code
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.learning.spanning import join_order

_MARKS, _SLOW_MARKS, _COARSE_MARKS = 1024, 192, 32  # Sampled rows of one cluster.
_SAMPLE_VALUES = 2**23
_WHOLE = 2**16  # Up to this many rows, the sample is all of them.
_OUTLIERS = 16
_HUDDLE = 8  # The largest tight group that is looked for.
_HUDDLERS = 384
_SIDED = 6  # The most columns in which a sample shows a cluster's sides.
_SIDES = 640  # Tried in all.
_WHITENED = 64  # The most columns in which a sample gives a usable covariance.
_COARSE = 0.2  # A sample with gaps of this share of its width shows only gross strays.
_TAIL = 0.01


class _Portrait:
    """A uniform sample of one cluster, against which its other rows are scored.

    Each sampled row stands for `weight` rows. With no metric, distances are whitened.
    """

    def __init__(self, rows: Ints, X: Floats, metric: Metric | None, weight: float) -> None:
        self.metric = metric or EUCLIDEAN
        most = _MARKS if isinstance(self.metric, TreeMetric) else _SLOW_MARKS
        self.rows, self.strays = rows[:most], most // 3
        # Enough strays to fill the holes between the marks, so that those are not taken for gaps.
        self._stray_share = float(np.clip(self.strays / (weight * len(X)), _TAIL, 0.5))
        self.frame = Frame(X, rounds=1) if X.shape[1] <= min(_WHITENED, len(X) // 4) else None
        self.whitens = metric is None and self.frame is not None and self.frame.rank > 0
        marks, norms = self._look(X, np.arange(len(X)))
        self.usual_norm = np.quantile(norms, [0.9, 1 - _TAIL])
        width = self.metric.between(marks[:1], marks[:most]).max()
        self._mark(marks[:most])
        # Neighbours are looked for only in a sample that is the whole cluster.
        self._near = self.reach / 2 if weight <= 1 and most == _MARKS else 0.0
        if self.reach > _COARSE * width:
            self._mark(marks[:_COARSE_MARKS])

    def _mark(self, marks: Floats) -> None:
        """Index the marks, each with the reach that leaves few rows of the cluster unreached."""
        self.index = self.metric.quick_index(marks)
        own = np.arange(min(len(marks), 256))
        self.index.tag(own, own)
        gaps = self.index.nearest(marks[own], codes=own).distances
        self.index.tag(own, -1)
        self.reach = float(np.quantile(gaps, 1 - self._stray_share)) if len(marks) > 1 else 0.0
        self.index.set_reach(np.full(len(marks), self.reach))

    def _look(self, X: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """These rows as the metric takes them, and how far out each lies."""
        if self.frame is None:
            return X.take(rows, axis=0), np.zeros(len(rows))
        Y, norms = self.frame.locate(X, rows)
        if self.whitens:
            return np.clip(Y[:, : self.frame.rank], -1e30, 1e30).astype(np.float32), norms
        return X.take(rows, axis=0), norms

    def shortlist(self, block: Floats, start: int, rows: Ints) -> list[TopK]:
        """The rows furthest from every mark, and those furthest out."""
        seen, norms = self._look(block, rows)
        apart = np.flatnonzero(self.index.reaching(seen) < 0)
        gaps = self.index.nearest(seen[apart]).distances
        out = np.flatnonzero(norms > self.usual_norm[0])
        return [
            TopK.of(start + rows[apart], gaps, self.strays),
            TopK.of(start + rows[out], norms[out], _OUTLIERS),
        ]

    def isolation(self, X: Floats, answered: Bools) -> Floats:
        """For each row, how unusual a step joins it to the answers in a spanning tree."""
        seen = self._look(X, np.arange(len(X)))[0]
        order, steps = join_order(np.minimum(self.metric.between(seen, seen), 1e300), answered)
        # A long step followed by short ones has entered a group, which chance seldom makes.
        entering = np.maximum(steps - np.append(steps[1:], np.inf), 0)
        scores = np.zeros(len(X))
        if steps.any():
            scores[order] = (steps + 2 * entering) / np.quantile(steps[steps > 0], 0.95)
        return scores

    def huddles(self, rows: Ints, X: Floats) -> tuple[Ints, Floats]:
        """Some rows with very near neighbours, and how sharply those stand off from the next."""
        if len(X) <= 2 * _HUDDLE or not self._near:
            return rows[:0], np.empty(0)
        seen, own = self._look(X, np.arange(len(X)))[0], np.arange(len(X))
        index = self.metric.index(seen)
        index.tag(own, own)
        gaps = index.nearest(seen, self._near, own).distances
        close = TopK.of(own, -np.where(gaps > 0, gaps, np.inf), _HUDDLERS)
        close_rows = close.rows[close.scores > -self._near]
        lengths = self.metric.between(seen[close_rows], seen)
        nearest = np.sort(np.partition(lengths, _HUDDLE, axis=1)[:, : _HUDDLE + 1], axis=1)[:, 1:]
        # The chance that s neighbours lie within a share t of the next one's distance is t^(s m).
        jumps: Any = np.diff(np.log(np.maximum(nearest, 1e-300)), axis=1) * np.arange(1, _HUDDLE)
        return rows[close_rows], jumps.max(axis=1)

    def remoteness(self, norms: Floats) -> Floats:
        """How far out these are, in units of how quickly the sample's own tail thins."""
        low, high = np.sqrt(self.usual_norm)
        return (np.sqrt(norms) - high) / max(high - low, 1e-9)


@dataclass(frozen=True)
class _Survey:
    portraits: Sequence[_Portrait]

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
        members = rows_by_code(codes, len(self.portraits))
        return [
            shortlist
            for portrait, rows in zip(self.portraits, members, strict=True)
            for shortlist in portrait.shortlist(block, start, rows.astype(np.int64))
        ]


def find_outliers(
    points: Points,
    codes: Codes,
    answered: Ints,
    metrics: Sequence[Metric | None],
    rng: np.random.Generator,
) -> list[int]:
    """Rows with no answer, from the likeliest to belong to an unseen cluster down. It costs a scan.

    `codes` labels the rows, `answered` are those that have an answer, and `metrics` has each
    cluster's own distance, or None where no distance is assumed.
    """
    classes, asked = metrics, set(answered.tolist())
    answer_codes = points.get(codes, answered)
    size = points.n if points.n <= _WHOLE else min(_MARKS * len(classes), _WHOLE)
    sample = rng.choice(points.n, min(size, 1 + _SAMPLE_VALUES // points.m), replace=False)
    sample = np.concatenate([sample, np.setdiff1d(answered, sample)])
    X, members = points.take(sample), rows_by_code(points.get(codes, sample), len(classes))
    weight = points.n / len(sample)
    portraits = [
        _Portrait(sample[at], X[at], label, weight)
        for at, label in zip(members, classes, strict=True)
    ]
    lists = points.scan(_Survey(portraits), codes)[1]
    roots = [answered[answer_codes == c][:_SLOW_MARKS] for c in range(len(classes))]
    groups = [
        np.unique(np.concatenate([portrait.rows, strays.rows, root]))
        for portrait, strays, root in zip(portraits, lists[::2], roots, strict=True)
    ]
    values = np.split(points.take(np.concatenate(groups)), np.cumsum([*map(len, groups)])[:-1])
    isolated = [
        portrait.isolation(X, np.isin(rows, root))
        for portrait, X, rows, root in zip(portraits, values, groups, roots, strict=True)
    ]
    remote = [
        (far.rows, p.remoteness(far.scores)) for p, far in zip(portraits, lists[1::2], strict=True)
    ]
    huddled = [p.huddles(sample[at], X[at]) for p, at in zip(portraits, members, strict=True)]
    stepped: list[tuple[Ints, Floats]] = [(sample[:0], np.empty(0))]
    for at, rows, extra in zip(members, groups, values, strict=True) if points.m <= _SIDED else ():
        new = ~np.isin(rows, sample[at])
        sides = max(8, min(128, _SIDES // len(classes)))
        tops, scores = ledges(np.vstack([X[at], extra[new]]), len(at), weight, sides, rng)
        stepped.append((np.append(sample[at], rows[new])[tops], scores))
    queues = [
        [row for row in dict.fromkeys(_best_first(scored)) if row not in asked]
        for scored in (zip(groups, isolated, strict=True), remote, huddled, stepped)
    ]
    in_turn = (row for pair in zip_longest(*queues) for row in pair if row is not None)
    return list(dict.fromkeys(in_turn))


def _best_first(scored: Iterable[tuple[Ints, Floats]]) -> list[int]:
    rows, scores = zip(*scored, strict=True)
    return np.concatenate(rows)[np.argsort(-np.concatenate(scores), kind="stable")].tolist()
