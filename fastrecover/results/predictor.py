"""Labels for points that were not in X: by a run's closures, or else by its learner."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import softmax

from fastrecover.assumptions.closure import Assumption
from fastrecover.learning.learner import Classifier
from fastrecover.learning.model import score_slices
from fastrecover.points import UNLABELLED, Codes, Points, as_points
from fastrecover.strategies.answers import Answers, code_table
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.guess_and_audit import fitted_learner
from fastrecover.strategies.strategy import Outcome, RunContext
from fastrecover.threads import map_on_threads
from fastrecover_kernels.jit import Floats, Ints


class Predictor:
    """Call it on points for their codes.

    Under an assumption that stands, a code is right if the assumption still holds once that point
    is added to X, and is -1 where that settles nothing. Otherwise it is the learner's guess.
    """

    def __init__(
        self,
        outcome: Outcome,
        context: RunContext,
        assume: Assumption | None,
        classes: Sequence[Hashable],
    ) -> None:
        self._outcome, self._context, self._assume = outcome, context, assume
        self._classes = classes

    def __call__(self, X: Any) -> Codes:
        points = self._read(X, self._outcome.prove is None)
        if self._outcome.prove is None:
            return points.map(partial(_likeliest, self._probabilities), np.dtype(np.int32))
        codes = points.map(self._by_closure, np.dtype(np.int32))
        return points.put(codes, points.incomplete, np.full(len(points.incomplete), UNLABELLED))

    def probabilities(self, X: Any) -> Floats:
        """One row a point and one column a class. A proved label has probability 1."""
        points = self._read(X, True)
        chances = self._probabilities(points.take(np.arange(points.n)))
        if self._outcome.prove is not None:
            codes = np.asarray(self(X))
            chances[codes != UNLABELLED] = np.eye(len(self._classes))[codes[codes != UNLABELLED]]
        return chances

    @cached_property
    def classifier(self) -> Classifier:
        """The run's last model, or else one fitted to its answers now."""
        if not (self._context.answers.classes or self._context.blind):
            raise ValueError("there is no answer to guess from")
        model = self._outcome.classifier or fitted_learner(self._context, self._assume).classifier
        assert model is not None
        return model

    def _read(self, X: Any, encoded: bool) -> Points:
        """New points, read as X was: `encoded` for a learner, or else for the closures."""
        if self._context.blind:
            raise ValueError("a run with no X says nothing of new points")
        points = as_points(self._context.points, cells="encode" if encoded else None).like(X)
        if self._assume:
            self._assume.check_new_points(self._context.points.like(X))
        return points

    @cached_property
    def _probabilities(self) -> Callable[[Floats], Floats]:
        table = code_table(self.classifier.classes, self._classes)
        return partial(_probabilities, self.classifier, table, len(self._classes))

    @cached_property
    def _by_closure(self) -> Callable[[Floats], Ints]:
        context, closure, assume = self._context, self._outcome.closure, self._assume
        assert assume is not None
        classes = context.answers.classes
        if closure is None:  # The strategy kept none, so one is grown from the answers.
            answers, incomplete = Answers(), set(context.points.incomplete.tolist())
            for row, code in context.answers.code_of.items():
                answers.add(row, None if row in incomplete else context.answers.label(code))
            strategy = ClosureStrategy(replace(context, answers=answers), assume)
            strategy.propose(1, ())
            closure, classes = strategy.closure, answers.classes
        table = code_table(classes, self._classes)
        return partial(_recoded, assume.predictor(closure, classes), table)


def _recoded(predict: Callable[[Floats], Ints], table: Ints, block: Floats) -> Ints:
    return table[predict(block)]


def _probabilities(model: Classifier, table: Ints, k: int, block: Floats) -> Floats:
    """The model's probabilities, over those of its classes that the result has."""
    columns = np.flatnonzero((table != UNLABELLED) & (table < k))

    def one(part: slice) -> Floats:
        assert model.scorer is not None
        scores = model.scorer(model.scaler(np.full(len(block[part]), -1), block[part]))
        chances = np.zeros((len(scores), k))
        chances[:, table[columns]] = softmax(scores[:, columns].astype(np.float64), axis=1)
        return chances

    return np.concatenate(map_on_threads(one, score_slices(len(block), k)))


def _likeliest(chances: Callable[[Floats], Floats], block: Floats) -> Ints:
    return np.concatenate(
        [chances(block[part]).argmax(axis=1) for part in score_slices(len(block), 1)]
    )
