"""The strategy for when nothing is assumed: learn a guess for every row, and audit it.

It works in rounds. Each updates the learner, plans the cheapest way to pass the audit at the risks
that the learner now gives, and does the first of these that is called for:

1. Ask about the riskiest rows outright and, while new classes turn up, about rows far from every
   answer.
2. Sweep X, if the pool is not all of it.
3. Ask about outliers, where a class too small for the audit to meet would lie.
4. Draw rows for the audit.

It ends when the audit passes. Nothing else bears on the promise, so a poor guess costs questions
and never the bound.
"""

import math
import warnings
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.learning.learner import Learner
from fastrecover.learning.outliers import find_outliers
from fastrecover.points import Points, as_points
from fastrecover.strategies.answers import Labelling, code_table
from fastrecover.strategies.audit import Stakes, Tally, allowed_errors
from fastrecover.strategies.audit_plan import Plan, Risks, level_of, plan_audit, tightest_plan
from fastrecover.strategies.strategy import (
    DEFAULT_MAX_ERROR,
    Backlog,
    Outcome,
    RunContext,
    Source,
    Strategy,
)

_LEAST_ROUND, _ROUND_SHARE = 6, 0.2  # A round's questions: as a share of the answers, if more.
_LEAST_DRAWS, _DRAW_GROWTH = 16, 0.5
_HOPE, _TAUGHT = 1.5, 2.0
_EXPLORED, _EXPLORED_A_CLASS = 6, 0.5  # Far rows that must show no new class in a row.
_OUTLIERS, _SEARCHES = 20, 3  # And outliers that must be as guessed.
_FEW_ERRORS, _WORTH_MENDING = 16, 0.1  # See `_to_mend`.
_CATCHING_UP = 64  # With less budget left, new labels might not catch up, and the old ones stay.
_DOUBLINGS, _FASTEST_LEARNING = 10, 0.3  # A forecast looks so far ahead, with errors falling to
# at least this share each time that the answers double.


def features(context: RunContext, assume: Assumption | None) -> Points:
    """The points as a learner reads them."""
    points = as_points(context.points, cells="encode")
    return assume.features(points, np.random.default_rng(context.seed)) if assume else points


def make_learner(context: RunContext, assume: Assumption | None) -> Learner:
    """A learner that has heard nothing yet."""
    points = features(context, assume)
    return Learner(points, context.classifier, context.prior, context.blind, context.rng(2))


def fitted_learner(context: RunContext, assume: Assumption | None) -> Learner:
    """A learner that has taken in all the answers at once."""
    learner, (rows, codes) = make_learner(context, assume), context.answers.since(0)
    learner.hear(rows, [*map(context.answers.label, codes.tolist())])
    learner.update(eager=True)
    return learner


