"""Which strategy runs, and what happens when an answer refutes its assumption."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar

from fastrecover.assumptions.closure import Assumption, MarginAssumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.errors import AssumptionError, AssumptionWarning
from fastrecover.points import UNLABELLED
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.strategy import RunContext, Strategy

T = TypeVar("T")
Plan = Callable[[RunContext, Assumption], Strategy]


@dataclass(frozen=True)
class Violation:
    """An answer that refuted the stated assumption.

    Attributes
    ----------
    row, label
        The answer.
    inferred
        The label that the assumption gave this row; None if it allowed no label at all.
    max_gamma
        For a margin, how large the true one can be at most.
    """

    row: int
    label: Hashable
    inferred: Hashable
    max_gamma: float | None = None

    def __str__(self) -> str:
        clash = "which no concept fits"
        if self.inferred is not None:
            clash = f"but the assumption makes it {self.inferred!r}"
        limit = "" if self.max_gamma is None else f"; the margin is at most {self.max_gamma:.4g}"
        return f"row {self.row} was answered {self.label!r}, {clash}{limit}"


class StrategyRunner:
    """Keeps a strategy going over a list of answers. It can be rebuilt from them at any time."""

    def __init__(self, context: RunContext, assume: Assumption | None, plan: Plan) -> None:
        self.context, self.assume, self._plan = context, assume, plan
        self.violations: list[Violation] = []
        self._strategy: Strategy | None = None
        self._warned = False

    def forget(self) -> None:
        """Drop every answer, and all that followed from them."""
        self.context = replace(self.context, answers=Answers())
        self.violations, self._strategy = [], None

    def call(self, action: Callable[[Strategy], T]) -> T:
        """Run `action` on the strategy, or on its successor if the assumption falls meanwhile."""
        while True:
            # An interrupt leaves no half-updated strategy behind: the next call builds another.
            strategy, self._strategy = self._strategy, None
            try:
                strategy = strategy or self._build()
                value = action(strategy)
            except Contradiction as contradiction:
                if self.violations:
                    raise
                self._refute(contradiction)
            else:
                self._strategy = strategy
                return value

    def _build(self) -> Strategy:
        assume, context = self.assume, self.context
        if assume is None or not assume.stated or self.violations:
            from fastrecover.strategies.guess_and_audit.unknown import Unknown

            if (
                self.violations and context.checks != 0
            ):  # The checks had the other half of the risk.
                context = replace(context, confidence=(1 + context.confidence) / 2)
            return Unknown(context, assume.family if assume else None)
        strategy = self._plan(context, assume)
        if context.checks == 0:
            return strategy
        from fastrecover.strategies.spot_checks import SpotChecks

        return SpotChecks(context, strategy, assume)

    def _refute(self, contradiction: Contradiction) -> None:
        answers, assume = self.context.answers, self.assume
        label, inferred = (
            None if code == UNLABELLED else answers.classes[code]
            for code in (answers.code_of.get(contradiction.row, UNLABELLED), contradiction.inferred)
        )
        violation = Violation(contradiction.row, label, inferred)
        assert assume is not None
        if family := assume.family:
            largest = min(self._largest_margin(family), assume.gamma or 0.0)
            violation = replace(violation, max_gamma=largest)
        if assume.strict and self.context.checks == 0:
            raise AssumptionError(f"no concept of {assume!r} fits the answers: {violation}")
        self.violations.append(violation)
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{assume!r} does not hold: {violation}. Every answer is kept, and the run goes on "
                "as if the margin were unknown.",
                AssumptionWarning,
                stacklevel=2,
            )

    def _largest_margin(self, assume: MarginAssumption) -> float:
        rows, codes = self.context.answers.labelled()
        return assume.measure(self.context.points.take(rows), codes, self.context.answers.classes)
