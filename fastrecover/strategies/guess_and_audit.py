"""The strategy for when nothing is assumed: learn a guess for every row, and audit it.

It works in rounds. Each updates the learner, plans the cheapest way to pass the audit at the risks
that the learner now gives, and does the first of these that is called for:

1. Ask about the riskiest rows outright and, while new classes turn up, about rows far from every
   answer.
2. Sweep X, if the pool is not all of it, and shortlist outliers on the way.
3. Ask about outliers, where a class too small for the audit to meet would lie.
4. Draw rows for the audit.

It ends when the audit passes. Nothing else bears on the promise, so a poor guess costs questions
and never the bound.
"""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastrecover.assumptions.closure import Assumption
from fastrecover.learning.learner import Learner
from fastrecover.learning.outliers import find_outliers, fit_search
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
from fastrecover_kernels.jit import Ints

_LEAST_ROUND, _ROUND_SHARE = 6, 0.2  # The most questions in a round: a share of the answers.
_OUTRIGHT_SHARE = 1 / 3  # Of the rows planned to be asked outright, as the plan will change.
_NEGLIGIBLE = 0.02  # So few of those, beside the draws, wait for a later round.
_LEAST_DRAWS, _DRAW_SHARE = 16, 0.5  # A round of draws, as a share of those so far.
_ERROR_SHARE = 0.25  # It ends early once the errors drawn have grown by this share.
_HOPE, _TAUGHT = 2.0, 1.5  # See `_outright`.
_EXPLORED, _EXPLORED_A_CLASS = 6, 0.5  # So many far rows in a row must show no new class.
_OUTLIERS, _SEARCHES = 20, 3  # A round of outliers, and the most rounds that show no new class.
_RARE = 0.01  # A class with a smaller share of the rows is rare: a default audit may miss it.
_FEW_ERRORS, _ERRORS_A_CLASS, _WORTH_MENDING = 16, 3, 0.1  # Classes with no more lie well apart.
_WARY_STAKE = 0.9  # The highest on other data: 7% more draws, and an error costs 28% less.
_CATCHING_UP = 64  # With less budget left, new labels might not catch up, so the old ones stay.
_EARLY_SHARE, _EARLY_ANSWERS = 0.1, 2000  # Before either, forecasts ran up to 15 times too high.
_DOUBLINGS = 10  # Of the answers, that a forecast looks ahead.
_FASTEST_LEARNING = 0.3  # It expects at least this share of the errors to outlast a doubling.


@dataclass
class _Draws:
    """A round of draws. It ends when none are `left`, at an exposure, or at so many surprises."""

    stakes: Stakes
    left: int
    until: float
    surprises: float


