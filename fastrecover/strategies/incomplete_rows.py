"""Rows with a missing cell, under a stated assumption: nothing can prove them, so each is asked.

`Points` reads such a row as a copy of a complete one, which changes no geometry. The inner strategy
hears "don't know" for it, so its answer proves nothing, and what is inferred for it is dropped.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from fastrecover.assumptions.closure import Assumption, Step
from fastrecover.assumptions.pool import Contradiction
from fastrecover.points import UNLABELLED
from fastrecover.strategies.answers import Answers, Labelling
from fastrecover.strategies.strategy import Backlog, Outcome, RunContext, Strategy
from fastrecover_kernels.jit import Ints


class IncompleteRows(Strategy):
    """The inner strategy has answers of its own, and so numbers the clusters in its own order."""

    def __init__(
        self,
        context: RunContext,
        assume: Assumption,
        trusting: Callable[[RunContext, Assumption], Strategy],
    ) -> None:
        super().__init__(context)
        self._answers = Answers()
        self._backlog = Backlog(context)
        self._backlog.extend(context.points.incomplete.tolist())
        for row in context.points.incomplete.tolist():
            self._answers.add(row, None)
        self._inner = trusting(replace(context, answers=self._answers), assume)

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        with self._translating():
            rows = self._inner.propose(count, [row for row in pending if row not in self._answers])
        return rows + self._backlog.next(count - len(rows), {*pending, *rows})

    def outcome(self) -> Outcome:
        with self._translating():
            inner = self._inner.outcome()
        points, answers = self.context.points, self.context.answers
        codes = Labelling(inner.codes, self._answers.classes).recoded(answers.classes)
        given = [answers.code_of.get(row, UNLABELLED) for row in points.incomplete.tolist()]
        codes = points.put(codes, points.incomplete, np.array(given, np.int32))
        own = [*map(self._answers.code, answers.classes)]
        prove = inner.prove and partial(_prove, inner.prove, own, points.incomplete)
        # A predictor is built anew from the answers, in the run's own numbering.
        return replace(inner, codes=codes, prove=prove, closure=None)

    def likeliest(self, row: int) -> Sequence[int]:
        with self._translating():
            return [self._outer(code) for code in self._inner.likeliest(row)]

    def resolved(self) -> int:
        return self._inner.resolved()

    def _outer(self, code: int) -> int:
        """The run's code for one of the inner strategy's."""
        return self.context.answers.code(self._answers.label(code))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Pass the new answers in, and any contradiction out."""
        rows, codes = self._news()
        for row, code in zip(rows.tolist(), codes.tolist(), strict=True):
            if row not in self._answers:
                self._answers.add(row, self.context.answers.label(code))
        try:
            yield
        except Contradiction as inner:
            raise Contradiction(inner.row, self._outer(inner.inferred)) from None


def _prove(
    prove: Callable[[int, int], Sequence[Step]], own: list[int], copies: Ints, row: int, code: int
) -> Sequence[Step]:
    """A chain may pass through a copy. That step is about the original, the first complete row."""
    original = int(np.setdiff1d(np.arange(len(copies) + 1), copies)[0])
    steps = []
    for step in prove(row, own[code]):
        at, *because = (original if i in copies else i for i in (step.row, *step.because))
        note = f" Row {step.row} lacks a cell, and only stands for row {at}." * (at != step.row)
        steps.append(replace(step, row=at, because=tuple(because), text=step.text + note))
    return steps
