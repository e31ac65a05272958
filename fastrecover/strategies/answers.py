"""The oracle's answers so far, as codes."""

from collections.abc import Hashable

import numpy as np

from fastrecover.points import UNLABELLED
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

    def add(self, row: int, label: Hashable) -> None:
        if label not in self._index:
            self._index[label] = len(self.classes)
            self.classes.append(label)
        self.code_of[row] = self._index[label]
        self._rows.append(row)
        self._codes.append(self._index[label])

    def since(self, start: int) -> tuple[Ints, Ints]:
        """The rows and codes of every answer after the first `start`."""
        return np.array(self._rows[start:], np.int64), np.array(self._codes[start:], np.int32)

    def labelled(self) -> tuple[Ints, Ints]:
        """The rows and codes of the answers other than "don't know"."""
        rows, codes = self.since(0)
        return rows[codes != UNLABELLED], codes[codes != UNLABELLED]
