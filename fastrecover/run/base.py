"""Ask and tell, whatever the kind of question: what is pending, the budget, and the journal.

The query log is the record of a run, and the strategy only follows from it. New answers are passed
on one by one. After a correction or an interrupt, the strategy is rebuilt from the whole log.

A strategy is deterministic given its seed. So the journal keeps, beside each answer, the arguments
of each choice of questions, and a resumed run makes the same choices again to reach the same state.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.concepts.rule import as_assumption
from fastrecover.errors import AssumptionError
from fastrecover.points import ArrayPoints, Points, as_points
from fastrecover.points.labels import as_list, read_known, read_replies
from fastrecover.results.result import Result
from fastrecover.run.audit_log import AuditLog, KeptAnswers, adopt, restore
from fastrecover.run.forecast import CostWatch, forecast
from fastrecover.run.options import Options
from fastrecover.run.query_log import QueryLog, Question
from fastrecover.run.runner import StrategyRunner, Trusting
from fastrecover.storage.fingerprint import fingerprint
from fastrecover.storage.journal import Event, Journal, LogEntry, Transaction
from fastrecover.strategies.audit import Audit
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.strategy import Forecast, RunContext
from fastrecover.validation import as_count, as_rng, check_rows, frozen
from fastrecover_kernels.jit import Ints

_VALIDATE_FIRST = 2**27  # Values. Larger data is validated by the first sweep instead.


class Run(ABC, Generic[Question]):
    """The part of `Recovery` and `PairRecovery` that does not depend on what a question is."""

    _about: ClassVar[str]  # What the journal calls these questions.

    def __init__(
        self, X: Any, assume: Any = None, *, trusting: Trusting = ClosureStrategy, **given: Any
    ) -> None:
        options = Options.of(given)
        self.budget, self.progress = options.budget, options.progress
        self.batch_size, self.n_jobs = options.batch_size, options.n_jobs
        with parallel.limit(self.n_jobs):
            data, assume, context = _read(X, assume, options)
        if self._about == "pairs" and (options.prior or (assume and assume.names_labels)):
            raise ValueError(
                f"{'a prior' if options.prior else 'a metric for each label'} needs an oracle that "
                "names labels: a same-cluster oracle only numbers the clusters as it meets them"
            )
        self._data, self._runner = data, StrategyRunner(context, assume, trusting)
        self._log: QueryLog[Question] = QueryLog()
        self._journal: Journal | None = None
        self._audit_log, self._cost_watch = AuditLog(Audit()), CostWatch()
        self._history: dict[int, int] = {}
        self._begin()
        known = {} if options.known is None else read_known(options.known, data)
        known = {self._question(key): answer for key, answer in known.items()}
        known = {question: self._answer(answer, question) for question, answer in known.items()}
        try:
            if options.journal is not None:
                self._resume(options.journal, any_seed=options.seed is None)
            if not (self._log.told or self._runner.context.audit.entries):
                self._runner.context.audit = adopt(options.known, context.points)
            self._record(self._log.news(known, Event.KNOWN))
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _question(self, value: Any) -> Question:
        """Validate one question."""

    @abstractmethod
    def _answer(self, value: Any, question: Question) -> Any:
        """Validate one answer."""

    @abstractmethod
    def _array(self, questions: Sequence[Question]) -> Ints:
        """Questions as the caller sees them."""

    @abstractmethod
    def _propose(self, count: int, pending: Sequence[Question]) -> list[Question]:
        """Up to `count` new questions, to go with those `pending`."""

    @abstractmethod
    def _absorb(self, answers: Mapping[Question, Any]) -> None:
        """Pass new answers on to the strategy."""

    def _absorb_all(self) -> None:
        self._runner.forget()
        self._absorb(self._log.told)

    @property
    def budget(self) -> int | None:
        """The most questions that the run may ask in all. Raise it to go on after it runs out."""
        return self._budget

    @budget.setter
    def budget(self, value: int | None) -> None:
        self._budget = None if value is None else as_count(value, "budget")

    @property
    def n_rows(self) -> int:
        """How many rows X has."""
        return self._runner.context.points.n

    @property
    def n_queries(self) -> int:
        """How many questions have been asked and answered."""
        return len(self._log.asked)

    @property
    def answers(self) -> dict[Question, Any]:
        """Every answer so far, by question. Pass it as `known` to go on from here."""
        answers = KeptAnswers(self._log.told)
        answers.audit = self._runner.context.audit.copy()
        return answers

    @property
    def pending(self) -> Ints:
        """The questions that were handed out and have no answer yet."""
        return self._array(list(self._log.pending))

    @property
    def resolved(self) -> int:
        """Roughly how many rows had their label when questions were last chosen."""
        return next(reversed(self._history.values()), 0)

    @property
    def done(self) -> bool:
        """True when nothing is pending, and nothing more is needed or the budget is spent."""
        return not self._log.pending and not (self._room() and self._choose(self.batch_size))

    def ask(self, count: int | None = None, *, repeat: bool = True) -> Ints:
        """Hand out up to `count` questions (by default `batch_size`), none of them redundant.

        Retracted questions come first, as do those that a journal shows to be pending. When there
        can be no new question until pending ones are answered, those are handed out again. With
        `repeat=False` the array is empty then, as it is when the run is done.
        """
        count = self.batch_size if count is None else as_count(count, "count", 1)
        if self._journal:
            self._journal.save()
        pending = self._log.pending
        questions = [question for question, held in pending.items() if not held][:count]
        pending.update(dict.fromkeys(questions, True))
        if not questions and (room := min(count, self._room())):
            questions = self._choose(count, room)[:room]
        handed = self._array(questions or (list(pending)[:count] if repeat else []))
        # A pandas reply to rows 0 to k - 1 in another order could be read in two ways.
        return np.sort(handed) if handed.ndim == 1 and (handed < len(handed)).all() else handed

    def tell(self, questions: Any, answers: Any) -> None:
        """Give one answer for each question, with None for "don't know".

        Questions may come in any order, and need not have been asked. A different answer to an
        answered question corrects it: what followed from the old one is withdrawn. If an answer is
        not valid, or the journal cannot take it, the rest is kept and the error is raised.
        """
        asked = [self._question(question) for question in as_list(questions, "questions")]
        rows: Any = asked if self._about == "rows" else None
        given = read_replies(answers, rows, self._data, "the oracle's answers")
        if len(given) != len(asked):
            raise ValueError(
                f"the oracle must give one answer for each question, but gave {len(given)} "
                f"for {len(asked)}"
            )
        valid, faults = {}, []
        for question, answer in zip(asked, given, strict=True):
            try:
                valid[question] = self._answer(answer, question)
            except (TypeError, ValueError) as fault:
                faults.append(fault)
        if news := self._log.news(valid, Event.TOLD):
            self._record(news)
        if faults:
            raise faults[0]

    def retract(self, questions: Any) -> None:
        """Take back answers, and what followed from them.

        A question that the run had put becomes pending again. A known or volunteered one is asked
        only if the run needs it, as it does once an audit has counted it.
        """
        taken = dict.fromkeys(self._question(q) for q in as_list(questions, "questions"))
        if news := [LogEntry(Event.RETRACTED, q) for q in taken if q in self._log.told]:
            self._record(news)

    def forecast(self) -> Forecast:
        """The share of rows thought wrong or unresolved now, and about how many questions remain.

        It is as of when questions were last chosen, and does not allow for the budget.
        """
        with parallel.limit(self.n_jobs):
            self._refresh()
            error, rows = self._runner.call(lambda strategy: forecast(strategy, self._history))
        return Forecast(error, round(rows * self._questions_a_row()))

    def result(self) -> Result:
        """The labels as they stand, whether or not the run is done."""
        runner, log = self._runner, self._log
        with parallel.limit(self.n_jobs):
            self._refresh()
            unfinished = bool(log.pending or self._queue or self._choose(self.batch_size))
            outcome = runner.outcome()
        unfinished, context = unfinished or not outcome.finished, runner.context
        rows = self._array(list(log.asked)).ravel().tolist()
        return Result(
            outcome,
            replace(context, answers=context.answers.copy(), audit=context.audit.copy()),
            runner.assume,
            queried=frozen(np.array(list(dict.fromkeys(rows)), np.int64)),
            n_queries=self.n_queries,
            answers=self.answers,
            violations=tuple(runner.violations),
            history=dict(self._history),
            finished=not unfinished,
            out_of_budget=unfinished and not log.pending and not self._room(),
        )

    def close(self) -> None:
        """Let go of the journal. A later `ask` or `tell` takes hold of it again."""
        if self._journal:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _room(self) -> int:
        """How many more questions the budget allows, beyond those pending."""
        limit = sys.maxsize if self._budget is None else self._budget
        return max(0, limit - self.n_queries - len(self._log.pending))

    def _begin(self) -> None:
        """Start choosing questions anew, from all the answers at once."""
        self._log.pending.clear()
        self._queue: list[Question] = []  # Chosen, but not handed out.
        self._choices: list[tuple[int, int, int | None]] = []  # Not yet in the journal.
        self._seed: int | None = self._runner.context.seed  # None once it is in the journal.
        self._stale = True  # The strategy does not hold exactly the answers in the log.

    def _refresh(self) -> None:
        if self._stale:
            self._absorb_all()
            self._stale = False

    def _questions_a_row(self) -> float:
        """What a row's label has cost so far: 1, or more with pairs."""
        rows = len(self._runner.context.answers)
        return max(1.0, len(self._log.told) / rows) if rows else 1.0

    def _choose(self, wanted: int, handed: int = 0) -> list[Question]:
        """The next `wanted` questions or more, if there are so many; `handed` become pending."""
        room = None if self._budget is None else self._room()
        upcoming = self._choose_within(wanted, handed, room)
        if not (upcoming or self._log.pending) and self._journal and self._journal.held:
            self._record(())  # An audit's last stretch draws no row, so no answer would carry it.
        return upcoming

    def _choose_within(self, wanted: int, handed: int, room: int | None) -> list[Question]:
        """`_choose` with the budget's room given, as a journal replays it."""
        pending, runner = self._log.pending, self._runner
        short = wanted - len(self._queue)
        with parallel.limit(self.n_jobs):
            self._refresh()
            if short > 0:
                left = None if room is None else max(0, room - len(self._queue))
                runner.context.room = left and math.ceil(left / self._questions_a_row())
                self._queue += self._propose(short, [*pending, *self._queue])
                self._history[self.n_queries] = runner.call(lambda s: s.resolved())
                runner.call(lambda strategy: self._cost_watch(strategy, self._history))
        if self._journal and (short > 0 or handed):
            self._choices.append((wanted, handed, room))
        upcoming, self._queue = self._queue, self._queue[handed:]
        pending.update(dict.fromkeys(upcoming[:handed], True))
        return upcoming

    def _record(self, entries: Sequence[LogEntry]) -> None:
        """Enter these in the log, and then write them to the journal as one step."""
        change = self._audit_log.change(self._runner.context.audit) if self._journal else None
        if not (entries or change):
            return
        step = Transaction(entries, self._choices, self._seed, change)
        self._enter(entries)
        self._choices, self._seed = [], None
        if self._journal:
            self._journal.append(step)

    def _enter(self, entries: Sequence[LogEntry]) -> None:
        log = self._log
        stale = self._stale or any(entry.question in log.told for entry in entries)
        self._stale, self._queue = True, []  # It stays stale if an interrupt comes below.
        log.enter(entries)
        while self._history and next(reversed(self._history)) > self.n_queries:
            self._history.popitem()
        if not stale:
            self._absorb({q: answer for _, q, answer in entries if q in log.told})
            self._stale = False

    def _resume(self, path: Any, any_seed: bool) -> None:
        """Come to where the journal's last run was, or begin anew from its answers and audit."""
        runner, pending, points = self._runner, self._log.pending, self._runner.context.points
        self._journal = Journal(path, fingerprint(self._data), self._about)
        steps = self._journal.open()
        if not steps:
            return
        # The last run began at `start`. Its steps are replayed while their questions recur.
        start = max(at for at, step in enumerate(steps) if step.seed is not None)
        if any_seed:
            runner.context.seed = steps[start].seed or 0
        same, changes = runner.context.seed == steps[start].seed, [step.audit for step in steps]
        for at, step in enumerate(steps):
            if at == start:
                runner.context.audit = restore(changes[: start + (not step.choices)], points)
                self._begin()
            if at >= start and same and not (same := self._replay(step)):
                self._begin()
            self._enter(step.entries)
        self._choices, self._seed = [], None
        owed = list(pending)
        pending.clear()
        pending.update(dict.fromkeys(owed[: self._room()], False))
        stored, replayed = restore(changes, points), runner.context.audit
        if not same or (stored.entries, stored.exposure) != (replayed.entries, replayed.exposure):
            runner.context.audit = stored
            self._begin()
        self._audit_log = AuditLog(runner.context.audit)

    def _replay(self, step: Transaction) -> bool:
        """Choose a step's questions again. Returns whether they include those that it answers."""
        try:
            for choice in step.choices:
                self._choose_within(*choice)
        except AssumptionError:  # It is raised again later, when an answer can be corrected.
            return False
        return all(q in self._log.pending for event, q, _ in step.entries if event is Event.ASKED)


def _read(X: Any, assume: Any, options: Options) -> tuple[Points, Assumption | None, RunContext]:
    """X as it was given, the assumption bound to it, and the context of the strategies."""
    assume = None if assume is None else as_assumption(assume)
    if X is None and (options.prior is None or assume or options.classifier is not None):
        raise ValueError("X may be None only with a prior, and with no assumption or classifier")
    data = None if X is None else as_points(X, cells="stand_in" if assume else "encode")
    prior = options.prior.read(data) if options.prior else None
    if data is None:
        assert prior is not None
        data = ArrayPoints(np.column_stack(prior.guess))  # A journal knows its data by these.
    assume, points = assume.bind(data) if assume else (None, data)
    check_rows(points.n, "X")
    if isinstance(points, ArrayPoints) and points.n * points.m <= _VALIDATE_FIRST:
        points.validate()
    seed = int(as_rng(options.seed).integers(2**63))
    settings = options.checks, options.max_error, options.confidence, options.classifier
    return data, assume, RunContext(points, seed, *settings, prior, blind=X is None)
