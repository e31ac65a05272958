"""Closures at falling gamma, for as long as they cover every row at a modest cost."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fastrecover.assumptions.closure import MarginAssumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.points import OPEN, ArrayPoints, Codes
from fastrecover.recovery.answers import Answers
from fastrecover.recovery.prover import Prover
from fastrecover.recovery.stage import Listed, Stage, find
from fastrecover.recovery.strategy import Job, Outcome
from fastrecover_kernels.jit import Ints

_HIGHEST, _LOWEST = 1.0, 0.004
_DISPUTES = 8


class Ladder(Stage):
    """Finds a low gamma that covers a pool, and then tries it on all the rows.

    A gamma above the true margin can flood across a border without meeting an answer, so rows
    on which the closure and the guess differ are put to the oracle before `proof` is set.
    """

    def __init__(
        self, job: Job, family: MarginAssumption, pool: Ints, guess: Codes, purse: int
    ) -> None:
        super().__init__(job.answers)
        self._job, self._family, self._guess = job, family, guess
        self._pool, self._purse = pool, purse
        self._pooled = replace(job, points=ArrayPoints(job.points.take(pool)), answers=Answers())
        self._read, self._start = 0, len(job.answers)
        self._best: Prover | None = None  # The lowest that has covered the pool.
        self._prover: Prover | None = None
        self._outcome: Outcome | None = None
        self._round = Listed(job.answers, [])
        self.proof: Outcome | None = None
        self.done = False
        self._share()
        self._descend(_HIGHEST)
        self._advance()

    def hear(self, row: int, code: int) -> None:
        self._round.hear(row, code)
        self._advance()

    def rows(self) -> Iterable[int]:
        return self._round.rows()

    def surprised(self) -> bool:
        """Whether one of its answers went against the guess."""
        rows, codes = self.answers.since(self._start)
        return bool(((self._job.points.get(self._guess, rows) != codes) & (codes != OPEN)).any())

    def _advance(self) -> None:
        while self._round.done and not self.done:
            self._share()
            try:
                self._round = Listed(self.answers, self._step())
            except Contradiction:
                self._best = None
                if self._whole:
                    self.done = True
                else:
                    self._descend(self._gamma * 0.7)

    def _share(self) -> None:
        """Pass the answers on to the pool's own run, where rows are positions."""
        rows, codes = self.answers.since(self._read)
        self._read += len(rows)
        for position, code in zip(find(self._pool, rows).tolist(), codes.tolist(), strict=True):
            if position >= 0:
                label = None if code == OPEN else self.answers.classes[code]
                self._pooled.answers.add(position, label)

    def _descend(self, gamma: float) -> None:
        answers = self._pooled.answers
        if self._best is None and len(answers.classes) > 1:
            rows, codes = answers.labelled()
            measured = self._family.measure(self._pooled.points.take(rows), codes, answers.classes)
            gamma = min(gamma, 0.9 * measured)
        if gamma < _LOWEST:
            self._conclude()
        else:
            self._begin(self._pooled, float(f"{gamma:.2g}"))

    def _begin(self, job: Job, gamma: float) -> None:
        self._gamma, self._whole = gamma, job is self._job
        self._prover = Prover(job, self._family.at(gamma))
        self._yields: deque[float] = deque(maxlen=3)
        self._before = (0, 0)

    def _conclude(self) -> None:
        if self._best is None:
            self.done = True
        else:
            self._purse = max(self._purse, 32)
            self._begin(self._job, self._best.assume.gamma or 0.0)

    def _step(self) -> list[int]:
        """The next rows to ask about, or none after a move to another rung."""
        assert self._prover is not None
        rows = self._prover.propose(2 + len(self.answers.classes) // 4, ())
        if rows and self._affordable(self._prover, len(rows)):
            self._purse -= len(rows)
            return rows if self._whole else self._pool[rows].tolist()
        if self._whole:
            return self._settle(self._prover) if not rows else self._stop(None)
        if rows:
            self._conclude()
        else:
            if self._best is None:
                self._purse = min(self._purse, 8 + len(self.answers.classes))
            self._best = self._prover
            self._descend(self._gamma / 2)
        return []

    def _affordable(self, prover: Prover, count: int) -> bool:
        """Whether the purse would cover the open rows at the best recent rate."""
        resolved, (earlier, asked) = prover.resolved(), self._before
        self._before = (resolved, count)
        seeded = all(map(prover.closure.seeded, range(len(prover.job.answers.classes))))
        if asked and seeded:
            self._yields.append((resolved - earlier) / asked)
        if len(self._yields) < 2:
            return count <= self._purse
        left = prover.job.points.n - resolved
        return count <= self._purse and left <= self._purse * max(1, *self._yields)

    def _settle(self, prover: Prover) -> list[int]:
        first, self._outcome = self._outcome is None, self._outcome or prover.outcome()
        if first:
            differing = np.asarray(np.flatnonzero(self._outcome.codes != self._guess))
            rows = self._job.rng(1).permutation(differing)[: len(self.answers) + _DISPUTES].tolist()
            if disputed := [row for row in rows if row not in self.answers][:_DISPUTES]:
                return disputed
        promise = f"The labels are exact if {prover.assume!r} holds."
        return self._stop(replace(self._outcome, promise=promise))

    def _stop(self, proof: Outcome | None) -> list[int]:
        self.proof, self.done = proof, True
        return []