class _Search(NamedTuple):
    """A search for new classes: the learner's counts at its last round, and its effort since the
    last class was met."""

    classes: int
    surprises: int
    effort: int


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
        self._tally = context.tally()  # As of the last round, like the risks.
        self._risks: Risks | None = None
        self._errors: dict[int, float] = {}  # The errors expected, by the number of answers.
        self._draws: _Draws | None = None
        self._explored = self._searched = _Search(0, 0, 0)
        self._ranker: Callable[..., list[int]] | None = None  # Of the last sweep's outliers.

    @cached_property
    def _learner(self) -> Learner:
        """Not built for a run that is over, as it is when resumed or corrected after a pass."""
        return make_learner(self.context, self._assume)

    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        context = self.context
        count = min(count, context.room or count)
        rows = self._backlog.next(count, pending)
        while len(rows) < count and context.room != 0:
            if self._draws:
                self._draw(self._draws, count - len(rows))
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

    @property
    def too_early(self) -> bool:
        """Until the audit draws, only the riskiest rows have been seen, by a model still young."""
        context = self.context
        enough = min(_EARLY_SHARE * context.points.n, _EARLY_ANSWERS)
        return not context.audit.exposure and len(context.answers) < enough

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
        rows, codes = self._news()
        if len(rows) and self._learner.hear(rows, [*map(self.context.answers.label, codes)]):
            self._ranker = None  # It went by guesses that have proved wrong.

    def _next_round(self, count: int) -> bool:
        """Begin a round, with nothing pending. False if the audit has passed."""
        context = self.context
        self._tally = tally = context.tally()
        if tally.passes(self._allowed):
            return False
        if not self._allowed:  # An audit for no error at all would draw nearly every row.
            self._backlog.extend(range(context.points.n))
            return True
        self._catch_up()
        learner = self._learner
        learner.update(eager=not context.audit.exposure)
        spare, plan = self._plan(tally, tally.spare(self._allowed))
        outright = self._outright(plan, spare)
        ample = spare <= self._allowed  # A budget that cannot reach the bound buys no extras.
        if rows := self._to_learn(outright, self._to_mend() if ample else 0, count):
            self._backlog.extend(rows)
        elif learner.stale or (outright and plan.outright >= 1 and learner.outside()[1]):
            self._sweep()
        else:
            labelling = Labelling(learner.labelling(), tuple(learner.classes))
            if ample and (rows := self._to_search(labelling)):
                self._backlog.extend(rows)
            else:
                self._begin_draws(labelling, plan, count)
        return True

    def _plan(self, tally: Tally, spare: int) -> tuple[int, Plan]:
        """The bound to aim at, which a budget may loosen, and the plan for it.

        If a new attempt would be cheaper than going on, the audit starts again.
        """
        context, learner = self.context, self._learner
        pooled, (outside, count) = learner.risks[learner.risks > 0], learner.outside()
        weights = np.repeat([1, count / len(outside)], [len(pooled), len(outside)])
        self._risks = Risks.of(np.append(pooled, outside), weights)
        self._errors[len(context.answers)] = self._risks.errors
        room = np.inf if context.room is None else context.room
        audit, afresh = context.audit, context.audit.needed_afresh(context.confidence)
        current = tightest_plan(self._risks, spare, tally.needed, audit.exposure, room)
        if audit.is_behind(tally, spare, context.confidence):
            new = tightest_plan(self._risks, spare, afresh, 0.0, room)
            if tally.refuted or (new[0], new[1].questions) < (current[0], current[1].questions):
                audit.start_again()
                self._tally, current = context.tally(), new
        return current

    def _outright(self, plan: Plan, spare: int) -> float:
        """How many of the riskiest rows to ask about.

        An answer cannot be taken back, and only draws show how many errors the surer rows hide. So
        it plans for lower risks, by a factor that falls to 1 as errors are drawn. And errors fall
        about in inverse proportion to the answers, so each one found teaches the learner to mend
        `_TAUGHT` times errors / answers others.
        """
        context, risks, outright = self.context, self._risks, plan.outright
        assert risks is not None
        if plan.draws >= _LEAST_DRAWS:
            hoped = risks.means / (1 + _HOPE / math.sqrt(1 + self._tally.drawn_errors))
            taught = 0 if context.blind else _TAUGHT * risks.errors / (1 + len(context.answers))
            state = spare, self._tally.needed, context.audit.exposure
            outright = plan_audit(risks._replace(means=hoped), *state, taught).outright
        return 0 if plan.draws and outright < max(1, _NEGLIGIBLE * plan.draws) else outright

    def _well_apart(self) -> bool:
        """Whether the learner has made so few errors that it probably has none left."""
        few = _FEW_ERRORS + _ERRORS_A_CLASS * len(self._learner.classes)
        return not self.context.blind and self._learner.surprises <= few

    def _to_mend(self) -> int:
        """There, a few questions more than the audit needs leave no error at all."""
        return self._well_apart() * int(np.count_nonzero(self._learner.risks > _WORTH_MENDING))

    def _to_learn(self, outright: float, mend: int, count: int) -> list[int]:
        """A round's rows: some far from every answer, and some of the riskiest."""
        learner, k = self._learner, len(self._learner.classes)
        assert self._risks is not None
        size = max(_LEAST_ROUND, count, int(_ROUND_SHARE * len(self.context.answers)))
        least_risk = self._risks.least_of(outright) if learner.worth_sweeping else 0.0
        risky = math.ceil(max(_OUTRIGHT_SHARE * outright, min(max(count, _LEAST_ROUND), outright)))
        if mend:
            risky, least_risk = max(risky, mend), min(least_risk, _WORTH_MENDING)
        explored = self._explored.effort if self._explored.classes == k else 0
        wanted = _EXPLORED + int(_EXPLORED_A_CLASS * k) - explored
        far: list[int] = []
        if learner.classifier is None:
            far = learner.least_covered(size)
        elif wanted > 0 and not self.context.blind:
            far = learner.least_covered(min(wanted, max(size // 2, size - risky)))
        self._explored = _Search(k, learner.surprises, explored + len(far))
        return far + learner.least_sure(min(risky, size - len(far)), least_risk)

    def _answers(self) -> tuple[Ints, Ints]:
        """The answered rows, with the learner's codes."""
        rows, codes = self.context.answers.since(0)
        return rows, code_table(self.context.answers.classes, self._learner.classes)[codes]

    def _sweep(self) -> None:
        """Guess every row and, if a search for outliers is due, shortlist them in the same pass."""
        context, learner, search = self.context, self._learner, None
        points, k = learner.points, len(learner.classes)
        if not context.blind and self._searched.classes < k:
            search = fit_search(
                points, learner.predict, *self._answers(), [None] * k, context.rng(3)
            )
        lists = learner.sweep(not learner.stale, search)
        self._ranker = partial(search.rank, points, lists) if search else None

    def _to_search(self, labelling: Labelling) -> list[int]:
        """Outliers, after each new class. Where one class is rare, others probably are (as in
        Good-Turing estimation), so there it searches again while the outliers hold surprises."""
        context, learner, last = self.context, self._learner, self._searched
        k = len(learner.classes)
        rounds = last.effort if last.classes == k else 0
        again = last.surprises < learner.surprises and learner.rarest_share() < _RARE
        if context.blind or rounds == _SEARCHES or (rounds and not again):
            self._searched = _Search(k, learner.surprises, _SEARCHES)
            return []
        self._searched = _Search(k, learner.surprises, rounds + 1)
        rows, codes = self._answers()
        rank, self._ranker = self._ranker, None
        if rank and not rounds:
            return rank(rows, codes)[:_OUTLIERS]
        codes = context.points.put(labelling.codes, rows, codes)
        return find_outliers(learner.points, codes, rows, [None] * k, context.rng(3))[:_OUTLIERS]

    def _begin_draws(self, labelling: Labelling, plan: Plan, count: int) -> None:
        context, audit, learner = self.context, self.context.audit, self._learner
        if learner.model.complaint and not audit.exposure:
            warnings.warn(f"{learner.model.complaint}. The default model guessed.", stacklevel=2)
        left, (outside, others) = learner.risks > 0, learner.outside()
        own = plan.stakes[level_of(learner.risks[left])]
        usual = float(plan.stakes[level_of(outside.mean())] if others else own.max())
        usual = usual if self._well_apart() else min(usual, _WARY_STAKE)
        stakes = Stakes(usual, learner.pool.numbers[left], np.minimum(own, usual))
        if not audit.exposure or context.room is None or context.room > _CATCHING_UP:
            arguments = stakes, context.points, context.answers, context.seed
            self._backlog.extend(audit.relabel(labelling, *arguments))
        self._tally = tally = context.tally()
        size = max(count, _LEAST_DRAWS, int(min(_DRAW_SHARE * len(audit.drawn()), plan.draws / 2)))
        until = tally.passing_exposure(tally.spare(self._allowed))
        patience = max(1, _ERROR_SHARE * tally.drawn_errors)
        self._draws = _Draws(stakes, size, until, learner.surprises + patience)

    def _draw(self, draws: _Draws, count: int) -> None:
        self._catch_up()
        context, count, rows = self.context, min(count, draws.left), []
        if self._learner.surprises < draws.surprises:
            arguments = draws.stakes, context.points, context.answers, context.seed
            rows = context.audit.draw(count, draws.until, *arguments)
        self._backlog.extend(rows)
        draws.left -= len(rows)
        if len(rows) < count or not draws.left:
            self._draws = None
