"""The search for rows that stand apart from their class, as those of an unseen class would.

It has three steps, and only the second reads every row:

1. Fit each class on a uniform sample, its landmarks: a covariance and a histogram.
2. Shortlist the rows of greatest Mahalanobis distance, and those farthest from their nearest
   landmark. That distance is measured only for the few rows in an empty cell of the histogram.
3. Rank the landmarks and the shortlists together, by the scores of `outlier_scores`.

A foreign landmark hides its neighbours from step 2, but is itself ranked in step 3. The search only
chooses questions: it never decides a label.
"""

from bisect import bisect
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import stack
from fastrecover.learning.embedding import (
    Embedding,
    draw_sample,
    needs_pivots,
    rows_at_once,
    spanning_tree,
)
from fastrecover.learning.outlier_scores import SCORES, Candidates, Score
from fastrecover.metrics.pseudometrics import EUCLIDEAN, Metric
from fastrecover.points import UNLABELLED, Codes, Points, TopK
from fastrecover.points.groups import rows_by_code
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.learning.screening import (
    REMOTE,
    SPARSE,
    Screen,
    fill_histogram,
    screen_rows,
)

_SAMPLE_A_CLASS, _LEAST_SAMPLE, _MOST_SAMPLE = 1024, 6144, 2**15  # A few milliseconds' work.
_MOST_LANDMARKS = 3072  # Of one class. Its spanning tree takes time quadratic in them.
_MOST_ROOTS = 256  # A class's latest answers, from which that tree grows.
_ROWS_A_DIMENSION = 4  # With fewer landmarks, a covariance is mostly noise.
_PIVOTS = 8  # One vector of features.
_REMOTE_ROWS, _SPARSE_ROWS = 64, 256  # The lengths of a class's two shortlists.
_MEASURED_ROWS = 4096  # About so many rows of X get past each of the two tests,
_LEAST_SHARE = 0.005  # or this share of them, which is the least that a sample can show.
_MOST_RANKED = 256  # By each score. Further down, a random row is as good a check.
_BUCKETS = 2**13  # Of a histogram: few collide, and several classes' fit in the first cache.
_FINENESS = 2.0 ** np.arange(-3, 6, 0.25)  # The grids tried, in cells to a standard deviation.


class _ClassModel:
    """One class's landmarks, and the tests that about `share` of its other rows get past."""

    def __init__(
        self, rows: Ints, X: Floats, metric: Metric | None, pivots: int, share: float
    ) -> None:
        self.rows, self.embedding = rows, Embedding(X, metric, pivots)
        frame = self.embedding.frame
        self._has_covariance = len(X) >= _ROWS_A_DIMENSION * (frame.rank + 1)
        whitens = self._has_covariance and metric is None and not pivots
        self._coordinates = self.embedding.whitened if whitens else self.embedding.scaled
        self._index = EUCLIDEAN.index(self._coordinates(frame.points))
        norms = np.sort(np.einsum("ij,ij->i", frame.coordinates, frame.coordinates))
        self.radius = norms[int((1 - share) * (len(X) - 1))]
        self.fineness, self.occupied = _histogram(frame.coordinates, share)

    def shortlist(self, rows: Ints, features: Floats, flags: Ints, norms: Floats) -> list[TopK]:
        """Of these flagged rows, the most remote and those farthest from every landmark."""
        remote, sparse = flags & REMOTE > 0, flags & SPARSE > 0
        distances = self._index.nearest(self._coordinates(features[sparse])).distances
        return [
            TopK.of(rows[remote], norms[remote], _REMOTE_ROWS),
            TopK.of(rows[sparse], distances, _SPARSE_ROWS),
        ]

    def candidates(self, more: Floats, answered: Bools) -> Candidates:
        """The landmarks, followed by the rows with these features."""
        frame = self.embedding.frame
        features = np.concatenate([frame.points, more])
        norms = frame.locate(features)[1] if self._has_covariance else np.zeros(len(features))
        tree = spanning_tree(self._coordinates(features), answered)
        return Candidates(features, np.sqrt(norms), tree, len(self.rows))


def _histogram(Y: Floats, share: float) -> tuple[float, Bools]:
    """The finest grid in which at most `share` of new rows fall in empty cells, and its others.

    By Good and Turing's estimate, that is the share of the sample that is alone in its cell.
    """
    at = bisect(
        _FINENESS,
        share * len(Y),
        lo=1,
        key=lambda fineness: fill_histogram(Y, fineness, np.zeros(_BUCKETS, np.int16)),
    )
    counts = np.zeros(_BUCKETS, np.int16)
    fill_histogram(Y, _FINENESS[at - 1], counts)
    return _FINENESS[at - 1], counts > 0


