"""Pool-based active learning: a model, its calibrated risks, and the rows worth asking about.

The pool is all of X if that is small, and otherwise a uniform sample, the answered rows, and the
rows that the last sweep of X was least sure of. "Don't know" is learnt as one more class, so that
a region which the oracle cannot label is found.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastrecover.learning.calibration import Calibration
from fastrecover.learning.members import UserClassifier
from fastrecover.learning.model import (
    MOST_FEATURES,
    Guess,
    Model,
    Rows,
    Scaler,
    Scorer,
    squared_distances,
)
from fastrecover.learning.prior import PriorAlone, PriorTable
from fastrecover.learning.stack import Stack
from fastrecover.metrics.farthest_first import farthest_first
from fastrecover.points import Codes, Points, TopK
from fastrecover.points.source import Visitor
from fastrecover.threads import serial_blas
from fastrecover_kernels.jit import Floats, Ints

_SAMPLE = 2**13  # In few columns, so many rows make as good a neighbour graph as all of them do.
_MANY_COLUMNS, _MOST_POOL = 16, 2**17  # From that many columns on, the pool is whole up to this.
_MOST_VALUES, _LEAST_ROWS = 2**23, 32  # Of X, in each part of the pool and in the training set.
_MOST_TRAINING = 2**14  # Past it, a fit takes over a second and gains little.
_DOUBTFUL_AN_ANSWER, _LEAST_DOUBTFUL = 4, 2048  # Rows that a sweep brings into the pool.
_TRIAL = 4096  # A stand-in that matches the model on so many rows differs on under 0.1% of all.
_NOTABLE_RISK = 0.01  # A sweep that finds no riskier row leaves the pool as it is.
_REFIT, _RESWEEP = 1.2, 1.5  # Growth in the answers. Geometric, so the last costs a fair part.
_QUICK_REFIT, _QUICK_ANSWERS = 1.08, 600  # With so few answers, a fit is cheap and gains more.
_SCALE_ROWS, _READ_VALUES = 2048, 2**21  # Enough for a spread to a few percent; 16 MB at a time.
_FIRST_FIT = 0.75  # Of many answers in hand, the rest calibrate a fit to this share.
_JITTER = 0.05  # Of the logarithm of a risk. It spreads a batch along the borders, and breaks ties.
_WIDE_JITTER, _WIDE_SHARE = 1.0, 0.45  # At 1, rows are drawn about in proportion to their risk.


@dataclass(frozen=True)
class Classifier:
    """A learner at one moment, frozen. The class None is "don't know"."""

    classes: Sequence[Hashable]
    scaler: Scaler
    guesser: Callable[[Rows], Guess]
    scorer: Scorer | None
    calibration: Calibration
    pool: Ints
    pool_guess: Guess

    def risks(self, guess: Guess) -> Floats:
        unknown = self.classes.index(None) if None in self.classes else -1
        return np.where(guess.codes == unknown, 1.0, self.calibration(guess))

    def guess(self, block: Floats, start: int) -> Guess:
        """For a block of X that begins at row `start`."""
        low, high = np.searchsorted(self.pool, [start, start + len(block)])
        guess = Guess(np.empty(len(block), np.int32), np.empty(len(block), np.float32))
        if high - low < len(block):
            guess = self.guesser(self.scaler(start + np.arange(len(block)), block))
        for values, pooled in zip(guess, self.pool_guess, strict=True):
            values[self.pool[low:high] - start] = pooled[low:high]
        return guess


def _sweep(
    model: Classifier, keep: int, also: Visitor | None, block: Floats, start: int, codes: Ints
) -> list[TopK]:
    codes[:], margins = model.guess(block, start)
    low, high = np.searchsorted(model.pool, [start, start + len(block)])
    outside = np.delete(np.arange(len(block)), model.pool[low:high] - start)
    if len(doubted := outside[margins[outside] < np.inf]) > keep:
        outside = doubted
    risks = model.risks(Guess(codes[outside], margins[outside]))
    return [TopK.of(start + outside, risks, keep), *(also(block, start, codes) if also else ())]


class Learner:
    """Hears answers as they come, and takes them in at each `update`.

    Attributes
    ----------
    classes
        The label of each code: the prior's first, then the answers'.
    classifier
        The last update's, or None before there is anything to guess from.
    risks
        For each row of the pool, the chance that its guess is wrong; 0 once it has an answer.
    surprises
        How many answers have differed from their guess.
    """

    def __init__(
        self,
        points: Points,
        classifier: Any,
        prior: PriorTable | None,
        blind: bool,
        rng: np.random.Generator,
    ) -> None:
        """With `blind`, there is no X, and `points` only stand in for one."""
        self.points, self._rng, self._blind = points, rng, blind
        self.classes: list[Hashable] = list(prior.classes) if prior else []
        self._code_of = {label: code for code, label in enumerate(self.classes)}
        width = min(points.m, MOST_FEATURES) if classifier is None else points.m
        self._most = most = max(_LEAST_ROWS, _MOST_VALUES // width)
        whole = 2 * _SAMPLE if points.m < _MANY_COLUMNS and not blind else _MOST_POOL
        size = points.n if points.n <= min(whole, 2 * most) else min(_SAMPLE, most)
        self._sample = np.sort(rng.choice(points.n, size, replace=False))
        self._step = max(2, _READ_VALUES // points.m)
        few = self._sample[:: 1 + size // min(_SCALE_ROWS, 2 * self._step)]
        self._scaler = Scaler(points.take(few), classifier is not None, rng)
        self.pool = self._take(self._sample)
        user = None if classifier is None else UserClassifier(classifier, self.classes, rng)
        self._training, self._codes = self.pool.at(slice(0)), np.empty(0, np.int32)
        with serial_blas():
            self.model: Model = (
                PriorAlone(prior) if prior and blind else Stack(self.pool, user, prior, rng)
            )
        self.classifier: Classifier | None = None
        self.risks = np.ones(size)
        self.surprises = 0
        self._answered: dict[int, int] = {}
        self._unread: list[int] = []
        self._fitted = self._swept = (0, 0, 0)  # The answers, surprises and classes at the last.
        self._labels: Codes | None = None  # Of all X, from the last sweep.
        self._doubted: Ints = self._sample[:0]  # Pool rows that were riskier than all outside it.

    def hear(self, rows: Ints, labels: Sequence[Hashable]) -> int:
        """Returns how many of these answers are surprises."""
        for label in labels:
            if self._code_of.setdefault(label, len(self.classes)) == len(self.classes):
                self.classes.append(label)
        codes = np.array([self._code_of[label] for label in labels], np.int32)
        surprises = int(np.count_nonzero(self.guesses(rows) != codes))
        self.surprises += surprises
        self._answered.update(zip(rows.tolist(), codes.tolist(), strict=True))
        self._unread += rows.tolist()
        return surprises

    def guesses(self, rows: Ints) -> Ints:
        """The code that each row has now, or -1 if it has none yet."""
        positions = self.pool.find(rows)
        codes: Ints = np.full(len(rows), -1, np.int32)
        if self._labels is not None and (positions < 0).any():
            codes = self.points.get(self._labels, rows)
        if self.classifier:
            codes = np.where(positions >= 0, self.classifier.pool_guess.codes[positions], codes)
        return codes

    def predict(self, rows: Ints) -> Ints:
        """The last fit's code for any rows of X."""
        assert self.classifier is not None
        return self.classifier.guesser(self._take(rows)).codes

    def update(self, eager: bool) -> None:
        """Recalibrate, and refit if that is due. An `eager` refit needs no surprise."""
        with serial_blas():
            if self.classifier is None:
                self._start()
            self._read(len(self._unread))
            (answers, surprises, k), now = self._fitted, self._progress()
            growth = _QUICK_REFIT if answers < _QUICK_ANSWERS else _REFIT
            grown = now[0] >= growth * answers and (eager or now[1] > surprises)
            if self.classifier and (now[2] > k or (grown and answers < len(self._codes) * _REFIT)):
                self._fit()
            elif self.classifier:
                self._calibrate(self.classifier.pool_guess)

    def outside(self) -> tuple[Floats, int]:
        """The risks of a sample like the unanswered rows outside the pool, and their number."""
        answered = np.fromiter(self._answered, np.int64, len(self._answered))
        count = self.points.n - len(self.pool.Z) - np.count_nonzero(self.pool.find(answered) < 0)
        risks = self.risks[self.pool.find(self._sample)]
        risks = risks[(risks > 0) & ~np.isin(self._sample, self._doubted)]
        return risks if len(risks) else np.full(1, _NOTABLE_RISK), int(count)

    def rarest_share(self) -> float:
        """About what share of the rows the smallest class is guessed to have."""
        counts = np.bincount(self.guesses(self._sample), minlength=len(self.classes))
        return float(counts.min() / len(self._sample))

    def least_sure(self, count: int, least_risk: float) -> list[int]:
        """Margin sampling: of the pool's unanswered rows above a risk, the riskiest first."""
        left = np.flatnonzero(self.risks > least_risk)
        keys, noise = -np.log(self.risks[left]), self._rng.exponential(size=len(left))
        # Some lie on the borders. The rest range wider, for pockets of errors that the model is
        # sure of. With no X there are none to learn of.
        wide = _least(keys + _WIDE_JITTER * noise, 0 if self._blind else int(_WIDE_SHARE * count))
        keys[wide] = -np.inf
        return self.pool.numbers[left[_least(keys + _JITTER * noise, count)]].tolist()

    def least_covered(self, count: int) -> list[int]:
        """Seeding as in k-means++: rows drawn by their squared distance from every answer."""
        rows = self.pool.at(self.pool.find(self._sample[:: 1 + len(self._sample) // _SAMPLE]))
        left = ~np.isin(rows.numbers, [*self._answered])
        gaps = np.ones(len(rows.Z), np.float32)
        if len(centres := self._training.Z[-_LEAST_DOUBTFUL:]):
            gaps = squared_distances(rows.Z, centres).min(axis=1)
        chosen = farthest_first(
            np.where(left, gaps, -1),
            min(count, int(left.sum())),
            lambda at: squared_distances(rows.Z, rows.Z[at, None])[:, 0],
            lambda gaps: np.argmax(gaps / self._rng.exponential(size=len(gaps))),
        )
        return rows.numbers[chosen].tolist()

    @property
    def stale(self) -> bool:
        """Whether rows outside the pool have no guess, or one that is much out of date."""
        (answers, surprises, k), now = self._swept, self._progress()
        changed = now[2] > k or (now[0] >= _RESWEEP * answers and now[1] > surprises)
        return len(self.pool.Z) < self.points.n and (self._labels is None or changed)

    @property
    def worth_sweeping(self) -> bool:
        """Whether a sweep could bring riskier rows into the pool."""
        return len(self.pool.Z) < self.points.n and self._swept[0] < len(self._answered)

    def sweep(self, insist: bool = False, also: Visitor | None = None) -> Sequence[TopK]:
        """Guess every row, and pool the riskiest: if they are risky at all, or if we `insist`.

        `also` visits the rows with their guesses in the same pass, and its lists are returned.
        """
        assert self.classifier is not None
        keep = max(_LEAST_DOUBTFUL, _DOUBTFUL_AN_ANSWER * len(self._answered))
        keep, self._labels = min(keep, self._most, _MOST_POOL), None
        with serial_blas():
            trial = self._take(self._rng.integers(self.points.n, size=min(_TRIAL, self._most)))
            quick = replace(self.classifier, guesser=self.model.guesser(trial))
            self._labels, (doubtful, *lists) = self.points.scan(partial(_sweep, quick, keep, also))
            self._swept = self._progress()
            if len(doubtful.rows) and (insist or doubtful.scores.max() > _NOTABLE_RISK):
                left = np.flatnonzero(self.risks > 0)
                kept = self.pool.numbers[left[_least(-self.risks[left], keep)]]
                # The same share of the sample stops standing for the rows outside.
                count = len(self._sample) * len(doubtful.rows) // self.points.n
                self._doubted = self._sample[
                    _least(-self.risks[self.pool.find(self._sample)], count)
                ]
                self._repool(np.concatenate([doubtful.rows, kept]))
                self._fit()
        return lists

    def labelling(self) -> Codes:
        """A new array of every row's code. It sweeps X, without keeping that, if none has yet."""
        assert self.classifier is not None
        if self._labels is None and len(self.pool.Z) < self.points.n:
            with serial_blas():
                return self.points.scan(partial(_sweep, self.classifier, 0, None))[0]
        codes = None if self._labels is None else self._labels.copy()
        return self.points.put(codes, self.pool.numbers, self.classifier.pool_guess.codes)

    def _progress(self) -> tuple[int, int, int]:
        return len(self._answered), self.surprises, len(self.classes)

    def _start(self) -> None:
        """The first fit. Of many answers, a random part is held back to calibrate it."""
        self._unread = self._rng.permutation(self._unread).tolist()
        self._read(0 if self._blind else int(np.ceil(_FIRST_FIT * len(self._unread))))
        if len(self._codes) or self._blind:
            self._fit()
            self._fitted = (len(self._codes), -1, len(self.classes))

    def _read(self, count: int) -> None:
        """Record how the model did on the next answers, and add them to its training set."""
        numbers, self._unread = self._unread[:count], self._unread[count:]
        for low in range(0, len(numbers), self._most):
            piece = np.array(numbers[low : low + self._most], np.int64)
            rows = self._take(piece)
            codes = np.array([self._answered[row] for row in piece.tolist()], np.int32)
            if self.classifier:
                self.model.record(rows, codes)
            room = min(_MOST_TRAINING, self._most) - len(self._codes)
            firsts = np.unique(codes, return_index=True)[1]
            novel = firsts[~np.isin(codes[firsts], self._codes)]
            kept = np.union1d(np.arange(min(room, len(codes))), novel)
            self._training = Rows.joined([self._training, rows.at(kept)])
            self._codes = np.append(self._codes, codes[kept])

    def _take(self, numbers: Ints) -> Rows:
        parts = np.array_split(numbers, 1 + len(numbers) // self._step)
        return Rows.joined(self._scaler(part, self.points.take(part)) for part in parts)

    def _repool(self, extra: Ints) -> None:
        numbers = np.unique(np.concatenate([self._sample, self._training.numbers, extra]))
        self.pool = self._take(numbers)

    def _fit(self) -> None:
        pooled = self.pool.find(self._training.numbers) >= 0
        if not np.isin(self._codes, self._codes[pooled]).all():  # The graph needs every class.
            self._repool(self.pool.numbers)
        self._fitted = self._progress()
        self._calibrate(self.model.fit(self.pool, self._training, self._codes, len(self.classes)))

    def _calibrate(self, guess: Guess) -> None:
        last = self.classifier.calibration if self.classifier else None
        calibration = Calibration(self.model.history(), self.points.n, len(self.classes) + 1, last)
        guesser, scorer = self.model.guesser(), self.model.scorer()
        self.classifier = Classifier(
            tuple(self.classes),
            self._scaler,
            guesser,
            scorer,
            calibration,
            self.pool.numbers,
            guess,
        )
        # Never quite 0, which marks an answered row.
        self.risks = np.maximum(self.classifier.risks(guess), np.finfo(np.float32).tiny)
        positions = self.pool.find(np.fromiter(self._answered, np.int64, len(self._answered)))
        self.risks[positions[positions >= 0]] = 0


def _least(values: Floats, count: int) -> Ints:
    """The positions of the least values, in order."""
    chosen = (
        np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    )
    return chosen[values[chosen].argsort(kind="stable")]
