"""Ask and tell, whatever the kind of question: what is pending, the budget, and the journal."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.closure import Assumption
from fastrecover.assumptions.concepts.rule import as_assumption
from fastrecover.points import ArrayPoints, Points, as_points
from fastrecover.results.result import Result
from fastrecover.run.query_log import QueryLog, Question
from fastrecover.run.runner import AssumptionError, Plan, StrategyRunner
from fastrecover.storage.fingerprint import fingerprint
from fastrecover.storage.journal import Entry, Event, Journal, Transaction
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.closure import ClosureStrategy
from fastrecover.strategies.strategy import RunContext
from fastrecover.validation import as_count, as_n_jobs, as_number, as_rng
from fastrecover_kernels.jit import Ints

_VALIDATE_FIRST = 2**27  # Values. Larger data is validated by the first sweep instead.


class Run(ABC, Generic[Question]):
    """The part of `Recovery` and `PairRecovery` that does not depend on what a question is."""

    _about: ClassVar[str]  # What the journal calls these questions.

    def __init__(
        self,
        X: Any,
        assume: Any = None,
        *,
        checks: int | None = None,
        max_error: float = 0.01,
        confidence: float = 0.95,
        budget: int | None = None,
        batch_size: int = 1,
        journal: str | os.PathLike[str] | None = None,
        seed: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        known: Mapping[Any, Any] | None = None,
        classifier: Any = None,
        plan: Plan = ClosureStrategy,
    ) -> None:
        self.budget, self.progress = budget, progress
        self.batch_size = as_count(batch_size, "batch_size", 1)
        self.n_jobs = as_n_jobs(n_jobs)
        if classifier is not None and not {"fit", "predict"} <= set(dir(classifier)):
            raise TypeError(f"classifier must have fit and predict methods, unlike {classifier!r}")
        if as_number(confidence, "confidence", 0, 1) in (0, 1):
            raise ValueError(f"confidence must lie strictly between 0 and 1, not {confidence}")
        if not (known is None or hasattr(known, "items")):
            raise TypeError(f"known must map questions to answers, unlike a {type(known).__name__}")
        with parallel.limit(self.n_jobs):
            assume, points = _bind(X, assume)
        context = RunContext(
            points,
            Answers(),
            int(as_rng(seed).integers(2**63)),
            None if checks is None else as_count(checks, "checks"),
            as_number(max_error, "max_error", 0, 1),
            float(confidence),
            classifier,
        )
        self._runner = StrategyRunner(context, assume, plan)
        self._log: QueryLog[Question] = QueryLog()
        self._journal: Journal | None = None
        self._history: dict[int, int] = {}
        self._begin()
        given = {}
        for key, answer in () if known is None else known.items():
            question = self._question(key)
            given[question] = self._answer(answer, question)
        try:
            if journal is not None:
                self._resume(journal, X, any_seed=seed is None)
            self._record(self._log.news(given, Event.KNOWN))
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
    def _array(self, questions: Sequence[Question]) -> Ints: ...

    @abstractmethod
    def _propose(self, count: int, pending: Sequence[Question]) -> list[Question]: ...

    @abstractmethod
    def _absorb(self, answers: Mapping[Question, Any]) -> None:
        """Pass new answers on to the engine."""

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
        """Every answer so far, by question. Pass it as `known` to start another run from them."""
        return dict(self._log.told)

    @property
    def pending(self) -> Ints:
        """The questions that were handed out and have no answer yet."""
        return self._array(list(self._log.pending))

    @property
    def resolved(self) -> int:
        """Roughly how many rows had a label when questions were last chosen."""
        return next(reversed(self._history.values()), 0)

    @property
    def done(self) -> bool:
        """True when nothing is pending, and nothing more is needed or the budget is spent."""
        return not self._log.pending and not (self._room() and self._draw(self.batch_size))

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
            questions = self._draw(count, room)[:room]
        return self._array(questions or (list(pending)[:count] if repeat else []))

    def tell(self, questions: Any, answers: Any) -> None:
        """Give one answer for each question, with None for "don't know".

        Questions may come in any order, and need not have been asked. A different answer to an
        answered question corrects it: what followed from the old one is withdrawn. If an answer is
        not valid, or the journal cannot take it, the rest is kept and the error is raised.
        """
        asked = [self._question(question) for question in _as_list(questions, "questions")]
        given = _as_list(answers, "the oracle's answers")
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
        self._record(self._log.news(valid, Event.TOLD))
        if faults:
            raise faults[0]

    def retract(self, questions: Any) -> None:
        """Take back answers, and what followed from them. Those questions become pending again."""
        taken = dict.fromkeys(self._question(q) for q in _as_list(questions, "questions"))
        self._record([Entry(Event.RETRACTED, q) for q in taken if q in self._log.told])

    def result(self) -> Result:
        """The labels as they stand, whether or not the run is done."""
        runner, log = self._runner, self._log
        with parallel.limit(self.n_jobs):
            self._refresh()
            unfinished = bool(log.pending or self._queue or self._draw(self.batch_size))
            outcome = runner.call(lambda strategy: strategy.outcome())
        rows = self._array(list(log.asked)).ravel().tolist()
        return Result(
            outcome,
            runner.context,
            assume=None if runner.violations else runner.assume,
            queried=np.array(list(dict.fromkeys(rows)), np.int64),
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
        limit = 2**62 if self._budget is None else self._budget
        return max(0, limit - self.n_queries - len(self._log.pending))

    def _begin(self) -> None:
        """Start choosing questions anew, from all the answers at once."""
        self._log.pending.clear()
        self._queue: list[Question] = []  # Chosen, but not handed out.
        self._draws: list[tuple[int, int]] = []  # Since the last step.
        self._seed: int | None = self._runner.context.seed  # Until a step has carried it.
        self._stale = True  # The engine does not hold exactly the answers in the ledger.

    def _refresh(self) -> None:
        if self._stale:
            self._absorb_all()
            self._stale = False

    def _draw(self, wanted: int, handed: int = 0) -> list[Question]:
        """The next `wanted` questions or more, if there are so many; `handed` become pending."""
        pending = self._log.pending
        short = wanted - len(self._queue)
        with parallel.limit(self.n_jobs):
            self._refresh()
            if short > 0:
                self._queue += self._propose(short, [*pending, *self._queue])
                self._history[self.n_queries] = self._runner.call(lambda s: s.resolved())
        if self._journal and (short > 0 or handed):
            self._draws.append((wanted, handed))
        upcoming, self._queue = self._queue, self._queue[handed:]
        pending.update(dict.fromkeys(upcoming[:handed], True))
        return upcoming

    def _record(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        step = Transaction(entries, self._draws, self._seed)
        self._enter(entries)
        self._draws, self._seed = [], None
        if self._journal:
            self._journal.append(step)

    def _enter(self, entries: Sequence[Entry]) -> None:
        log = self._log
        stale = self._stale or any(entry.question in log.told for entry in entries)
        self._stale, self._queue = True, []
        log.enter(entries)
        while self._history and next(reversed(self._history)) > self.n_queries:
            self._history.popitem()
        if not stale:
            self._absorb({q: answer for _, q, answer in entries if q in log.told})
            self._stale = False

    def _resume(self, path: Any, X: Any, any_seed: bool) -> None:
        """Come to where the journal's last run was, or else begin anew from its answers."""
        runner, pending = self._runner, self._log.pending
        self._journal = Journal(path, fingerprint(as_points(X)), self._about)
        steps = self._journal.open()
        if not steps:
            return
        start = max(at for at, step in enumerate(steps) if step.seed is not None)
        if any_seed:
            runner.context = replace(runner.context, seed=steps[start].seed or 0)
        same = runner.context.seed == steps[start].seed
        for at, step in enumerate(steps):
            if at == start:
                self._begin()
            if at >= start and same and not (same := self._replay(step)):
                self._begin()
            self._enter(step.entries)
        self._draws, self._seed = [], None
        owed = list(pending)
        pending.clear()
        pending.update(dict.fromkeys(owed[: self._room()], False))
        if not same:
            self._begin()

    def _replay(self, step: Transaction) -> bool:
        """Choose a step's questions again, so that an audit knows them as its own random draws."""
        try:
            for wanted, handed in step.draws:
                self._draw(wanted, handed)
        except AssumptionError:  # It is raised again later, when an answer can be corrected.
            return False
        return all(q in self._log.pending for event, q, _ in step.entries if event is Event.ASKED)

    def _row(self, value: Any) -> int:
        row, n = as_count(value, "a row"), self.n_rows
        if row >= n:
            raise ValueError(f"row {row} is not in X, which has {n} rows")
        return row


def _bind(X: Any, assume: Any) -> tuple[Assumption | None, Points]:
    assume, points = (None, as_points(X)) if assume is None else as_assumption(assume).bind(X)
    if not points.n:
        raise ValueError("X has no rows")
    if isinstance(points, ArrayPoints) and points.n * points.m <= _VALIDATE_FIRST:
        points.validate()
    return assume, points


def _as_list(values: Any, name: str) -> list[Any]:
    if hasattr(values, "columns"):  # Going through a frame gives its columns, not its rows.
        raise TypeError(f"{name} must come as one column, not as a data frame")
    if not isinstance(values, np.ndarray) and hasattr(values, "tolist"):
        values = values.tolist()  # Arrow's and PyTorch's items are not plain values.
    unordered = isinstance(values, str | bytes | set | frozenset | Mapping)
    if unordered or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} must come as a sequence, one a row, not {values!r}")
    return list(values)
