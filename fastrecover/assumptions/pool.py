"""The rows held in memory, on which closures grow before they are applied to all of X.

Rows are only appended, so a position never changes. Neither does a code, once it is set: an answer
or a proof that would change one raises `Contradiction`.
"""

from typing import Any

import numpy as np

from fastrecover.points import UNLABELLED
from fastrecover.points.groups import find_sorted
from fastrecover_kernels.jit import Bools, Floats, Ints

# Spare capacity, as a fraction and in rows: appends take amortised constant time, in little memory.
_SPARE_PART, _SPARE_ROWS = 8, 64


class Contradiction(Exception):
    """The assumption puts `row` in cluster `inferred`, but its answer is another.

    `inferred` is `UNLABELLED` when the answers refute the assumption without naming a cluster.
    """

    def __init__(self, row: int, inferred: int) -> None:
        super().__init__(row, inferred)
        self.row, self.inferred = row, inferred


class Pool:
    """A growing set of rows, addressed by position.

    Attributes
    ----------
    rows, X
        Each position's row of the data, and its values (read-only).
    codes
        Its cluster, or `UNLABELLED`.
    asked
        Whether it has had an answer. One that is still `UNLABELLED` had "don't know".
    steps
        0 for an answer. A proved row follows from rows of its cluster with smaller steps.
    unlabelled
        How many rows have no code.
    """

    rows: Ints
    X: Floats
    codes: Ints
    asked: Bools
    steps: Ints

    def __init__(self, m: int, dtype: np.dtype[Any]) -> None:
        self._store: dict[str, Any] = {
            "rows": np.empty(0, np.int64),
            "X": np.empty((0, m), dtype),
            "codes": np.empty(0, np.int32),
            "asked": np.empty(0, np.bool_),
            "steps": np.empty(0, np.int32),
        }
        self._step = 0
        self._expose(0)

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> tuple[dict[str, Any], int]:
        return {name: getattr(self, name).copy() for name in self._store}, self._step

    def __setstate__(self, state: tuple[dict[str, Any], int]) -> None:
        store, self._step = state
        self._store = {name: np.require(array, requirements="W") for name, array in store.items()}
        self._expose(len(self._store["rows"]))

    def _expose(self, size: int) -> None:
        for name, array in self._store.items():
            setattr(self, name, array[:size])
        self.X.flags.writeable = False
        self._order = np.empty(0, np.int64)
        self.unlabelled = int(np.count_nonzero(self.codes == UNLABELLED))

    def extend(self, rows: Ints, X: Floats) -> None:
        """Append rows that are not in the pool yet, as open."""
        old, new = len(self), len(self) + len(rows)
        values = {"rows": rows, "X": X, "codes": UNLABELLED, "asked": False, "steps": 0}
        for name, array in self._store.items():
            if new > len(array):
                capacity = new + new // _SPARE_PART + _SPARE_ROWS
                self._store[name] = np.empty((capacity, *array.shape[1:]), array.dtype)
                self._store[name][:old] = array[:old]
            self._store[name][old:new] = values[name]
        self._expose(new)

    def find(self, rows: Ints) -> Ints:
        """The position of each row, or -1."""
        if not len(rows):
            return rows
        if len(self._order) < len(self):  # It is made of sorted runs, which a stable sort merges.
            self._order = self.rows.argsort(kind="stable")
        return find_sorted(self.rows, rows, self._order)

    def answer(self, position: int, code: int) -> None:
        """Record an answer. Raises `Contradiction` if the row was proved to be elsewhere."""
        before = int(self.codes[position])
        if code != UNLABELLED and before not in (UNLABELLED, code):
            raise Contradiction(int(self.rows[position]), before)
        self.asked[position] = True
        if code != UNLABELLED:
            self.unlabelled -= before == UNLABELLED
            self.codes[position], self.steps[position] = code, 0

    def targets(self, code: int, start: int = 0) -> Ints:
        """The positions from `start` that a cluster must try: open ones, and others' answers."""
        codes = self.codes[start:]
        return start + np.flatnonzero(
            (codes == UNLABELLED) | (self.asked[start:] & (codes != code))
        )

    def prove(self, positions: Ints, code: int, order: Ints | int = 0) -> None:
        """Put distinct `targets` in a cluster. Raises `Contradiction` if one is another's answer.

        Where some follow from others among them, `order` is larger for the later ones.
        """
        taken = positions[self.codes[positions] != UNLABELLED]
        if len(taken):
            raise Contradiction(int(self.rows[taken[0]]), code)
        self.codes[positions] = code
        self.unlabelled -= len(positions)
        self.steps[positions] = self._step + 1 + order
        self._step += 1 + int(np.max(order, initial=0))

    def askable(self) -> Bools:
        return (self.codes == UNLABELLED) & ~self.asked
