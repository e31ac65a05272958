"""The interface of a model that guesses labels, and the features that models learn from.

A model only sets what a run costs. Its guesses are audited, so none of this bears on a bound.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastrecover.parallel import slices
from fastrecover.points.groups import find_sorted
from fastrecover_kernels.jit import Bools, Floats, Ints
from fastrecover_kernels.learning.selection import top_two

_SPREAD_RATIO = 2.5  # Principal components differ by up to its square, and that is worth keeping.
MOST_FEATURES = 4096  # Above any common embedding's width.
_FARTHEST = 1e6  # In typical radii. Squares and their sums then fit in float32.
_PIECE_CELLS, _PIECE_ROWS = 2**19, 2**12  # Scores computed at once, so that they stay in cache.


class Rows(NamedTuple):
    """Some rows of X: their numbers, their values (if kept), and their `Scaler` features."""

    numbers: Ints
    X: Floats
    Z: Floats

    def at(self, which: Ints | slice) -> "Rows":
        return Rows(self.numbers[which], self.X[which], self.Z[which])

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def find(self, numbers: Ints) -> Ints:
        """The position of each of these rows, or -1. `self.numbers` must be ascending."""
        return find_sorted(self.numbers, numbers)


class Guess(NamedTuple):
    """Each row's likeliest code, and its margin: the log-odds of that code against the next."""

    codes: Ints
    margins: Floats

    @classmethod
    def of(cls, scores: Floats) -> Self:
        """From a table of log-scores with a column for each of at least two codes."""
        guess = cls(np.empty(len(scores), np.int32), np.empty(len(scores), np.float32))
        top_two(np.ascontiguousarray(scores, np.float32), *guess)
        return guess


class History(NamedTuple):
    """Guesses that were made before their answers came, and how much each still says.

    `looseness` is how far their margins may be from true log-odds, beside a fitted model's.
    """

    guess: Guess
    wrong: Bools
    weights: Floats
    looseness: float = 1.0


Scorer: TypeAlias = Callable[[Rows], Floats]
"""A fitted model: log-scores with one row a row and one column a code. It is small, and pickles."""


class Model(ABC):
    """Learns from answers that arrive in batches, and keeps a record of how it did on each."""

    complaint: str | None = None
    """Why the last fit is not the model that the user asked for, if it is not."""

    @abstractmethod
    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Guess:
        """Learn k codes from rows that only ever grow by appending, and guess the pool's rows."""

    @abstractmethod
    def record(self, rows: Rows, codes: Ints) -> None:
        """Note the answers for rows that the last fit had not seen."""

    @abstractmethod
    def history(self) -> History: ...

    @abstractmethod
    def guesser(self, trial: Rows | None = None) -> Callable[[Rows], Guess]:
        """The last fit, frozen, for any rows.

        It may be a quicker stand-in, if that gives the same codes to the `trial` rows. A stand-in
        gives sure rows any large margin.
        """

    def scorer(self) -> Scorer | None:
        """The last fit's log-scores for points that are not in X, if it can give any."""
        return None


class Scaler:
    """Centres each column on its median, and puts a typical row at distance 1.

    Columns keep their relative sizes up to a point, and past it are taken to be in other units.
    Very wide rows are folded by a count sketch, which keeps distances roughly.
    """

    def __init__(self, X: Floats, keep: bool, rng: np.random.Generator) -> None:
        """Fit it to a sample. Only with `keep` do its `Rows` hold on to their values."""
        self._keep = keep
        halves = X.astype(np.float64) / 2  # No gap can overflow.
        self._centre = np.quantile(halves, 0.5, axis=0, method="lower")
        gaps = np.abs(halves - self._centre)
        largest = np.where(gaps.any(axis=0), gaps.max(axis=0), np.inf)
        spreads = np.where(largest < np.inf, (gaps / largest).mean(axis=0), 1.0) * largest
        varying = np.sort(spreads[spreads < np.inf])
        usual = varying[len(varying) // 2] if len(varying) else 1.0
        self._units = np.where(spreads < np.inf, np.maximum(spreads, np.finfo(float).tiny), usual)
        with np.errstate(over="ignore"):
            sizes = (self._units / usual).clip(1 / _SPREAD_RATIO, _SPREAD_RATIO)
        radii = np.linalg.norm(gaps / self._units * sizes, axis=1)
        self._sizes = sizes / (np.median(radii[radii > 0]) if radii.any() else 1.0)
        if X.shape[1] > MOST_FEATURES:
            self._sizes *= rng.choice([-1, 1], X.shape[1])

    def __call__(self, numbers: Ints, X: Floats) -> Rows:
        Y = np.multiply(X, 0.5, dtype=np.float64)
        Y -= self._centre
        with np.errstate(over="ignore"):
            Y /= self._units
            Y *= self._sizes
        Z = Y.clip(-_FARTHEST, _FARTHEST, out=Y).astype(np.float32)
        if (m := Z.shape[1]) > MOST_FEATURES:
            Z = np.add.reduceat(Z, np.arange(MOST_FEATURES) * m // MOST_FEATURES, axis=1)
        return Rows(numbers, X if self._keep else np.empty((len(X), 0)), Z)


def score_slices(n: int, k: int) -> list[slice]:
    """Slices of n rows, each small enough for its scores of k classes."""
    return slices(n, min(_PIECE_ROWS, _PIECE_CELLS // k))


def squared_distances(A: Floats, B: Floats) -> Floats:
    """By a matrix product: quick, but exact only to about 1e-7 of the rows' squared norms."""
    squares = A @ (-2 * B.T)
    squares += np.einsum("ij,ij->i", A, A)[:, None]
    squares += np.einsum("ij,ij->i", B, B)
    return np.maximum(squares, 0, out=squares)
