"""Testing a stated assumption with extra questions, once it has labelled every row.

Some checks are aimed at outliers, and the rest are the audit's random draws, which go on until it
passes if the run has a `max_error`. Any answer that differs from its label refutes the assumption.
Both kinds are kept in the audit's record, so they are made again only if the labels change.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.pool import Contradiction
from fastrecover.learning.outliers import find_outliers
from fastrecover.points import UNLABELLED
from fastrecover.strategies.answers import Labelling
from fastrecover.strategies.audit import Stakes, allowed_errors
from fastrecover.strategies.audit_plan import HIGHEST_STAKE
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.strategy import (
    DEFAULT_MAX_ERROR,
    Backlog,
    Outcome,
    RunContext,
    Source,
    Strategy,
)

_CHECKS, _CHECKS_A_CLUSTER = 24, 4  # By default: about as many again as the proofs take.
_RANDOM_SHARE = 3  # One check in so many is uniformly random. They catch the large mistakes.
_LEAST_STAKE = 0.2  # The best where blanks take up four fifths of the errors allowed.


class SpotChecks(Strategy):
    """Runs a strategy that trusts the assumption to its end, and then tests what it claims."""

    def __init__(self, context: RunContext, trusting: Strategy, assume: Assumption) -> None:
        super().__init__(context)
        self._trusting, self._assume = trusting, assume
        max_error = context.max_error
        max_error = DEFAULT_MAX_ERROR if max_error is None and assume.caveat else max_error
        self._allowed = None if max_error is None else allowed_errors(context.points.n, max_error)
        self._claim: Outcome | None = None
        self._backlog = Backlog(context)
        self._random, self._until = 0, 0.0  # The draws still due: a count, and then an exposure.
        self._checked = self._blanks = 0  # Answers to checks, and the "don't know" among them.
        if isinstance(trusting, ClosureStrategy) and assume.family and context.checks != 0:
            trusting.screens = not context.audit.checks

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        if self._claim is None:
            rows = self._trusting.propose(count, pending)
            if rows or pending:
                return rows
            self._plan(self._trusting.outcome())
        self._compare()
        rows, room = self._backlog.next(count, pending), self.context.room
        while (short := (count if room is None else min(count, room)) - len(rows)) > 0:
            if not (self._draw(short) or not (rows or pending or self._passed())):
                break
            rows = self._backlog.next(count, pending)
        return rows

    def outcome(self) -> Outcome:
        claim, caveat = self._claim or self._trusting.outcome(), self._assume.caveat
        if caveat:
            claim = replace(claim, inferred=Source.GUESSED, condition=caveat)
        if self._claim is None:
            return claim
        self._compare()
        tally = self.context.tally()
        passed = self._allowed is None or tally.passes(self._allowed)
        bound = max(tally.bound, self._allowed or 0)
        return replace(claim, bound=bound, finished=passed and not self._random)

    def likeliest(self, row: int) -> Sequence[int]:
        if self._claim is None:
            return self._trusting.likeliest(row)
        code = int(self.context.points.get(self._claim.codes, np.array([row]))[0])
        return [] if code == UNLABELLED else [code]

    def resolved(self) -> int:
        return self._trusting.resolved()

    def questions_left(self, max_error: float | None = None) -> float | None:
        if self._claim is None:
            return None
        context, draws = self.context, 0.0
        if self._allowed is not None:
            until = context.tally().passing_exposure(self._allowed)
            share = -math.expm1(min(0, context.audit.exposure - until) / self._stakes().usual)
            draws = share * (context.points.n - len(context.answers))
        return len(self._backlog.next(context.points.n, ())) + max(self._random, draws)

    def _plan(self, claim: Outcome) -> None:
        context = self.context
        points, answers, audit = context.points, context.answers, context.audit
        checks = context.checks
        checks = _CHECKS + _CHECKS_A_CLUSTER * len(answers.classes) if checks is None else checks
        labelling = Labelling(claim.codes, tuple(answers.classes))
        audit.relabel(labelling, self._stakes(), points, answers, context.seed)
        aimed = checks - max(1, checks // _RANDOM_SHARE)
        if not audit.checks and aimed > 0 and checks < points.n - len(answers):
            audit.checks = self._outliers(claim)[:aimed]
        drawn = audit.drawn()
        self._backlog.extend([*audit.checks, *drawn])
        self._random = max(0, checks - len({*audit.checks, *drawn}))
        self._claim, self._read = claim, len(answers)

    def _outliers(self, claim: Outcome) -> list[int]:
        """From the sweeps that made the claim if they could gather them, or else by a pass."""
        context, trusting = self.context, self._trusting
        if isinstance(trusting, ClosureStrategy) and (rows := trusting.outliers()) is not None:
            return rows
        metrics = [*map(self._assume.metric_of, context.answers.classes)]
        answered = context.answers.since(0)[0]
        return find_outliers(context.points, claim.codes, answered, metrics, context.rng(1))

    def _stakes(self) -> Stakes:
        """No label should be wrong, but a blank counts as an error. This is Kelly's stake."""
        if not self._allowed:
            return Stakes(HIGHEST_STAKE)
        # The blanks met, over one more than so many checks are allowed.
        ratio = self._blanks / (1 + self._checked * self._allowed / self.context.points.n)
        return Stakes(min(HIGHEST_STAKE, max(_LEAST_STAKE, 1 - ratio)))

    def _draw(self, count: int) -> bool:
        """Draw more rows, if some are due."""
        context = self.context
        count, until = (
            (min(count, self._random), math.inf) if self._random else (count, self._until)
        )
        if context.audit.exposure >= until:
            return False
        rows = context.audit.draw(
            count, until, self._stakes(), context.points, context.answers, context.seed
        )
        self._backlog.extend(rows)
        fresh = len(set(rows) - set(context.audit.checks))
        self._random = self._random - fresh if self._random and rows else 0
        return bool(rows)

    def _passed(self) -> bool:
        """Whether the audit needs no more. If it does, this sets how far it has to go."""
        context, tally = self.context, self.context.tally()
        if self._allowed is None or tally.passes(self._allowed):
            return True
        spare = tally.spare(self._allowed)
        if context.audit.is_behind(tally, spare, context.confidence):
            context.audit.start_again()
            tally = context.tally()
        self._until = tally.passing_exposure(spare)
        return False

    def _compare(self) -> None:
        assert self._claim is not None
        rows, answers = self._news()
        self._checked += len(rows)
        self._blanks += int(np.count_nonzero(answers == UNLABELLED))
        claimed = self.context.points.get(self._claim.codes, rows) if len(rows) else answers
        for at in np.flatnonzero((answers != UNLABELLED) & (answers != claimed)):
            raise Contradiction(int(rows[at]), int(claimed[at]))
