"""The loop of the paper's algorithms: sample uniformly, infer, and remove what is labelled.

The inference has one-sided error: it may leave a row out of its cluster, but never puts it in
another. So the labels are exact at any sample size, which decides only how many rounds there are.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, Step
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.points import UNLABELLED
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.strategy import Outcome, RunContext, Source, Strategy
from fastrecover_kernels.jit import Ints

Inference: TypeAlias = Callable[
    [Assumption, Pool, Sequence[Hashable], np.random.Generator], Closure
]
"""Proves rows of a pool from the answers in it, and returns a closure that can justify them."""

Sizer: TypeAlias = Callable[[int, int], float]
"""A round's sample size, from the number of columns and of clusters seen so far."""

_FIRST_SAMPLE = 16  # Small, as one that is too small costs only a few doublings.
_ENOUGH = 0.4  # The share of the remaining rows that a round must remove, or the sample doubles.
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
        self._answered = np.zeros(points.n, np.bool_)
        self._replay = _Replay(context, assume, infer, [], np.full(points.n, _NEVER, np.int32))
        self._doubling_size, self._read, self._resolved = _FIRST_SAMPLE, 0, 0
        self._sample: Ints = np.empty(0, np.int64)
        self._next = 0  # The sample before this place has been answered.

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        if not len(self._sample) and self._resolved < len(self._codes):
            self._draw()
        left = map(int, self._sample[self._next :])
        return [*islice((r for r in left if not self._answered[r] and r not in pending), count)]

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

    def _draw(self) -> None:
        askable = np.flatnonzero((self._codes == UNLABELLED) & ~self._answered)
        m, k = self.context.points.m, max(1, len(self.context.answers.classes))
        size = self.size(m, k) if callable(self.size) else self.size or self._doubling_size
        size = int(np.ceil(min(max(size, 1), len(askable))))
        self._sample, self._next = self.rng.choice(askable, size, replace=False), 0

    def _catch_up(self) -> None:
        rows, codes = self.context.answers.since(self._read)
        self._read += len(rows)
        self._answered[rows] = True
        rows, codes = rows[codes != UNLABELLED], codes[codes != UNLABELLED]
        before = self._codes[rows]
        for at in np.flatnonzero((before != UNLABELLED) & (before != codes)):
            raise Contradiction(int(rows[at]), int(before[at]))
        self._label(rows[before == UNLABELLED], codes[before == UNLABELLED])
        while self._next < len(self._sample) and self._answered[self._sample[self._next]]:
            self._next += 1
        if self._next and self._next == len(self._sample):
            self._finish_round()

    def _label(self, rows: Ints, codes: Ints) -> None:
        self._codes[rows], self._replay.last_round[rows] = codes, len(self.rounds)
        self._resolved += len(rows)

    def _finish_round(self) -> None:
        self._replay.samples.append(self._sample)
        pool = self._replay.closure(len(self.rounds)).pool
        proved = (pool.codes != UNLABELLED) & ~pool.asked
        rows, codes = pool.rows[proved], pool.codes[proved]
        before = self._codes[rows]  # Answers from outside the sample.
        for at in np.flatnonzero((before != UNLABELLED) & (before != codes)):
            raise Contradiction(int(rows[at]), int(codes[at]))
        self._label(rows[before == UNLABELLED], codes[before == UNLABELLED])
        done = Round(len(pool), len(self._sample), int(np.count_nonzero(before == UNLABELLED)))
        self.rounds.append(done)
        if done.sampled + done.proved < _ENOUGH * done.remaining:
            self._doubling_size *= 2
        self._sample, self._next = self._sample[:0], 0
