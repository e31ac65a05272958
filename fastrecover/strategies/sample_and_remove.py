"""The loop that the paper's algorithms share: sample uniformly, infer on one side, remove."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, Step, nearest_first
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.points import UNLABELLED
from fastrecover.strategies.proof import Proof
from fastrecover.strategies.strategy import Outcome, RunContext, Source, Strategy
from fastrecover_kernels.jit import Ints

Inference: TypeAlias = Callable[
    [Assumption, Pool, Sequence[Hashable], np.random.Generator], Closure
]
"""Proves rows of a pool from the answers in it, and returns a closure that can justify them."""

Sizer: TypeAlias = Callable[[Assumption, int, int], float]
"""A round's sample size, from the assumption, the columns, and the clusters seen so far."""

FIRST_SAMPLE = 16
_ENOUGH = 0.4  # The share of the remaining rows that a round must remove, or the sample doubles.
_LANDMARKS = 1024  # Answers kept for guessing a row's cluster.
_NEVER = np.iinfo(np.int32).max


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
    for position in np.flatnonzero(closure.pool.codes != UNLABELLED).tolist():
        closure.add(position, int(closure.pool.codes[position]))
    closure.flood()
    return closure


@dataclass(frozen=True)
class _Replay:
    """Works out a finished round, and works it out again when a row has to be explained."""

    context: RunContext
    assume: Assumption
    learn: Inference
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
        return self.learn(self.assume, pool, answers.classes, rng)

    def prove(self, row: int, code: int) -> list[Step]:
        return Proof(self.closure(int(self.last_round[row])), self.context.points)(row, code)


class SampleAndRemove(Strategy):
    """Each round learns from its own sample alone, on a copy of the rows that remain.

    Without a `sizer`, the sample starts small and doubles after a round that removes too little.
    """

    def __init__(
        self, context: RunContext, assume: Assumption, learn: Inference, sizer: Sizer | None
    ) -> None:
        super().__init__(context)
        points = context.points
        self.assume, self.sizer, self.rng = assume, sizer, context.rng(0)
        self.rounds: list[Round] = []
        self._codes = np.full(points.n, UNLABELLED, np.int32)
        self._answered = np.zeros(points.n, np.bool_)
        self._replay = _Replay(context, assume, learn, [], np.full(points.n, _NEVER, np.int32))
        self._landmarks = Pool(points.m, points.dtype)
        self._size, self._read, self._resolved = FIRST_SAMPLE, 0, 0
        self._sample: Ints = np.empty(0, np.int64)
        self._next = 0  # The sample before this place has been answered.

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        self._catch_up()
        if not len(self._sample) and self._resolved < len(self._codes):
            self._draw()
        rows: list[int] = []
        for row in map(int, self._sample[self._next :]):
            if len(rows) == count:
                break
            if not self._answered[row] and row not in pending:
                rows.append(row)
        return rows

    def outcome(self) -> Outcome:
        self._catch_up()
        return Outcome(
            self.context.points.put(None, np.arange(len(self._codes)), self._codes),
            Source.PROVED,
            f"The labels are exact if {self.assume!r} holds.",
            gamma=self.assume.gamma,
            prove=self._replay.prove,
            rounds=tuple(self.rounds),
        )

    def likeliest(self, row: int) -> Sequence[int]:
        point = self.context.points.take(np.array([row]))[0]
        return nearest_first(point, self._landmarks.X, self._landmarks.codes)

    def resolved(self) -> int:
        return self._resolved

    def _draw(self) -> None:
        context, askable = (
            self.context,
            np.flatnonzero((self._codes == UNLABELLED) & ~self._answered),
        )
        k = max(1, len(context.answers.classes))
        size = self.sizer(self.assume, context.points.m, k) if self.sizer else self._size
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
        self._mark(rows, codes)
        while self._next < len(self._sample) and self._answered[self._sample[self._next]]:
            self._next += 1
        if self._next and self._next == len(self._sample):
            self._finish_round()

    def _label(self, rows: Ints, codes: Ints) -> None:
        self._codes[rows], self._replay.last_round[rows] = codes, len(self.rounds)
        self._resolved += len(rows)

    def _mark(self, rows: Ints, codes: Ints) -> None:
        """Keep the early answers as landmarks, and the first of each cluster."""
        marks = self._landmarks
        firsts = np.unique(codes, return_index=True)[1]
        novel = firsts[codes[firsts] > marks.codes.max(initial=UNLABELLED)]
        kept = np.union1d(novel, np.arange(min(len(rows), _LANDMARKS - len(marks))))
        if len(kept):
            marks.extend(rows[kept], self.context.points.take(rows[kept]))
            marks.codes[-len(kept) :] = codes[kept]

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
            self._size *= 2
        self._sample, self._next = self._sample[:0], 0
