"""Which strategy runs, and what happens when an answer refutes its assumption.

A strategy holds nothing that cannot be worked out again from the answers and the audit. So it is
simply dropped after any exception, and copied before it changes if a result still refers to it.
"""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.errors import AssumptionError, AssumptionWarning
from fastrecover.points import UNLABELLED
from fastrecover.results.result import Violation
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.guess_and_audit import GuessAndAudit
from fastrecover.strategies.incomplete_rows import IncompleteRows
from fastrecover.strategies.spot_checks import SpotChecks
from fastrecover.strategies.strategy import Outcome, RunContext, Strategy

T = TypeVar("T")
Trusting = Callable[[RunContext, Assumption], Strategy]
"""Makes the strategy that takes a stated assumption at its word."""


class StrategyRunner:
    """Keeps a strategy going over a list of answers. It can be rebuilt from them at any time."""

    def __init__(self, context: RunContext, assume: Assumption | None, trusting: Trusting) -> None:
        self.context, self.assume, self._trusting = context, assume, trusting
        self.violations: list[Violation] = []
        self._strategy: Strategy | None = None
        self._shared = False  # An outcome holds parts of the strategy, which must not change.
        self._rebuilt_at = -1  # The number of answers at the last contradiction.
        self._warned = False

    def forget(self) -> None:
        """Drop every answer, and all that followed from them. The audit stays."""
        self.context = replace(self.context, answers=Answers())
        self.violations, self._strategy, self._rebuilt_at = [], None, -1

    def call(self, action: Callable[[Strategy], T]) -> T:
        """Run `action` on the strategy, or on its successor if the assumption falls meanwhile."""
        while True:
            # An interrupt leaves no half-updated strategy behind: the next call builds another.
            strategy, self._strategy = self._strategy, None
            if self._shared:
                context, self._shared = self.context, False
                common = context, context.answers, context.answers.classes, context.audit
                strategy = copy.deepcopy(strategy, {id(part): part for part in common})
            try:
                strategy = strategy or self._build()
                value = action(strategy)
            except Contradiction as contradiction:
                if self.violations:
                    raise
                self._contradicted(contradiction)
            else:
                self._strategy = strategy
                return value

    def outcome(self) -> Outcome:
        """The strategy's outcome, which later calls leave as it is."""
        outcome = self.call(lambda strategy: strategy.outcome())
        self._shared = outcome.prove is not None
        return outcome

    def _build(self) -> Strategy:
        assume, context = self.assume, self.context
        if assume is None or not assume.stated or self.violations:
            return GuessAndAudit(context, assume)
        if len(context.points.incomplete):
            strategy: Strategy = IncompleteRows(context, assume, self._trusting)
        else:
            strategy = self._trusting(context, assume)
        return SpotChecks(context, strategy, assume) if self._is_tested(assume) else strategy

    def _is_tested(self, assume: Assumption) -> bool:
        """Whether spot checks or an audit follow the proofs."""
        return self.context.checks != 0 or self.context.max_error is not None or bool(assume.caveat)

    def _contradicted(self, contradiction: Contradiction) -> None:
        """Record the violation, so that the next strategy assumes nothing, or else raise."""
        answers, assume = self.context.answers, self.assume
        assert assume is not None
        if assume.caveat and self._rebuilt_at != len(answers):
            # Only the part that the user did not state may have failed, so it gets one more try.
            self._rebuilt_at = len(answers)
            return
        label = answers.label(answers.code_of.get(contradiction.row, UNLABELLED))
        violation = Violation(contradiction.row, label, answers.label(contradiction.inferred))
        if family := assume.family:
            rows, codes = answers.labelled()
            points = self.context.points
            whole = ~np.isin(rows, points.incomplete)
            measured = family.measure(points.take(rows[whole]), codes[whole], answers.classes)
            violation = replace(violation, max_gamma=min(measured, assume.gamma or 0.0))
        if assume.strict and not self._is_tested(assume):
            raise AssumptionError(f"no concept of {assume!r} fits the answers: {violation}")
        self.violations.append(violation)
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{assume!r} does not hold: {violation}. Every answer is kept, and the run goes on "
                "as if nothing were assumed.",
                AssumptionWarning,
                stacklevel=2,
            )
