"""A cheap model's labels, as a member of the stack or, with no X, as the only model."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastrecover.learning.members import Fit, Member
from fastrecover.learning.model import Guess, History, Model, Rows
from fastrecover.points import Points, as_matrix, as_points
from fastrecover.points.labels import read_column
from fastrecover_kernels.jit import Floats, Ints

# Until answers say more, the median row is 3% likely to be wrong, and the tenth percentile 40%.
_USUAL_MARGIN, _BY_LOGIT, _BY_RANK = 3.5, 0.5, 5.0
_LOOSENESS = 2.0  # Margins made from ranks are only a first guess. See `History`.


class Prior:
    """A cheap model's label for each row, in the oracle's own values.

    Parameters
    ----------
    labels : array-like of shape (n,)
        None or NaN where the model has no label.
    scores : array-like of shape (n,), optional
        Higher is surer. Only their order matters: the oracle's answers calibrate them.

    Examples
    --------
    >>> import fastrecover as fr
    >>> rng = np.random.default_rng(0)
    >>> truth, scores = rng.integers(3, size=5000), rng.random(5000)
    >>> cheap = np.where(scores < 0.05, 0, truth)
    >>> result = fr.recover(None, truth.take, prior=fr.Prior(cheap, scores), seed=0)
    >>> bool((result.labels != truth).mean() <= 0.01), result.n_queries < 800
    (True, True)
    """

    def __init__(self, labels: Any, scores: Any = None) -> None:
        self.labels, self.scores = labels, scores

    @classmethod
    def from_probabilities(cls, P: Any, classes: Any = None) -> Self:
        """From one row of class probabilities a row of X.

        `classes` names the columns. By default they are a frame's column names, or 0, 1, 2, ...
        """
        table = as_matrix(P, "P")
        classes = getattr(P, "columns", range(table.shape[1])) if classes is None else classes
        if len(classes) != table.shape[1]:
            raise ValueError(f"classes has {len(classes)} labels for {table.shape[1]} columns of P")
        labels = read_column(list(classes), len(classes), "classes")[table.argmax(axis=1)]
        scores = table.max(axis=1)
        if hasattr(P, "iloc"):  # They keep the frame's index, by which they are aligned with X.
            column = type(P.iloc[:, 0])
            return cls(column(labels, P.index), column(scores, P.index))
        return cls(labels, scores)

    def read(self, points: Points | None) -> "PriorTable":
        """Check the prior against the rows of X, if there is an X."""
        if not hasattr(self.labels, "__len__"):
            raise TypeError(f"the prior's labels must be one for each row, not {self.labels!r:.80}")
        rows = len(self.labels) if points is None else points
        labels = read_column(self.labels, rows, "the prior's labels").tolist()
        code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        codes = np.fromiter(map(code_of.get, labels), np.int32, len(labels))
        margins = np.full(len(codes), _USUAL_MARGIN, np.float32)
        if self.scores is not None:
            if points is None and hasattr(self.labels, "iloc"):
                rows = as_points(self.labels.to_frame().notna())  # Its index aligns the scores.
            scores = read_column(self.scores, rows, "the prior's scores")
            try:
                scores = np.nan_to_num(scores.astype(np.float64), nan=-np.inf)
            except (TypeError, ValueError) as error:
                raise TypeError(f"the prior's scores must be numbers: {error}") from error
            _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
            ranks = (counts.cumsum() - counts / 2) / len(scores)
            margins += (_BY_LOGIT * np.log(ranks / (1 - ranks)) + _BY_RANK * (ranks - 0.5))[places]
        return PriorTable(Guess(codes, margins), list(code_of))


@dataclass(frozen=True)
class PriorTable(Member):
    """A prior as codes into `classes`, with margins that follow the ranks of its scores."""

    guess: Guess
    classes: list[Hashable]
    weight = 0.7

    def __call__(self, rows: Rows) -> Guess:
        return Guess(self.guess.codes[rows.numbers], self.guess.margins[rows.numbers])

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Fit:
        return Fit(partial(self._scores, k))

    def _scores(self, k: int, rows: Rows) -> Floats:
        (codes, margins), scores = self(rows), np.zeros((len(rows.numbers), k), np.float32)
        scores[np.arange(len(codes)), codes] = np.logaddexp(0, margins)
        return scores


class PriorAlone(Model):
    """With no X there is nothing to fit: the answers only calibrate the prior's scores."""

    def __init__(self, table: PriorTable) -> None:
        self._table = table
        self._rows, self._wrong = np.empty(0, np.int64), np.empty(0, np.bool_)

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Guess:
        return self._table(pool)

    def record(self, rows: Rows, codes: Ints) -> None:
        self._rows = np.append(self._rows, rows.numbers)
        self._wrong = np.append(self._wrong, self._table(rows).codes != codes)

    def history(self) -> History:
        guess = Guess._make(values[self._rows] for values in self._table.guess)
        return History(guess, self._wrong, np.ones(len(self._rows)), _LOOSENESS)

    def guesser(self, trial: Rows | None = None) -> Callable[[Rows], Guess]:
        return self._table
