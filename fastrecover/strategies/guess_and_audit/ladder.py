"""Closures at falling gamma, for as long as they cover every row at a modest cost."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import MarginAssumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.points import UNLABELLED, ArrayPoints, Codes
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.guess_and_audit.stage import Listed, Stage, find
from fastrecover.strategies.strategy import Outcome, RunContext
from fastrecover_kernels.jit import Ints

_HIGHEST, _LOWEST = 1.0, 0.004
_MEASURED = 2**20  # Values of X, up to which the margin of the final labels is measured exactly.
_DISPUTES = 8


class Ladder(Stage):
    """Finds a low gamma that covers a pool, and then tries it on all the rows.

    It asks about `purse` questions at most, and gives a gamma up as soon as its answers prove too
    few rows each. One above the true margin can flood across a border without meeting an answer,
    so rows on which the closure and the guess differ are put to the oracle before `proof` is set.
    """

    def __init__(
        self, context: RunContext, family: MarginAssumption, pool: Ints, guess: Codes, purse: int
    ) -> None:
        super().__init__(context.answers)
        self._context, self._family, self._guess, self._pool = context, family, guess, pool
        self._pooled = replace(
            context, points=ArrayPoints(context.points.take(pool)), answers=Answers()
        )
        self._read, self._start = 0, len(context.answers)
        self._purse, self._kept = purse, 0  # What is kept back is for the run on all the rows.
        self._small = context.points.n * context.points.m <= _MEASURED
        # More rows can only lower a margin, so gamma stays short of one measured on some. Among
        # many columns distances are much alike, and they lower it little.
        self._short = 0.9 if self._small or context.points.m > 32 else 0.8
        self._best: float | None = None  # The lowest gamma that has covered the pool.
        self._outcome: Outcome | None = None
        self._before: tuple[int, int]  # Rows resolved, and then asked, in the last round.
        self._round = Listed(context.answers, [])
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
        return bool(
            ((self._context.points.get(self._guess, rows) != codes) & (codes != UNLABELLED)).any()
        )

    def _advance(self) -> None:
        while self._round.done and not self.done:
            self._share()
            try:
                self._round = Listed(self.answers, self._step())
            except Contradiction:
                self._best, self.done = None, self._prover.context is self._context
                if not self.done:
                    self._descend(0.8 * self._gamma)

    def _share(self) -> None:
        """Pass the answers on to the pool's own run, where rows are positions."""
        rows, codes = self.answers.since(self._read)
        self._read += len(rows)
        for position, code in zip(find(self._pool, rows).tolist(), codes.tolist(), strict=True):
            if position >= 0:
                label = None if code == UNLABELLED else self.answers.classes[code]
                self._pooled.answers.add(position, label)

    def _step(self) -> list[int]:
        """The next rows to ask about, or none after a move to another gamma."""
        whole = self._prover.context is self._context
        with parallel.limit(None if whole else 1):  # A pool's steps are too short for threads.
            rows = self._prover.propose(2 + len(self.answers.classes) // 4, ())
        if rows and self._affordable(len(rows)):
            self._purse -= len(rows)
            return rows if whole else self._pool[rows].tolist()
        if whole and not rows:
            return self._settle()
        if whole:
            self.done = True
        elif rows:
            self._widen()
        else:
            self._covered()
        return []

    def _affordable(self, count: int) -> bool:
        """Whether the purse would cover the open rows at the best recent rate."""
        prover = self._prover
        resolved, (earlier, asked) = prover.resolved(), self._before
        self._before = (resolved, count)
        if asked and all(map(prover.closure.seeded, range(len(prover.context.answers.classes)))):
            self._yields.append((resolved - earlier) / asked)
        rate = max(1, *self._yields) if len(self._yields) > 1 else np.inf
        return count <= self._purse and prover.context.points.n - resolved <= self._purse * rate

    def _descend(self, gamma: float) -> None:
        if self._best is None:
            answered = self._margin(self._pooled, *self._pooled.answers.labelled())
            gamma = min(gamma, self._short * answered)
        if gamma < _LOWEST:
            self._widen()
        else:
            self._begin(self._pooled, gamma)

    def _covered(self) -> None:
        """Note a gamma that covers the pool, unless the very labels that it gives refute it."""
        if self._best is None:
            margin = self._labels_margin(self._pooled, self._prover.outcome().codes)
            if self._gamma > 1.05 * self._short * margin:
                return self._descend(max(self._short * margin, self._gamma / 2))
            spare = min(self._purse, 8 + len(self.answers.classes))  # For a better claim.
            self._purse, self._kept = spare, self._kept + self._purse - spare
        self._best = self._gamma
        self._descend(self._gamma / 2)

    def _widen(self) -> None:
        """Go from the pool to all the rows."""
        if self._best is None:
            self.done = True
        else:
            self._purse = max(self._purse + self._kept, 32)
            self._begin(self._context, self._best)

    def _begin(self, context: RunContext, gamma: float) -> None:
        self._gamma, self._outcome = float(f"{gamma:.2g}"), None
        self._prover = ClosureStrategy(context, self._family.at(self._gamma))
        self._yields: deque[float] = deque(maxlen=3)
        self._before = (0, 0)

    def _settle(self) -> list[int]:
        """Test a closure that covers all the rows, and accept it once its tests are answered."""
        context = self._context
        if self._outcome is None:
            self._outcome = self._prover.outcome()
            if self._small and len(self._pool) < context.points.n:
                margin = self._labels_margin(context, self._outcome.codes)
                if margin <= self._gamma:
                    self.done = margin < self._gamma / 2  # Then it has flooded across a border.
                    if not self.done:
                        self._begin(context, self._short * margin)
                    return []
            differing = np.asarray(np.flatnonzero(self._outcome.codes != self._guess))
            rows = context.rng(1).permutation(differing)[: len(self.answers) + _DISPUTES].tolist()
            if disputed := [row for row in rows if row not in self.answers][:_DISPUTES]:
                return disputed
        promise = f"The labels are exact if {self._prover.assume!r} holds."
        self.proof, self.done = replace(self._outcome, promise=promise), True
        return []

    def _labels_margin(self, context: RunContext, codes: Codes) -> float:
        codes = np.asarray(codes)
        return self._margin(
            context, np.flatnonzero(codes != UNLABELLED), codes[codes != UNLABELLED]
        )

    def _margin(self, context: RunContext, rows: Ints, codes: Ints) -> float:
        if len(context.answers.classes) < 2:
            return np.inf
        return self._family.measure(context.points.take(rows), codes, context.answers.classes)
