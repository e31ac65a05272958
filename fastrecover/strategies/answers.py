"""Labels as codes: the oracle's answers so far, and a labelling of all the rows."""

import copy
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastrecover.points import UNLABELLED, Codes, Points
from fastrecover_kernels.jit import Ints


class Answers:
    """An append-only list of (row, code). A reader keeps its own place in it.

    Clusters are numbered in order of first appearance; "don't know" has the code `UNLABELLED`.
    """

    def __init__(self) -> None:
        self.classes: list[Hashable] = []
        self.code_of: dict[int, int] = {}
        self._rows: list[int] = []
        self._codes: list[int] = []
        self._index: dict[Hashable, int] = {None: UNLABELLED}

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, row: int) -> bool:
        return row in self.code_of

    def copy(self) -> Self:
        other = copy.copy(self)
        vars(other).update({name: value.copy() for name, value in vars(self).items()})
        return other

    def add(self, row: int, label: Hashable) -> None:
        if label not in self._index:
            self._index[label] = len(self.classes)
            self.classes.append(label)
        self.code_of[row] = self._index[label]
        self._rows.append(row)
        self._codes.append(self._index[label])

    def code(self, label: Hashable) -> int:
        """A label's code. One that no answer has had gets the next code to be given out."""
        return self._index.get(label, len(self.classes))

    def label(self, code: int) -> Hashable:
        return None if code == UNLABELLED else self.classes[code]

    def since(self, start: int) -> tuple[Ints, Ints]:
        """The rows and codes of every answer after the first `start`."""
        return np.array(self._rows[start:], np.int64), np.array(self._codes[start:], np.int32)

    def labelled(self) -> tuple[Ints, Ints]:
        """The rows and codes of the answers other than "don't know"."""
        rows, codes = self.since(0)
        return rows[codes != UNLABELLED], codes[codes != UNLABELLED]


def code_table(old: Sequence[Hashable], new: Sequence[Hashable]) -> Ints:
    """Each old code's new one, or one past the new ones. The last entry is that of -1."""
    index: dict[Hashable, int] = {label: code for code, label in enumerate(new)}
    index[None] = UNLABELLED
    return np.array([index.get(label, len(new)) for label in (*old, None)], np.int32)


class Labelling(NamedTuple):
    """Every row's code into `classes`. The class None, like `UNLABELLED`, is no label.

    Nothing changes the codes once they are here.
    """

    codes: Codes
    classes: Sequence[Hashable]

    def at(self, points: Points, rows: Ints) -> list[Hashable]:
        """The labels of these rows."""
        codes = points.get(self.codes, rows).tolist() if len(rows) else []
        return [None if code == UNLABELLED else self.classes[code] for code in codes]

    def recoded(self, classes: Sequence[Hashable]) -> Codes:
        """The codes into other `classes`. Where nothing changes, they are not copied."""
        table = code_table(self.classes, classes)
        if (table[:-1] == np.arange(len(self.classes))).all():
            return self.codes
        if isinstance(self.codes, np.ndarray):
            return table[self.codes]
        return self.codes.map_blocks(table.take, dtype=np.int32)

    def differences(self, other: "Labelling") -> Ints:
        """The rows whose labels differ."""
        theirs = other.recoded(other.classes)
        return np.asarray(np.flatnonzero(self.recoded(other.classes) != theirs))
