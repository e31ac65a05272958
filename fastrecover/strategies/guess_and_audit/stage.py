"""One stretch of a run whose margin is unknown."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import numpy as np

from fastrecover.strategies.answers import Answers
from fastrecover_kernels.jit import Ints


class Stage(ABC):
    """It changes only when it hears an answer, so the same answers always lead to the same state,
    however they were batched."""

    done: bool

    def __init__(self, answers: Answers) -> None:
        self.answers = answers

    @abstractmethod
    def hear(self, row: int, code: int) -> None:
        """Take in the answer that was just added to `answers`. It may be for any row."""

    @abstractmethod
    def rows(self) -> Iterable[int]:
        """Distinct rows to ask about, best first. Until it is done, one of them has no answer."""

    def wanted(self, count: int, pending: Collection[int]) -> list[int]:
        rows = (row for row in self.rows() if row not in self.answers and row not in pending)
        return list(islice(rows, count))


class Listed(Stage):
    """Done when the first `need` rows of a list are answered. The rest only fill batches."""

    def __init__(self, answers: Answers, rows: Sequence[int], need: int | None = None) -> None:
        super().__init__(answers)
        self._rows, self._next = rows, 0
        self._need = len(rows) if need is None else min(need, len(rows))
        self._advance()

    def hear(self, row: int, code: int) -> None:
        self._advance()

    def rows(self) -> Iterable[int]:
        return (self._rows[at] for at in range(self._next, len(self._rows)))

    def _advance(self) -> None:
        while self._next < self._need and self._rows[self._next] in self.answers:
            self._next += 1
        self.done = self._next == self._need


def find(ascending: Ints, rows: Ints) -> Ints:
    """Each row's position among some ascending ones, or -1."""
    positions = np.searchsorted(ascending, rows) % len(ascending)
    return np.where(ascending[positions] == rows, positions, -1)
