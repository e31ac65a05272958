"""The interface of a strategy: what chooses a run's questions, and what the answers come to.

A strategy sees only rows and codes. Pairs, budgets, journals and corrections are the run's concern.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastrecover.assumptions.closure import Closure, Step
from fastrecover.assumptions.pool import Contradiction
from fastrecover.learning.learner import Classifier
from fastrecover.learning.prior import PriorTable
from fastrecover.points import UNLABELLED, Codes, Points
from fastrecover.strategies.answers import Answers
from fastrecover.strategies.audit import Audit, Tally
from fastrecover_kernels.jit import Ints

DEFAULT_MAX_ERROR = 0.01


class Source(IntEnum):
    """Why a row has its label."""

    UNRESOLVED = 0
    ASKED = 1
    PROVED = 2
    GUESSED = 3


class Forecast(NamedTuple):
    """An estimate, with no promise.

    Attributes
    ----------
    error : float
        The share of the rows thought to be wrong or unresolved now.
    questions : int
        About how many questions are left.
    """

    error: float
    questions: int


@dataclass
class RunContext:
    """What every strategy of one run shares. The run keeps it when a strategy is replaced.

    Attributes
    ----------
    blind
        Whether there is no X, so that `points` only stand in for one.
    room
        About how many more rows the budget lets the run ask about, beyond those pending.
    """

    points: Points
    seed: int
    checks: int | None
    max_error: float | None
    confidence: float
    classifier: Any = None
    prior: PriorTable | None = None
    blind: bool = False
    answers: Answers = field(default_factory=Answers)
    audit: Audit = field(default_factory=Audit)
    room: int | None = None

    def rng(self, purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose and each number of answers so far."""
        return np.random.default_rng([self.seed, purpose, len(self.answers)])

    def tally(self) -> Tally:
        return self.audit.tally(self.points, self.answers, self.confidence)


@dataclass(frozen=True)
class Outcome:
    """The labels at one moment, and all that is claimed for them.

    Attributes
    ----------
    codes, classes
        Every row's code, into `classes` or by default the answers' own. An answer overrides it.
    inferred
        The source of the rows that have a code but no answer.
    condition
        In a sentence or two, what the labels rest on besides the audit.
    bound
        By the audit, at most so many rows are wrong or unresolved. None if nothing was audited.
    finished
        False if the strategy has questions that it holds back for want of room.
    prove
        The steps from answers to a proved row, given the row and its code.
    closure, classifier
        What can label new points: the closure behind the proofs, or the model behind the guesses.
    rounds
        A record of each round, for the paper's algorithms.
    """

    codes: Codes
    inferred: Source
    condition: str = ""
    classes: Sequence[Hashable] | None = None
    bound: int | None = None
    finished: bool = True
    prove: Callable[[int, int], Sequence[Step]] | None = None
    closure: Closure | None = None
    classifier: Classifier | None = None
    rounds: Sequence[Any] = ()


class Backlog:
    """A queue of rows to ask about, each of which stays until it is answered.

    It starts with the rows whose answers the audit had counted, and which were then retracted.
    """

    def __init__(self, context: RunContext) -> None:
        self._answers, self._rows = context.answers, deque(context.audit.lapsed(context.answers))

    def extend(self, rows: Iterable[int]) -> None:
        self._rows.extend(rows)

    def next(self, count: int, pending: Collection[int]) -> list[int]:
        """The first `count` that are neither answered nor pending."""
        while self._rows and self._rows[0] in self._answers:
            self._rows.popleft()
        found: dict[int, None] = {}
        for row in self._rows:
            if len(found) >= count:
                break
            if row not in self._answers and row not in pending:
                found[row] = None
        return [*found]


def check_agreement(rows: Ints, answers: Ints, inferred: Ints) -> None:
    """Raise `Contradiction` at the first row that has both codes, if they differ."""
    both = (answers != UNLABELLED) & (inferred != UNLABELLED)
    for at in np.flatnonzero(both & (answers != inferred)):
        raise Contradiction(int(rows[at]), int(inferred[at]))


class Strategy(ABC):
    """A state machine that pickles, and is deterministic given its context.

    It reads `context.answers` afresh in every call: answers come late, out of order, in part, as
    "don't know", and for rows that it never proposed, from before its first call on. Any method
    may raise `Contradiction`, after which the strategy is dropped.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self._read = 0  # How many answers `_news` has given.

    def _news(self) -> tuple[Ints, Ints]:
        """The rows and codes of the answers that have come since the last call."""
        rows, codes = self.context.answers.since(self._read)
        self._read += len(rows)
        return rows, codes

    @abstractmethod
    def propose(self, count: int, pending: Collection[int]) -> list[int]:
        """Up to `count` distinct rows to ask about, neither answered nor `pending`.

        Empty means that it waits for the pending rows or, with none pending, that it is finished.
        A proposal may be dropped unasked, so one that is still needed is proposed again.
        """

    @abstractmethod
    def outcome(self) -> Outcome:
        """What can be claimed now, finished or not. It does not change the questions to come."""

    @abstractmethod
    def resolved(self) -> int:
        """Roughly how many rows have their right label now, at no cost: for bars and plots."""

    def likeliest(self, row: int) -> Sequence[int]:
        """For a same-cluster oracle: some clusters, from the likeliest for a proposed row down."""
        return []

    @property
    def too_early(self) -> bool:
        """Whether `questions_left` rests on too little to warn anyone by."""
        return False

    def questions_left(self, max_error: float | None = None) -> float | None:
        """An estimate, for the run's own `max_error` or another. None leaves it to be judged by
        how fast rows have been resolved."""
        return None
