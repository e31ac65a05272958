"""Ask and tell, whatever the kind of question: what is pending, the budget, and the journal."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from fastrecover import parallel
from fastrecover.assumptions.custom import as_assumption
from fastrecover.points import ArrayPoints, as_points
from fastrecover.recovery.answers import Answers
from fastrecover.recovery.engine import Engine, Plan
from fastrecover.recovery.prover import Prover
from fastrecover.recovery.result import Result
from fastrecover.recovery.strategy import Job
from fastrecover.validation import as_count, as_n_jobs, as_number, as_rng
from fastrecover_kernels.jit import Ints

Question = TypeVar("Question", int, tuple[int, int])

_VALIDATE_FIRST = 2**27  # Values. Larger data is validated by the first sweep instead.


class Dialogue(ABC, Generic[Question]):
    """The part of `Recovery` and `PairRecovery` that does not depend on what a question is."""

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
        plan: Plan = Prover,
    ) -> None:
        self.budget, self.progress = budget, progress
        self.batch_size = as_count(batch_size, "batch_size", 1)
        self.n_jobs = as_n_jobs(n_jobs)
        if classifier is not None and not {"fit", "predict"} <= set(dir(classifier)):
            raise TypeError(f"classifier must have fit and predict methods, unlike {classifier!r}")
        if as_number(confidence, "confidence", 0, 1) in (0, 1):
            raise ValueError(f"confidence must lie strictly between 0 and 1, not {confidence}")
        with parallel.limit(self.n_jobs):
            assume, points = (
                (None, as_points(X)) if assume is None else as_assumption(assume).bind(X)
            )
            if not points.n:
                raise ValueError("X has no rows")
            if isinstance(points, ArrayPoints) and points.n * points.m <= _VALIDATE_FIRST:
                points.validate()
        job = Job(
            points,
            Answers(),
            int(as_rng(seed).integers(2**63)),
            None if checks is None else as_count(checks, "checks"),
            as_number(max_error, "max_error", 0, 1),
            float(confidence),
            classifier,
        )
        self._engine = Engine(job, assume, plan)
        self._told: dict[Question, Any] = {}
        self._asked: dict[Question, None] = {}
        self._pending: dict[Question, None] = {}
        self._queue: list[Question] = []
        self._history: dict[int, int] = {}
        self._stale = False  # The engine does not hold exactly the answers in `_told`.
        self._absorb_all()
        if known:
            self.tell(list(known), list(known.values()))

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
        self._engine.forget()
        self._absorb(self._told)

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
        return self._engine.job.points.n

    @property
    def n_queries(self) -> int:
        """How many questions have been asked and answered."""
        return len(self._asked)

    @property
    def answers(self) -> dict[Question, Any]:
        """Every answer so far, by question. Pass it as `known` to start another run from them."""
        return dict(self._told)

    @property
    def pending(self) -> Ints:
        """The questions that were handed out and have no answer yet."""
        return self._array(list(self._pending))

    @property
    def resolved(self) -> int:
        """Roughly how many rows had a label when questions were last chosen."""
        return next(reversed(self._history.values()), 0)

    @property
    def done(self) -> bool:
        """True when nothing is pending, and nothing more is needed or the budget is spent."""
        return not self._pending and not (self._room() and self._upcoming(self.batch_size))

    def ask(self, count: int | None = None, *, repeat: bool = True) -> Ints:
        """Hand out up to `count` questions (by default `batch_size`), none of them redundant.

        When there can be no new question until pending ones are answered, those are handed out
        again. With `repeat=False` the array is empty then, as it is when the run is done.
        """
        count = self.batch_size if count is None else as_count(count, "count", 1)
        fresh = self._upcoming(count)[: min(count, self._room())] if self._room() else []
        del self._queue[: len(fresh)]
        self._pending.update(dict.fromkeys(fresh))
        return self._array(fresh or (list(self._pending)[:count] if repeat else []))

    def tell(self, questions: Any, answers: Any) -> None:
        """Give one answer for each question, with None for "don't know".

        Questions may come in any order, and need not have been asked. A different answer to an
        answered question corrects it: what followed from the old one is withdrawn. If an answer is
        not valid, the others are kept and the error is raised.
        """
        asked = [self._question(question) for question in _as_list(questions, "questions")]
        given = _as_list(answers, "answers")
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
        self._record(valid)
        if faults:
            raise faults[0]

    def retract(self, questions: Any) -> None:
        """Take back answers, and what followed from them. Those questions become pending again."""
        for question in [self._question(q) for q in _as_list(questions, "questions")]:
            if question in self._told:
                self._stale = True
                del self._told[question]
                if question in self._asked:
                    self._pending[question] = self._asked.pop(question)

    def result(self) -> Result:
        """The labels as they stand, whether or not the run is done."""
        engine = self._engine
        with parallel.limit(self.n_jobs):
            unfinished = bool(self._pending or self._upcoming(1))
            outcome = engine.call(lambda strategy: strategy.outcome())
        rows = self._array(list(self._asked)).ravel().tolist()
        return Result(
            outcome,
            engine.job,
            queried=np.array(list(dict.fromkeys(rows)), np.int64),
            n_queries=self.n_queries,
            answers=self.answers,
            violations=tuple(engine.violations),
            history=dict(self._history),
            finished=not unfinished,
            out_of_budget=unfinished and not self._room(),
        )

    def close(self) -> None:
        """Let go of the journal."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _room(self) -> int:
        limit = 2**62 if self._budget is None else self._budget
        return max(0, limit - len(self._asked) - len(self._pending))

    def _upcoming(self, count: int) -> list[Question]:
        """The next questions, chosen but not handed out: `count` or more, if there are so many."""
        with parallel.limit(self.n_jobs):
            if self._stale:
                self._queue = []
                self._absorb_all()
                self._stale = False
            if len(self._queue) < count:
                self._queue += self._propose(
                    count - len(self._queue), [*self._pending, *self._queue]
                )
                self._history[self.n_queries] = self._engine.call(lambda s: s.resolved())
        return self._queue

    def _record(self, answers: Mapping[Question, Any]) -> None:
        fresh = {q: answer for q, answer in answers.items() if q not in self._told}
        corrected = any(self._told.get(q, answer) != answer for q, answer in answers.items())
        stale, self._stale, self._queue = self._stale or corrected, True, []
        self._told.update(answers)
        for question in answers:
            if question in self._pending:
                self._asked[question] = self._pending.pop(question)
        if not stale:
            self._absorb(fresh)
            self._stale = False

    def _row(self, value: Any) -> int:
        row, n = as_count(value, "a row"), self.n_rows
        if row >= n:
            raise ValueError(f"row {row} is not in X, which has {n} rows")
        return row


def _as_list(values: Any, name: str) -> list[Hashable]:
    ordered = isinstance(values, Iterable) and not isinstance(values, str | bytes | set | Mapping)
    if not ordered or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"the oracle's {name} must come as a sequence, one a row, not {values!r}")
    return list(values)