class OutlierSearch:
    """Fitted on a sample, it is a `Visitor` of all the rows, and ranks from what that returns.

    Parameters
    ----------
    rows, X, codes
        The sample, in random order: row numbers, values and codes. It needs one row with a code.
        A class that it lacks is passed over, as is any row with no code.
    metrics
        Each class's own distance, or None to whiten that class.
    n
        How many rows there are in all.
    """

    def __init__(
        self, rows: Ints, X: Floats, codes: Ints, metrics: Sequence[Metric | None], n: int
    ) -> None:
        self._pivots = _PIVOTS * any(needs_pivots(X.shape[1], metric) for metric in metrics)
        share = float(np.clip(_MEASURED_ROWS / n, _LEAST_SHARE, 1))
        members = [at[:_MOST_LANDMARKS] for at in rows_by_code(codes, len(metrics))]
        present = [code for code, at in enumerate(members) if len(at)]
        self._models = models = [
            _ClassModel(rows[members[c]], X[members[c]], metrics[c], self._pivots, share)
            for c in present
        ]
        # Each code's model. The spare last entry is that of `UNLABELLED`, which is -1.
        self._model_of = np.full(len(metrics) + 1, -1, np.int32)
        self._model_of[present] = range(len(present))
        self._screen = Screen(
            stack([model.embedding.frame for model in models]),
            np.array([model.radius for model in models]),
            np.array([model.fineness for model in models]),
            np.array([model.occupied for model in models]),
        )

    def __call__(self, block: Floats, start: int, codes: Ints) -> Sequence[TopK]:
        """Two shortlists for each class. The codes are only read."""
        features = frozen(self._features(block, codes))
        flags, norms = np.empty(len(block), np.uint8), np.empty(len(block))
        cost = 8 + self._screen.charts.axes[0].size / 24
        arguments = features, frozen(codes), self._model_of, self._screen, flags, norms
        parallel.run(screen_rows, len(block), cost, *arguments)
        flagged, lists = np.flatnonzero(flags > 0), []
        for model, at in zip(self._models, self._split(codes[flagged]), strict=True):
            rows = flagged[at]
            lists += model.shortlist(start + rows, features[rows], flags[rows], norms[rows])
        return lists

    def rank(
        self,
        points: Points,
        lists: Sequence[TopK],
        answered: Ints,
        answer_codes: Ints,
        scores: Sequence[Score] = SCORES,
    ) -> list[int]:
        """Rows with no answer, from the merged shortlists: the best by each score in turn."""
        roots = [answered[at[-_MOST_ROOTS:]] for at in self._split(answer_codes)]
        extras = [
            np.setdiff1d(np.concatenate([remote.rows, sparse.rows, own]), model.rows)
            for model, remote, sparse, own in zip(
                self._models, lists[::2], lists[1::2], roots, strict=True
            )
        ]
        rows, values = [], []
        for model, extra, more in zip(
            self._models, extras, self._read(points, extras), strict=True
        ):
            rows.append(np.append(model.rows, extra))
            candidates = model.candidates(more, np.isin(rows[-1], answered))
            values.append([score(candidates) for score in scores])
        ranked = np.concatenate(rows)
        fresh = ~np.isin(ranked, answered)
        return in_turn([_best(ranked[fresh], each[fresh]) for each in np.hstack(values)])

    def _split(self, codes: Ints) -> list[Ints]:
        """For each model, the positions of its code."""
        return rows_by_code(self._model_of[codes], len(self._models))

    def _features(self, X: Floats, codes: Ints) -> Floats:
        if not self._pivots:
            return X
        features = np.zeros((len(X), self._pivots))
        for model, at in zip(self._models, self._split(codes), strict=True):
            if len(at):
                features[at] = model.embedding.features(X[at])
        return features

    def _read(self, points: Points, groups: Sequence[Ints]) -> list[Floats]:
        """The features of one group of rows for each model, in as few reads as memory allows."""
        rows, sizes, step = np.concatenate(groups), [*map(len, groups)], rows_at_once(points)
        codes = np.flatnonzero(self._model_of >= 0).repeat(sizes)
        parts = [
            self._features(points.take(rows[low : low + step]), codes[low : low + step])
            for low in range(0, max(1, len(rows)), step)
        ]
        return np.split(np.concatenate(parts), np.cumsum(sizes)[:-1])


def _best(rows: Ints, scores: Floats) -> list[int]:
    at = np.flatnonzero(scores > 0)
    best = TopK.of(at, scores[at], _MOST_RANKED)
    return rows[best.rows[np.argsort(-best.scores, kind="stable")]].tolist()


def in_turn(rankings: Sequence[Sequence[int]]) -> list[int]:
    """The first row of each ranking, then the second of each, and so on, with no repeats."""
    rows = (row for turn in zip_longest(*rankings) for row in turn if row is not None)
    return list(dict.fromkeys(rows))


def find_outliers(
    points: Points,
    codes: Codes,
    answered: Ints,
    metrics: Sequence[Metric | None],
    rng: np.random.Generator,
    scores: Sequence[Score] = SCORES,
) -> list[int]:
    """Rows with no answer, from the likeliest to belong to an unseen class down. It costs a scan.

    `codes` labels the rows, `answered` are those that have an answer, and `metrics` has each
    class's own distance, or None where no distance is assumed.
    """
    answer_codes = points.get(codes, answered)
    size = min(max(_SAMPLE_A_CLASS * len(metrics), _LEAST_SAMPLE), _MOST_SAMPLE)
    rows = draw_sample(points, size, rng)
    sample_codes = points.get(codes, rows)
    # A class too small to have been drawn is stood for by its first answer.
    classes, firsts = np.unique(answer_codes, return_index=True)
    missed = firsts[~np.isin(classes, sample_codes)][: rows_at_once(points)]
    rows, sample_codes = (
        np.append(rows, answered[missed]),
        np.r_[sample_codes, answer_codes[missed]],
    )
    if sample_codes.max() == UNLABELLED:
        return []
    search = OutlierSearch(rows, points.take(rows), sample_codes, metrics, points.n)
    return search.rank(points, points.scan(search, codes)[1], answered, answer_codes, scores)
