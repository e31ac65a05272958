"""The default model: a stacked ensemble (Wolpert, 1992) that adds its members' log-scores.

The weights minimise the log-loss on answers that were scored before they were asked, recent ones
counting most. So a member that does not suit the data soon has no weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fastrecover.learning.graph import Propagation
from fastrecover.learning.linear import Linear
from fastrecover.learning.members import (
    ExtraTrees,
    Fit,
    Forest,
    KernelRidge,
    Member,
    UserClassifier,
)
from fastrecover.learning.model import Guess, History, Model, Rows, Scorer, score_slices
from fastrecover.learning.prior import PriorTable
from fastrecover.threads import map_on_threads
from fastrecover_kernels.jit import Bools, Floats, Ints

_CANDIDATES = 8  # Of an answer's classes, the record keeps the scores of the likeliest few.
_RECENCY = 8  # A model learns from errors: an answer counts as (errors then / now) to this power.
_HEAD_START = 20  # Added to those counts, so that one early error does not wipe the record.
_WEIGHT_SPREAD = 0.8  # A weight's prior deviation, over its default.
_WEIGHED = 2048  # The latest answers that the weights are fitted to.
_IMPOSSIBLE = -1e4  # A log-score for a code that does not exist.
_ONLY_CLASS = 6.0  # The margin of the only class met, until answers calibrate it.
_EXIT_TREES = 6  # See `_EarlyExit`.
_DOUBTED = 0.02, 0.3  # Shares of the pool that it may doubt, tried until it matches the stack.


@dataclass(frozen=True)
class _Fitted:
    """The members' scorers, with None for one that sat this fit out. `unseen` has no answer."""

    scorers: Sequence[Scorer | None]
    weights: Floats
    unseen: Bools
    prior: bool  # Whether the first member is a prior, which also knows the unseen classes.

    def each(self, rows: Rows, known: Sequence[Floats | None] = ()) -> list[Floats | None]:
        """Each member's scores, where they are not `known` already."""
        tables = []
        for at, scorer in enumerate(self.scorers):
            table = known[at] if known and known[at] is not None else scorer and scorer(rows)
            if table is not None and self.unseen.any() and not (self.prior and at == 0):
                table[:, self.unseen] = table[:, ~self.unseen].min(axis=1, keepdims=True)
            tables.append(table)
        return tables

    def total(self, tables: Sequence[Floats | None], size: int) -> Floats:
        """The weighted sum, with at least two columns."""
        k = len(self.unseen)
        total = np.zeros((size, max(2, k)), np.float32)
        total[:, k:] = -_ONLY_CLASS
        for weight, table in zip(self.weights.tolist(), tables, strict=True):
            if table is not None:
                total[:, :k] += weight * table
        return total

    def __call__(self, rows: Rows) -> Floats:
        return self.total(self.each(rows), len(rows.Z))

    def guess(self, rows: Rows, shortcuts: Sequence[Any] = ()) -> Guess:
        """In pieces. `shortcuts` are the members' own scorers for slices of the pool."""
        idle = self.weights == 0
        scorers = [None if skip else s for skip, s in zip(idle, self.scorers, strict=True)]
        voting = replace(self, scorers=scorers)

        def one(part: slice) -> Guess:
            piece = rows.at(part)
            known = [f(part) if f and s else None for f, s in zip(shortcuts, scorers, strict=False)]
            return Guess.of(self.total(voting.each(piece, known), len(piece.Z)))

        parts = map_on_threads(one, score_slices(len(rows.Z), len(self.unseen)))
        return Guess(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class _EarlyExit:
    """A few trees fitted to the pool's guesses, with its most doubtful rows as a class apart.

    Where they all agree on a real class, the stack is not consulted.
    """

    forest: Forest
    fitted: _Fitted

    def __call__(self, rows: Rows) -> Guess:
        doubted = self.forest.k - 1
        parts = map_on_threads(
            lambda part: Guess.of(self.forest(rows.Z[part])), score_slices(len(rows.Z), doubted)
        )
        codes, leads = map(np.concatenate, zip(*parts, strict=True))
        left = np.flatnonzero((leads < self.forest.size) | (codes == doubted))
        margins = np.full(len(codes), np.inf, np.float32)
        codes[left], margins[left] = self.fitted.guess(rows.at(left))
        return Guess(codes, margins)


class Stack(Model):
    """The default members or else the user's classifier, and the prior if there is one."""

    def __init__(
        self,
        pool: Rows,
        user: UserClassifier | None,
        prior: PriorTable | None,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._prior, self._user = rng, prior, user
        self._members: list[Member] = [member for member in (prior, self._user) if member]
        self._own = len(self._members)  # Where the default members start.
        self._weights = np.empty(0)
        # For each recorded answer: its candidates' codes, the answer first, and their scores.
        self._codes = np.empty((0, _CANDIDATES), np.int32)
        self._scores = np.empty((0, _CANDIDATES, 0), np.float32)
        self._ages = np.empty(0)  # The errors made before the fit that scored it.
        self._errors = self._age = _HEAD_START
        if not self._user:
            self._add_defaults(pool)

    def _add_defaults(self, pool: Rows) -> None:
        trees, graph = self._rng.spawn(2)
        self._members += [Linear(pool), KernelRidge(pool), Propagation(pool, graph)]
        if pool.Z.shape[1] <= ExtraTrees.most_columns:
            self._members.append(ExtraTrees(trees))

    def fit(self, pool: Rows, training: Rows, codes: Ints, k: int) -> Guess:
        unseen = np.bincount(codes, minlength=k) == 0
        seen = k - int(unseen.sum())

        def fit(member: Member) -> Fit | None:
            able = member is self._prior or 1 < seen <= member.most_classes
            return member.fit(pool, training, codes, k) if able else None

        fits, self.complaint = [fit(self._prior)] if self._prior else [], None
        if self._user:
            try:
                fits.append(fit(self._user))
            except ValueError as error:  # Many classifiers refuse a handful of rows.
                fits.append(None)
                self.complaint = f"classifier failed on {len(codes)} answers: {error}"
                if len(self._members) == self._own:
                    self._add_defaults(pool)
        defaults = self._members[self._own :]
        wanted = self.complaint or not self._user
        fits += map_on_threads(fit, defaults) if wanted else [None] * len(defaults)
        self._age = self._errors
        self._reweigh()
        scorers = [each and each.scorer for each in fits]
        self._fitted = _Fitted(scorers, self._weights, unseen, bool(self._prior))
        self._pool, self._shortcuts = pool, [each and each.on_pool for each in fits]
        self._guess = self._fitted.guess(pool, self._shortcuts)
        return self._guess

    def record(self, rows: Rows, codes: Ints) -> None:
        fitted, k = self._fitted, len(self._fitted.unseen)
        rows, codes = rows.at(np.flatnonzero(codes < k)), codes[codes < k]
        positions = self._pool.find(rows.numbers)
        for part in score_slices(len(codes), k):
            tables, truth, at = fitted.each(rows.at(part)), codes[part], positions[part]
            for table, shortcut in zip(tables, self._shortcuts, strict=True):
                if shortcut and table is not None:  # The pool's rows are guessed by these.
                    table[at >= 0] = shortcut(at[at >= 0])
            total = fitted.total(fitted.each(rows.at(part), tables), len(truth))[:, :k]
            missed = np.count_nonzero(total.argmax(axis=1) != truth)
            total[np.arange(len(truth)), truth] = np.inf
            best = np.argsort(-total, axis=1, kind="stable")[:, :_CANDIDATES]
            kept = np.full((len(truth), _CANDIDATES), -1, np.int32)
            scores = np.zeros((len(truth), _CANDIDATES, len(tables)), np.float32)
            kept[:, : best.shape[1]] = best
            for member, table in enumerate(tables):
                if table is not None:
                    scores[:, : best.shape[1], member] = np.take_along_axis(table, best, 1)
            self._codes = np.concatenate([self._codes, kept])
            self._scores = np.concatenate([self._scores, scores])
            self._ages = np.append(self._ages, np.full(len(truth), self._age))
            self._errors += int(missed)

    def history(self) -> History:
        total = self._scores @ self._weights + np.where(self._codes < 0, _IMPOSSIBLE, 0)
        # Reversed, so that a tie does not go to the answer.
        places, margins = Guess.of(total[:, ::-1])
        places = _CANDIDATES - 1 - places
        margins[self._codes[:, 1] < 0] = _ONLY_CLASS
        guessed = self._codes[np.arange(len(places)), places]
        return History(Guess(guessed, margins), places > 0, self._recency())

    def guesser(self, trial: Rows | None = None) -> Callable[[Rows], Guess]:
        if trial is not None and not self._own:
            (codes, margins), k = self._guess, len(self._fitted.unseen)
            wanted = self._fitted.guess(trial).codes
            for share in _DOUBTED:
                marked = np.where(margins < np.quantile(margins, share), k, codes)
                forest = Forest(self._pool.Z, marked, k + 1, _EXIT_TREES, self._rng)
                if ((quick := _EarlyExit(forest, self._fitted))(trial).codes == wanted).all():
                    return quick
        return self._fitted.guess

    def scorer(self) -> Scorer:
        if not self._prior:
            return self._fitted
        # A new point has no prior. The others may have left it all the weight, so theirs is reset.
        weights = np.array([member.weight for member in self._members])
        return replace(self._fitted, scorers=[None, *self._fitted.scorers[1:]], weights=weights)

    def _recency(self) -> Floats:
        return (self._ages / self._ages.max(initial=1)) ** _RECENCY

    def _reweigh(self) -> None:
        """Find the most probable weights."""
        usual = np.array([member.weight for member in self._members])
        new = len(usual) - len(self._weights)
        self._scores = np.pad(self._scores, [(0, 0), (0, 0), (0, new)])
        start = np.append(self._weights, usual[len(self._weights) :]) / usual
        scores, counts = self._scores[-_WEIGHED:] * usual, self._recency()[-_WEIGHED:]
        absent = np.where(self._codes[-_WEIGHED:] < 0, _IMPOSSIBLE, 0)
        loss = partial(_log_loss, scores, absent, counts)
        bounds = [(0, None)] * len(usual)
        self._weights = usual * minimize(loss, start, jac=True, bounds=bounds, tol=1e-4).x


def _log_loss(scores: Floats, absent: Floats, counts: Floats, x: Floats) -> tuple[float, Floats]:
    """The negative log-posterior and its gradient, for weights x in units of their defaults."""
    logs = log_softmax(scores @ x + absent, axis=1)
    residuals = np.exp(logs)
    residuals[:, 0] -= 1
    gradient = np.tensordot(residuals * counts[:, None], scores, 2)
    pull = (x - 1) / _WEIGHT_SPREAD**2
    return pull @ (x - 1) / 2 - counts @ logs[:, 0], gradient + pull
