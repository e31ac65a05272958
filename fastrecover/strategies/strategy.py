"""What chooses the questions of a run, and says what the answers come to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from fastrecover.assumptions.closure import Step
from fastrecover.points import Codes, Points
from fastrecover.strategies.answers import Answers


class Source(IntEnum):
    """Why a row has its label."""

    UNRESOLVED = 0
    ASKED = 1
    PROVED = 2
    GUESSED = 3


@dataclass(frozen=True)
class RunContext:
    """What every strategy of one run shares."""

    points: Points
    answers: Answers
    seed: int
    checks: int | None
    max_error: float
    confidence: float
    classifier: Any

    def rng(self, purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose and each number of answers so far."""
        return np.random.default_rng([self.seed, purpose, len(self.answers)])


@dataclass(frozen=True)
class Outcome:
    """The labels at one moment. Later work on the run does not change it.

    Attributes
    ----------
    codes
        Every row's code, answers included.
    inferred
        The source of the rows that have a code but no answer.
    gamma
        The codes are exact if the true margin is at least this.
    error_bound
        On the share of wrong labels, at the job's confidence; None if nothing was tested.
    promise
        What holds under which condition, in a sentence or two.
    prove
        The steps from answers to a proved row, given the row and its code.
    n_checks
        How many of the questions tested the labels.
    rounds
        A record of each round, for the paper's algorithms.
    """

    codes: Codes
    inferred: Source
    promise: str
    gamma: float | None = None
    error_bound: float | None = None
    prove: Callable[[int, int], Sequence[Step]] | None = None
    n_checks: int = 0
    rounds: Sequence[Any] = ()


class Strategy(ABC):
    """A state machine that pickles, and is deterministic given its job.

    It reads `context.answers` afresh in every call: answers come late, out of order, in part, as
    "don't know", and for rows that it never proposed, from before its first call on. Any method
    may raise `Contradiction`, after which the strategy is dropped.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context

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
    def likeliest(self, row: int) -> Sequence[int]:
        """Clusters from the likeliest for a proposed row down. Some may be left out."""

    @abstractmethod
    def resolved(self) -> int:
        """Roughly how many rows have a label now, at no cost: for progress bars and plots."""
