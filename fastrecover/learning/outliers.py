"""The search for rows that stand apart from their class, as those of an unseen class would.

It has three steps, and only the second reads every row:

1. Fit each class on a uniform sample, its landmarks: a covariance and a histogram.
2. Shortlist the rows of greatest Mahalanobis distance, and those in the emptiest cells.
3. Rank the landmarks and the shortlists together, by the scores of `outlier_scores`.

A foreign landmark hides its neighbours from step 2, but is itself ranked in step 3. The search only
chooses questions: it never decides a label.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from fastrecover import parallel
from fastrecover.geometry.frame import stack
from fastrecover.learning.embedding import (
    Embedding,
    draw_sample,
    needs_pivots,
    readable_parts,
    rows_at_once,
    spanning_tree,
)
from fastrecover.learning.outlier_scores import SCORES, Candidates, Score, highest
from fastrecover.metrics.pseudometrics import Metric
from fastrecover.points import UNLABELLED, Codes, Points, TopK
from fastrecover.points.groups import rows_by_code
from fastrecover.validation import frozen
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.learning.screening import GRIDS, Screen, fill_histogram, screen_rows

_SAMPLE_A_CLASS, _LEAST_SAMPLE, _MOST_SAMPLE = 1024, 6144, 2**15  # A few milliseconds' work.
_MOST_LANDMARKS = 3072  # Of one class. Its spanning tree takes time quadratic in them.
_MOST_ROOTS = 256  # A class's latest answers, from which that tree grows.
_ROWS_A_DIMENSION = 4  # With fewer landmarks, a covariance is mostly noise.
_PIVOTS = 8  # One vector of features.
_REMOTE_ROWS = 192  # A class's first shortlist: enough for heavy tails in several directions.
_SPARSE_ROWS = 3072  # The second shortlists together. Each is at least as long as the first.
_SLACK = 2  # About so many times a shortlist's length get past its limit,
_LEAST_SHARE = 0.004  # or this share of the class, which is the least that a sample can show.
_HOLED_RANK = 4  # In up to so many dimensions, a sample is dense enough to show holes,
_EMPTY_SHARE = 0.2  # given cells so fine that this share of rows is in empty ones. Those are slow.
_FINENESS = 2.0 ** np.arange(-3, 6, 0.25)  # The grids tried, in cells to a standard deviation.
_BUCKETS = 2**15  # Of a histogram. A few in a hundred empty cells collide with a full one.
_MOST_RANKED = 256  # By each score. Further down, a random row is as good a check.


class _ClassModel:
    """One class's landmarks, and limits that fill its shortlists from about `size` rows in all."""

    def __init__(
        self, rows: Ints, embedding: Embedding, whitens: bool, size: float, sparse_rows: int
    ) -> None:
        self.rows, self.embedding, self._sparse_rows = rows, embedding, sparse_rows
        Y, rank = embedding.frame.coordinates, embedding.frame.rank
        self._has_covariance = len(Y) >= _ROWS_A_DIMENSION * (rank + 1)
        self._whitens = whitens and self._has_covariance
        remote, sparse = (_SLACK * length / size for length in (_REMOTE_ROWS, sparse_rows))
        self.norm_limit = _limit(np.einsum("ij,ij->i", Y, Y), remote)
        # The share of a sample that is alone in its cell estimates that of new rows in empty ones.
        alone = min(0.5, max(sparse, _LEAST_SHARE, _EMPTY_SHARE * (rank <= _HOLED_RANK))) * len(Y)
        finest = bisect(_FINENESS, alone, 1, key=partial(_count_alone, Y))
        self.fineness = _FINENESS[finest - 1]
        self.table, sparsities = _histogram(Y, self.fineness, GRIDS)
        self.sparsity_limit = min(GRIDS - 1, int(_limit(sparsities, sparse)))

    def shortlist(self, rows: Ints, norms: Floats, sparsities: Ints) -> list[TopK]:
        """Of these flagged rows, the most remote, and the sparsest with ties to the more remote."""
        return [
            TopK.of(rows, norms, _REMOTE_ROWS),
            TopK.of(rows, sparsities - 1 / (1 + norms), self._sparse_rows),
        ]

    def candidates(self, more: Floats, answered: Bools) -> Candidates:
        """The landmarks, followed by the rows with these features."""
        features = np.concatenate([self.embedding.frame.points, more])
        white, norms = self.embedding.locate(features)
        tree = spanning_tree(white if self._whitens else self.embedding.scaled(features), answered)
        radii = np.sqrt(norms) if self._has_covariance else np.zeros(len(norms))
        return Candidates(features, white, radii, tree, len(self.rows))


