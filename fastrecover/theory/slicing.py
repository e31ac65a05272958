"""The slicing and coslicing dimensions of a finite class, by branch and bound.

Every subset of a sliced set is sliced, so the search grows a set one row at a time. A set of
concepts is the bits of a Python integer.
"""

from typing import Any

import numpy as np

from fastrecover.assumptions.concepts.finite_class import as_concepts
from fastrecover.assumptions.concepts.partitions import distinct_rows

MAX_ROWS = 256  # The search recurses once for each row.
MAX_STEPS = 80_000_000  # Some seconds. Unlike a time limit, it is repeatable.
_CONCEPTS_A_STEP = 4096  # An operation on so many bits costs about one step of the interpreter.


def slicing_dimension(concepts: Any) -> int:
    """The size of the largest set S for which, for each x in S, some concept cuts out S - {x}.

    Parameters
    ----------
    concepts : array-like of bool, shape (concepts, n)

    Raises
    ------
    ValueError
        At once if the concepts tell more than 256 rows apart. The problem is NP-hard, so also if
        the search passes 80 million steps (some seconds); the message then gives a lower bound.

    Examples
    --------
    >>> slicing_dimension(~np.eye(5, dtype=bool))
    5
    >>> slicing_dimension(np.eye(5, dtype=bool))
    2
    """
    return _Search(concepts, both=False).best


def coslicing_dimension(concepts: Any) -> int:
    """The size of the largest sliced set S from which concepts also cut out each {x}.

    Arguments and limits are those of `slicing_dimension`.

    Examples
    --------
    >>> singletons = np.eye(5, dtype=bool)
    >>> coslicing_dimension(~singletons), coslicing_dimension(np.vstack([singletons, ~singletons]))
    (2, 5)
    """
    return _Search(concepts, both=True).best


class _Search:
    """For the set S so far, `whole` is the concepts that hold all of S, and each of `witnesses`
    those that hold all but one row. Cutting out {x} is the same for the complements of the
    concepts, which follow the concepts themselves in the higher bits.
    """

    def __init__(self, concepts: Any, both: bool) -> None:
        table = as_concepts(concepts)
        if (distinct := distinct_rows(table, MAX_ROWS)) is None:
            raise ValueError(
                f"concepts tells more than {MAX_ROWS} rows apart, which is the limit for an "
                "exact dimension: a subset of its columns gives a lower bound"
            )
        count, packed = len(table), np.packbits(table[:, distinct].T, axis=1, bitorder="little")
        columns = [int.from_bytes(column.tobytes(), "little") for column in packed]
        every = (1 << count) - 1
        self.halves = [every, every << count] if both else [every]
        self.best, self.steps, self.cost = 0, 0, 1 + len(self.halves) * count // _CONCEPTS_A_STEP
        rows = [held | (every ^ held) << count if both else held for held in columns]
        self.grow(sum(self.halves), [], rows)

    def grow(self, whole: int, witnesses: list[int], rows: list[int]) -> None:
        """Try each of `rows`, given as the concepts that hold it, as the next member of S."""
        size = len(witnesses) // len(self.halves)
        self.best = max(self.best, size)
        self.steps += self.cost * len(rows) * (len(witnesses) + 4 * len(self.halves))
        if self.steps > MAX_STEPS:
            raise ValueError(
                f"concepts is too hard a class for an exact dimension within the limit of "
                f"{MAX_STEPS:,} steps; the dimension is at least {self.best}"
            )
        spare = [whole & half for half in self.halves]
        rows = [
            held
            for held in rows
            if all(part & held != part for part in spare) and all(map(held.__and__, witnesses))
        ]
        room = min(part.bit_count() for part in spare)  # Each further row needs its own witness.
        while rows and size + min(len(rows), room) > self.best:
            held = rows.pop()
            kept = [witness & held for witness in witnesses] + [part & ~held for part in spare]
            self.grow(whole & held, kept, rows)