class GuessAndAudit(Strategy):
    """`assume` is a margin of unknown size, or one that was refuted. Only its metric is used."""

    def __init__(self, context: RunContext, assume: Assumption | None) -> None:
        super().__init__(context)
        self._assume = assume
        max_error = DEFAULT_MAX_ERROR if context.max_error is None else context.max_error
        self._allowed = allowed_errors(context.points.n, max_error)
        self._backlog = Backlog(context)
        self._backlog.extend(context.audit.drawn())
        self._stakes: Stakes | None = None  # Set in a round of draws,
        self._draws, self._until = 0, 0.0  # which ends after so many, or at this exposure.
        self._heard = self._surprises = 0
        self._searched = (0, 0, 0)
        self._explored = (0, 0)  # Classes met, and questions since the last.
        self._risks: Risks | None = None
        self._errors: dict[int, float] = {}  # The errors expected, by the number of answers.
        self._tally = context.tally()
        self._outliers_at = -1  # The surprises when outliers were last chosen.

    @cached_property
    def _learner(self) -> Learner:
        """Not built for a run that is over, as it is when resumed or corrected after a pass."""
        return make_learner(self.context, self._assume)

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        context = self.context
        count = min(count, context.room or count)
        rows = self._backlog.next(count, pending)
        if self._stakes and (rows or pending or self._draws):
            self._catch_up()
        while len(rows) < count and context.room != 0:
            if self._draws and self._learner.surprises == self._surprises:
                self._draw(count - len(rows))
            elif rows or pending or not self._next_round(count):
                break
            rows = self._backlog.next(count, pending)
        return rows

    def outcome(self) -> Outcome:
        context, tally = self.context, self.context.tally()
        answers, n, labelling = context.answers, context.points.n, context.audit.labelling
        learner = vars(self).get("_learner")
        model = learner.classifier if learner else None
        if not (model and set(answers.classes) <= set(model.classes)):
            learner = model = None
        audited = labelling and tally.bound < n - len(answers.labelled()[0])
        if labelling is None or not audited:  # There is no bound to lose, so take the best guess.
            labelling = Labelling(context.points.put(None, *answers.since(0)), [*answers.classes])
            if len(answers) < n and (answers.classes or context.blind):
                learner = learner or fitted_learner(context, self._assume)
                model = learner.classifier
                assert model is not None
                labelling = Labelling(learner.labelling(), model.classes)
        return Outcome(
            labelling.codes,
            Source.GUESSED,
            classes=labelling.classes,
            bound=max(tally.bound, self._allowed) if audited else None,
            finished=tally.passes(self._allowed),
            classifier=model,
        )

    def likeliest(self, row: int) -> Sequence[int]:
        if not self._allowed:
            return []
        (code,), answers = self._learner.guesses(np.array([row])), self.context.answers
        label = self._learner.classes[code] if code >= 0 else None
        return [answers.code(label)] if label in answers.classes else []

    def resolved(self) -> int:
        n = self.context.points.n
        if self._risks is None:
            return n if self._tally.passes(self._allowed) else len(self.context.answers)
        return round(n - self._risks.errors)

    def questions_left(self, max_error: float | None = None) -> float:
        """The cheapest of learning on for a while, at the recent pace, and then passing."""
        context, tally, risks = self.context, self._tally, self._risks
        allowed = allowed_errors(context.points.n, max_error) if max_error else self._allowed
        answers, spare = len(context.answers), tally.spare(allowed)
        least = 0 if tally.passes(allowed) else max(0, context.points.n - answers - spare)
        if risks is None or not least:
            return least
        planned_at = next(reversed(self._errors))
        earlier = [errors for at, errors in self._errors.items() if 2 * at <= planned_at]
        pace = risks.errors / earlier[-1] if earlier and earlier[-1] else 0
        pace = 1 if context.blind else min(1, max(pace, _FASTEST_LEARNING))
        for doublings in range(_DOUBLINGS if pace < 1 else 1):
            if (learning := max(answers, _LEAST_ROUND) * (2**doublings - 1)) < least:
                later = risks._replace(means=risks.means * pace**doublings)
                plan = plan_audit(later, spare, tally.needed, context.audit.exposure)
                least = min(least, learning + plan.questions)
        return least

    def _catch_up(self) -> None:
        answers = self.context.answers
        if self._heard < len(answers):
            rows, codes = answers.since(self._heard)
            self._learner.hear(rows, [*map(answers.label, codes.tolist())])
            self._heard = len(answers)

    def _next_round(self, count: int) -> bool:
        """Queue a round's rows or begin its draws, with none pending. False if the audit passed."""
        context, self._stakes, self._draws = self.context, None, 0
        self._tally = tally = context.tally()
        if tally.passes(self._allowed):
            return False
        answers, spare = context.answers, tally.spare(self._allowed)
        if not self._allowed:  # An audit for no error at all would draw nearly every row.
            self._backlog.extend(range(context.points.n))
            return True
        self._catch_up()
        learner, size = self._learner, max(_LEAST_ROUND, count, int(_ROUND_SHARE * len(answers)))
        learner.update(eager=not context.audit.exposure)
        spare, plan = self._plan(tally, spare)
        outright = self._outright(plan, spare, count)
        if rows := self._to_learn(outright, size):
            self._backlog.extend(rows)
            return True
        if (
            learner.stale
            or plan.outright >= 1
            and outright
            and len(learner.pool.Z) < context.points.n
        ):
            learner.sweep(insist=not learner.stale)
            return True
        labelling = Labelling(learner.labelling(), tuple(learner.classes))
        if rows := self._to_search(labelling, spare):
            self._backlog.extend(rows)
        else:
            self._begin_draws(labelling, plan, count, spare)
        return True

    def _plan(self, tally: Tally, spare: int) -> tuple[int, Plan]:
        """The bound to aim at, which a budget may loosen, and the plan for it.

        If a new attempt would be cheaper than going on, the audit starts again.
        """
        context, learner = self.context, self._learner
        pooled, (outside, count) = learner.risks[learner.risks > 0], learner.outside()
        weights = np.append(np.ones(len(pooled)), count)
        self._risks = Risks.of(np.append(pooled, outside), weights)
        self._errors[len(context.answers)] = self._risks.errors
        room = np.inf if context.room is None else context.room
        audit, afresh = context.audit, context.audit.needed_afresh(context.confidence)
        current = tightest_plan(self._risks, spare, tally.needed, audit.exposure, room)
        if tally.refuted or tally.needed - (spare + 1) * audit.exposure > afresh:
            new = tightest_plan(self._risks, spare, afresh, 0.0, room)
            if tally.refuted or (new[0], new[1].questions) < (current[0], current[1].questions):
                audit.start_again()
                self._tally, current = context.tally(), new
        return current

    def _outright(self, plan: Plan, spare: int, count: int) -> int:
        """How many of the riskiest rows to ask about in this round.

        Only draws show how many errors the surer rows hide, and an answer cannot be taken back. So
        while few errors have been drawn, it goes by a plan that hopes for lower risks.
        """
        audit, outright = self.context.audit, plan.outright
        assert self._risks is not None
        taught = (
            0
            if self.context.blind
            else _TAUGHT * self._risks.errors / (1 + len(self.context.answers))
        )
        if plan.draws >= _LEAST_DRAWS:
            hoped = self._risks.means / (1 + _HOPE / math.sqrt(1 + self._tally.drawn_errors))
            risks = self._risks._replace(means=hoped)
            outright = plan_audit(risks, spare, self._tally.needed, audit.exposure, taught).outright
        return max(
            math.ceil(outright / 3) * (outright >= 1), min(count, round(outright)), self._to_mend()
        )

    def _to_learn(self, outright: int, size: int) -> list[int]:
        """Rows far from every answer, and the riskiest."""
        learner, (classes, quiet) = self._learner, self._explored
        quiet = quiet if classes == len(learner.classes) else 0
        wanted = _EXPLORED + int(_EXPLORED_A_CLASS * len(learner.classes)) - quiet
        far: list[int] = []
        if learner.classifier is None:
            far = learner.least_covered(size)
        elif wanted > 0 and not self.context.blind:
            far = learner.least_covered(min(wanted, max(size // 2, size - outright)))
        self._explored = len(learner.classes), quiet + len(far)
        risky = learner.least_sure(min(outright, size - len(far)))
        if len(learner.pool.Z) < self.context.points.n and risky:
            # Rows of the pool that are safer than those outside can wait for a sweep.
            risks = learner.risks[learner.pool.find(np.array(risky))]
            risky = np.array(risky)[risks >= learner.outside()[0] / 2].tolist()
        return far + risky

    def _to_mend(self) -> int:
        """Where few errors are left, a few questions more than the audit needs leave none."""
        learner = self._learner
        if learner.surprises > _FEW_ERRORS + 3 * len(learner.classes) or self.context.blind:
            return 0
        return int(np.count_nonzero(self._learner.risks > _WORTH_MENDING))

    def _to_search(self, labelling: Labelling, spare: int) -> list[int]:
        """Outliers, until a round of them holds no new class. A tight budget has no room."""
        context, learner = self.context, self._learner
        classes, surprises, rounds = self._searched
        rounds = rounds + 1 if classes == len(learner.classes) else 1
        surprised = rounds == 1 or (surprises < learner.surprises and rounds <= _SEARCHES)
        if context.blind or spare > self._allowed or not surprised:
            self._searched = classes, surprises, _SEARCHES
            return []
        self._searched = len(learner.classes), learner.surprises, rounds
        rows, codes = context.answers.since(0)
        codes = code_table(context.answers.classes, learner.classes)[codes]
        codes = context.points.put(labelling.codes, rows, codes)
        metrics = [None] * len(learner.classes)
        return find_outliers(learner.points, codes, rows, metrics, context.rng(3))[:_OUTLIERS]

    def _begin_draws(self, labelling: Labelling, plan: Plan, count: int, spare: int) -> None:
        context, learner = self.context, self._learner
        if learner.model.complaint and not context.audit.exposure:
            warnings.warn(f"{learner.model.complaint}. The default model guessed.", stacklevel=2)
        left, (outside, others) = learner.risks > 0, learner.outside()
        own = plan.stakes[level_of(learner.risks[left])]
        usual = float(plan.stakes[level_of(np.array(outside))] if others else own.max())
        self._stakes = Stakes(usual, learner.pool.numbers[left], np.minimum(own, usual))
        arguments = self._stakes, context.points, context.answers, context.seed
        if not context.audit.exposure or context.room is None or context.room > _CATCHING_UP:
            self._backlog.extend(context.audit.relabel(labelling, *arguments))
        drawn = len(context.audit.drawn())
        self._draws = max(
            count, _LEAST_DRAWS, min(int(_DRAW_GROWTH * drawn), round(plan.draws / 2))
        )
        self._until = max(self._tally.passing_exposure(spare), 0)
        if spare > self._tally.spare(self._allowed):  # The budget is spent to the last question.
            self._until = self._tally.passing_exposure(self._tally.spare(self._allowed))
        self._surprises = learner.surprises

    def _draw(self, count: int) -> None:
        context = self.context
        assert self._stakes is not None
        count = min(count, self._draws)
        arguments = self._stakes, context.points, context.answers, context.seed
        rows = context.audit.draw(count, self._until, *arguments)
        self._backlog.extend(rows)
        self._draws = self._draws - count if len(rows) == count else 0
