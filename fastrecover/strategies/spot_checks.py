"""Testing a stated assumption with a few extra questions, once it has labelled every row."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.learning.outliers import find_outliers
from fastrecover.points import UNLABELLED
from fastrecover.strategies.guess_and_audit.audit import draw_unanswered
from fastrecover.strategies.strategy import Outcome, RunContext, Strategy

_RANDOM_SHARE = 3  # One check in so many is uniformly random. They catch the large mistakes.


class SpotChecks(Strategy):
    """Runs a strategy to its end, then asks about rows that it proved. A mismatch refutes it."""

    def __init__(self, context: RunContext, trusting: Strategy, assume: Assumption) -> None:
        super().__init__(context)
        self._trusting, self._assume = trusting, assume
        self._claim: Outcome | None = None
        self._checks: dict[int, int] = {}  # Each row's proved code.
        self._random: list[int] = []
        self._read = 0

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        if self._claim is None:
            rows = self._trusting.propose(count, pending)
            if rows or pending:
                return rows
            self._plan(self._trusting.outcome())
        self._compare()
        left = (
            row for row in self._checks if row not in self.context.answers and row not in pending
        )
        return list(islice(left, count))

    def outcome(self) -> Outcome:
        if self._claim is None:
            return self._trusting.outcome()
        self._compare()
        code_of = self.context.answers.code_of
        passed = sum(code_of.get(row) == code for row, code in self._checks.items())
        if not passed:
            return self._claim
        bound = None
        promise = f"The labels are exact if {self._assume!r} holds, and {passed} checks agreed."
        if self._random and all(code_of.get(row) == self._checks[row] for row in self._random):
            # Half of the risk is kept for the audit that would follow a refutation.
            bound = 1 - ((1 - self.context.confidence) / 2) ** (1 / len(self._random))
        n_checks = sum(row in code_of for row in self._checks)
        return replace(self._claim, promise=promise, error_bound=bound, n_checks=n_checks)

    def likeliest(self, row: int) -> Sequence[int]:
        return [self._checks[row]] if row in self._checks else self._trusting.likeliest(row)

    def resolved(self) -> int:
        return self._trusting.resolved()

    def _plan(self, claim: Outcome) -> None:
        context, rng = self.context, self.context.rng(1)
        points, answered = context.points, context.answers.since(0)[0]
        allowed = (
            24 + 4 * len(context.answers.classes) if context.checks is None else context.checks
        )
        unanswered = points.n - len(answered)
        if unanswered and context.answers.classes:
            drawn = unanswered if unanswered <= allowed else max(1, allowed // _RANDOM_SHARE)
            self._random = draw_unanswered(points.n, answered, drawn, rng).tolist()
            aimed = (
                find_outliers(
                    points,
                    claim.codes,
                    answered,
                    [*map(self._assume.metric_of, context.answers.classes)],
                    rng,
                )
                if drawn < unanswered
                else []
            )
            self._random += self._top_up(aimed, allowed, rng)
            rows = np.array([*dict.fromkeys([*self._random, *aimed])][:allowed])
            codes = points.get(claim.codes, rows)
            self._checks = dict(zip(rows.tolist(), codes.tolist(), strict=True))
        self._claim, self._read = claim, len(answered)

    def _top_up(self, aimed: list[int], allowed: int, rng: np.random.Generator) -> list[int]:
        """More random rows, for a large allowance that the suspects do not fill."""
        taken = np.array([*self.context.answers.code_of, *self._random])
        count = min(allowed - len(self._random) - len(aimed), self.context.points.n - len(taken))
        return draw_unanswered(self.context.points.n, taken, max(0, count), rng).tolist()

    def _compare(self) -> None:
        assert self._claim is not None
        rows, answers = self.context.answers.since(self._read)
        self._read += len(rows)
        for row, answer in zip(rows.tolist(), answers.tolist(), strict=True):
            proved = self._checks.get(row)
            if proved is None:
                proved = int(self.context.points.get(self._claim.codes, np.array([row]))[0])
            if answer not in (UNLABELLED, proved):
                raise Contradiction(row, proved)
