"""The loop of the paper's algorithms: sample uniformly, infer, and remove what is labelled.

The inference has one-sided error: it may leave a row out of its cluster, but never puts it in
another. So the labels are exact at any sample size, which decides only how many rounds there are.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, Step
from fastrecover.assumptions.pool import Pool
from fastrecover.points import UNLABELLED
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.strategy import (
    Backlog,
    Outcome,
    RunContext,
    Source,
    Strategy,
    check_agreement,
)
from fastrecover_kernels.jit import Ints

Inference: TypeAlias = Callable[
    [Assumption, Pool, Sequence[Hashable], np.random.Generator], Closure
]
"""Proves rows of a pool from the answers in it, and returns a closure that can justify them."""

Sizer: TypeAlias = Callable[[int, int], float]
"""A round's sample size, from the number of columns and of clusters seen so far."""

_FIRST_SAMPLE = 16  # Small, as one that is too small costs only a few doublings.
_ENOUGH = 0.4  # The share of the remaining rows that a round must remove, or the sample doubles.
_MODEST_SAMPLE = 0.1  # A first sample of under this share of the rows is no cause for a warning.
_NEVER = np.iinfo(np.int32).max  # The last round of a row that has no label yet.


class Round(NamedTuple):
    """A finished round: of `remaining` rows, it asked about `sampled` and proved `proved` more."""

    remaining: int
    sampled: int
    proved: int


def smallest_hypotheses(
    assume: Assumption, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator
) -> Closure:
    """The learner of Theorems 3 and 4: each cluster gets the closure of its answers."""
    return flooded(assume.closure(pool, classes, rng))


def flooded(closure: Closure) -> Closure:
    """The closure, once it has taken in its pool's answers and proved what follows."""
    for position in np.flatnonzero(closure.pool.codes != UNLABELLED).tolist():
        closure.add(position, int(closure.pool.codes[position]))
    closure.flood()
    return closure


@dataclass(frozen=True)
class _Replay:
    """Works out a finished round, and works it out again when a row has to be explained."""

    context: RunContext
    assume: Assumption
    infer: Inference
    samples: list[Ints]
    last_round: Ints  # For each row, the last round that it takes part in.

    def closure(self, number: int) -> Closure:
        points, answers, sample = self.context.points, self.context.answers, self.samples[number]
        rows = np.flatnonzero(self.last_round >= number)
        pool = Pool(points.m, points.dtype)
        pool.extend(rows, points.take(rows))
        for position, row in zip(rows.searchsorted(sample).tolist(), sample.tolist(), strict=True):
            pool.answer(position, answers.code_of[row])
        rng = np.random.default_rng([self.context.seed, number])
        return self.infer(self.assume, pool, answers.classes, rng)

    def prove(self, row: int, code: int) -> list[Step]:
        return Proof(self.closure(int(self.last_round[row])), self.context.points)(row, code)


class SampleAndRemove(Strategy):
    """Each round infers from its own sample alone, on a copy of the rows that remain.

    Without a `size`, the sample starts small and doubles after a round that removes too little.
    """

    def __init__(
        self, context: RunContext, assume: Assumption, infer: Inference, size: Sizer | int | None
    ) -> None:
        super().__init__(context)
        points = context.points
        self.assume, self.size, self.rng = assume, size, context.rng(0)
        self.rounds: list[Round] = []
        self._codes = np.full(points.n, UNLABELLED, np.int32)
        self._replay = _Replay(context, assume, infer, [], np.full(points.n, _NEVER, np.int32))
        self._doubling_size, self._resolved = _FIRST_SAMPLE, 0
        self._sample: Ints = np.empty(0, np.int64)  # Of the round under way.
        self._backlog = Backlog(context)

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        if not len(self._sample) and self._resolved < len(self._codes):
            self._draw()
        return self._backlog.next(count, pending)

    def outcome(self) -> Outcome:
        self._catch_up()
        return Outcome(
            self.context.points.put(None, np.arange(len(self._codes)), self._codes),
            Source.PROVED,
            f"The labels are exact if {self.assume!r} holds.",
            prove=self._replay.prove,
            rounds=tuple(self.rounds),
        )

    def resolved(self) -> int:
        return self._resolved

    @property
    def too_early(self) -> bool:
        """Nothing is proved before the first round ends, so only its own size can be judged."""
        return not self.rounds and len(self._sample) < _MODEST_SAMPLE * len(self._codes)

    def _draw(self) -> None:
        answers, askable = self.context.answers, self._codes == UNLABELLED
        askable[answers.since(0)[0]] = False
        rows, m, k = np.flatnonzero(askable), self.context.points.m, max(1, len(answers.classes))
        size = self.size(m, k) if callable(self.size) else self.size or self._doubling_size
        size = int(np.ceil(min(max(size, 1), len(rows))))
        self._sample = self.rng.choice(rows, size, replace=False)
        self._backlog.extend(self._sample.tolist())

    def _catch_up(self) -> None:
        rows, codes = self._news()
        check_agreement(rows, codes, self._codes[rows])
        self._label(rows, codes)
        if len(self._sample) and not self._backlog.next(1, ()):
            self._finish_round()

    def _label(self, rows: Ints, codes: Ints) -> int:
        """Give these codes to the rows that have none. Returns how many gained a label."""
        new = (self._codes[rows] == UNLABELLED) & (codes != UNLABELLED)
        rows = rows[new]
        self._codes[rows], self._replay.last_round[rows] = codes[new], len(self.rounds)
        self._resolved += len(rows)
        return len(rows)

    def _finish_round(self) -> None:
        self._replay.samples.append(self._sample)
        pool = self._replay.closure(len(self.rounds)).pool
        proved = (pool.codes != UNLABELLED) & ~pool.asked
        rows, codes = pool.rows[proved], pool.codes[proved]
        check_agreement(rows, self._codes[rows], codes)  # Answers from outside the sample.
        done = Round(len(pool), len(self._sample), self._label(rows, codes))
        self.rounds.append(done)
        if done.sampled + done.proved < _ENOUGH * done.remaining:
            self._doubling_size *= 2
        self._sample = self._sample[:0]