def _limit(values: Floats | Ints, share: float) -> float:
    """The value that about `share` of these exceed. It is below them all for a share of 1."""
    at = int((1 - max(share, _LEAST_SHARE)) * len(values))
    return float(np.partition(values, at)[at]) if share < 1 else -1.0


def _count_alone(Y: Floats, fineness: float) -> float:
    return float(np.count_nonzero(_histogram(Y, fineness, 1)[1]))


def _histogram(Y: Floats, fineness: float, grids: int) -> tuple[Ints, Ints]:
    tables, sparsities = np.zeros((2, _BUCKETS), np.uint8), np.empty(len(Y), np.int64)
    fill_histogram(Y, fineness, grids, tables, sparsities)
    return tables[0], sparsities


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
        members = {c: at for c, at in enumerate(rows_by_code(codes, len(metrics))) if len(at)}
        sparse_rows = max(_REMOTE_ROWS, _SPARSE_ROWS // max(2, len(members)))
        models: list[_ClassModel] = []
        for code, at in members.items():
            some, size = at[:_MOST_LANDMARKS], n * len(at) / len(rows)
            embedding = Embedding(X[some], metrics[code], self._pivots)
            whitens = metrics[code] is None and not self._pivots
            models.append(_ClassModel(rows[some], embedding, whitens, size, sparse_rows))
        self._models = models
        # Each code's model. The spare last entry is that of `UNLABELLED`, which is -1.
        self._model_of = np.full(len(metrics) + 1, -1, np.int32)
        self._model_of[list(members)] = range(len(members))
        self._screen = Screen(
            stack([model.embedding.frame.charts for model in models]),
            np.array([model.norm_limit for model in models]),
            np.array([model.sparsity_limit for model in models]),
            np.array([model.fineness for model in models]),
            np.array([model.table for model in models]),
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
            lists += model.shortlist(start + rows, norms[rows], flags[rows])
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
        answers = [answered[at] for at in self._split(answer_codes)]
        extras = [
            np.setdiff1d(np.concatenate([remote.rows, sparse.rows, own[-_MOST_ROOTS:]]), model.rows)
            for model, remote, sparse, own in zip(
                self._models, lists[::2], lists[1::2], answers, strict=True
            )
        ]
        rows, values = [], []
        features = self._read(points, extras)
        for model, extra, more, own in zip(self._models, extras, features, answers, strict=True):
            rows.append(np.append(model.rows, extra))
            has_answer = np.isin(rows[-1], own)
            candidates = model.candidates(more, has_answer)
            values.append([np.where(has_answer, 0, score(candidates)) for score in scores])
        ranked = np.concatenate(rows)
        return in_turn([ranked[highest(each, _MOST_RANKED)].tolist() for each in np.hstack(values)])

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
        rows, sizes = np.concatenate(groups), [*map(len, groups)]
        codes = np.flatnonzero(self._model_of >= 0).repeat(sizes)
        features = np.empty((len(rows), self._pivots or points.m))
        for at in readable_parts(np.arange(len(rows)), points):
            features[at] = self._features(points.take(rows[at]), codes[at])
        return np.split(features, np.cumsum(sizes)[:-1])


def draw_landmarks(points: Points, classes: int, rng: np.random.Generator) -> Ints:
    """The sample on which to fit a search of so many classes."""
    size = min(max(_SAMPLE_A_CLASS * classes, _LEAST_SAMPLE), _MOST_SAMPLE)
    return draw_sample(points, size, rng)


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
    answers = answered, points.get(codes, answered)
    search = fit_search(points, partial(points.get, codes), *answers, metrics, rng)
    return search.rank(points, points.scan(search, codes)[1], *answers, scores) if search else []


def fit_search(
    points: Points,
    codes_of: Callable[[Ints], Ints],
    answered: Ints,
    answer_codes: Ints,
    metrics: Sequence[Metric | None],
    rng: np.random.Generator,
) -> OutlierSearch | None:
    """A search fitted on random rows, which `codes_of` labels. None if no row has a code."""
    rows = draw_landmarks(points, len(metrics), rng)
    sample_codes = codes_of(rows)
    # A class too small to have been drawn is stood for by its first answer.
    classes, firsts = np.unique(answer_codes, return_index=True)
    missed = firsts[~np.isin(classes, sample_codes)][: rows_at_once(points)]
    rows = np.append(rows, answered[missed])
    sample_codes = np.append(sample_codes, answer_codes[missed])
    if sample_codes.max() == UNLABELLED:
        return None
    return OutlierSearch(rows, points.take(rows), sample_codes, metrics, points.n)
