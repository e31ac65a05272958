"""A concept class that is listed in full, recovered by version spaces and the halving algorithm.

A cluster's version space is the concepts that fit its answers. Its own concept is always among
them, so a row that they all hold is in the cluster.
"""

import copy
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from fastrecover.assumptions.closure import Assumption, Closure, Cover, Step, Suggestion
from fastrecover.assumptions.concepts.partitions import in_some_partition
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.points import UNLABELLED, Points, as_points
from fastrecover.points.groups import groups
from fastrecover.validation import as_count
from fastrecover_kernels.jit import Bools, Floats, Ints

MAX_CELLS = 2**32  # Half a gigabyte, once packed into bits.
_CANDIDATES = 2048  # Random open rows, of which the most disputed is asked about.
_VOTERS = 128  # Concepts sampled to find the row on which those that fit disagree most.


def as_concepts(value: Any) -> Bools:
    """A table of bools with one row a concept. Numbers may stand for them if all are 0 or 1."""
    try:
        table = np.asarray(value)
    except ValueError as error:
        raise ValueError("concepts must all have one value for each row of X") from error
    if table.ndim != 2 or not table.size:
        raise ValueError(f"concepts must have shape (concepts, rows of X), not {table.shape}")
    if table.size > MAX_CELLS:
        raise ValueError(f"concepts has {table.size:,} cells, and the limit is {MAX_CELLS:,}")
    if table.dtype.kind not in "biuf":
        raise TypeError(f"concepts must hold bools, not {table.dtype}")
    if table.dtype.kind != "b" and (wrong := (table != 0) & (table != 1)).any():
        concept, row = np.unravel_index(wrong.argmax(), table.shape)
        raise ValueError(
            f"concepts must be bools, but concept {concept} has {table[concept, row]} for row {row}"
        )
    return table.astype(np.bool_, copy=False)


class FiniteClass(Assumption):
    """Each cluster is one of the listed concepts.

    A concept fits a cluster if it holds all of that cluster's answers and no others. A row is
    proved when every concept that fits holds it, and questions are chosen to halve those concepts.

    Parameters
    ----------
    concepts : array-like of bool, shape (concepts, n)
        Whether each concept holds each row of X; at most 2**32 cells. The values of X are not used.
    k : int, optional
        The number of clusters, if known. Concepts that are in no partition of the rows into k
        concepts are then dropped, which saves questions. This takes at most 5,000 concepts that
        tell at most 5,000 rows apart. On a hard class it gives up, and keeps the undecided ones.

    Attributes
    ----------
    kept : ndarray of int
        The positions in `concepts` of those that are in use.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X = np.arange(100)[:, None]
    >>> below = X.T < np.arange(101)[:, None]
    >>> thresholds = fr.FiniteClass(np.vstack([below, ~below]))
    >>> result = fr.recover(X, lambda rows: rows < 37, thresholds, checks=0, seed=0)
    >>> int(result.labels.sum()), result.n_queries < 12
    (37, True)
    """

    def __init__(self, concepts: Any, k: int | None = None) -> None:
        table = as_concepts(concepts)
        self.count, self.n = table.shape
        self.k = None if k is None else as_count(k, "k", 1)
        self.uses_other_answers = True
        self.kept: Ints = np.arange(self.count)
        self.bits = np.packbits(table, axis=1)
        if self.k is not None:
            self.kept = np.flatnonzero(in_some_partition(table, self.k))
            self.bits = self.bits[self.kept]
            if not len(self.kept):
                raise ValueError(f"no {self.k} of the concepts partition the rows")

    def __repr__(self) -> str:
        k = "" if self.k is None else f", k={self.k}"
        return f"FiniteClass({self.count:,} concepts{k})"

    def bind(self, X: Any) -> tuple[Self, Points]:
        points = as_points(X)
        if points.n != self.n:
            raise ValueError(
                f"concepts must have one column for each of the {points.n:,} rows of X, "
                f"but has {self.n:,}"
            )
        return self, points

    def closure(self, pool: Pool, classes: Sequence[Hashable], rng: np.random.Generator) -> Closure:
        return _FiniteClosure(pool, rng, self)

    def check_new_points(self, points: Points) -> None:
        raise ValueError(f"{self!r} speaks only of the rows of X, and not of new points")

    def one_sided(self) -> Self:
        """The same class with the paper's closure, which reads a cluster's own answers alone."""
        other = copy.copy(self)
        other.uses_other_answers = False
        return other

    def holding(self, row: int) -> Bools:
        """Which of the kept concepts hold this row."""
        return self.bits[:, row >> 3] & (128 >> (row & 7)) != 0

    def common_rows(self, concepts: Bools) -> Ints:
        """The rows that all these concepts hold."""
        shared = np.bitwise_and.reduce(self.bits, axis=0, where=concepts[:, None], initial=255)
        return np.flatnonzero(np.unpackbits(shared, count=self.n))


def _cover(known: Ints, block: Floats, start: int, codes: Ints) -> None:
    np.copyto(codes, known[start : start + len(codes)], where=codes == UNLABELLED)


class _FiniteClosure(Closure):
    def __init__(self, pool: Pool, rng: np.random.Generator, assume: FiniteClass) -> None:
        super().__init__(pool, rng)
        self.assume = assume
        self._known = np.full(assume.n, UNLABELLED, np.int32)  # By row, the closure that holds it.
        self._holding: dict[int, Bools] = {}  # By cluster, the concepts that hold all its answers.
        self._answers: dict[int, int] = {}  # By cluster, how many it has.
        self._answers_held = np.zeros(len(assume.kept), np.int64)  # By concept, of all clusters.
        self._used: dict[int, int] = {}  # How many concepts each closure was last computed from.
        self._latest = UNLABELLED  # The row of the last answer, which a contradiction names.

    def add(self, position: int, code: int) -> None:
        self._latest = int(self.pool.rows[position])
        holds = self.assume.holding(self._latest)
        self._holding[code] = holds & self._holding.get(code, True)
        self._answers[code] = self._answers.get(code, 0) + 1
        self._answers_held += holds

    def _fitting(self, code: int) -> Bools:
        """A cluster's version space: the concepts that hold all its answers and no others."""
        return self._holding[code] & (self._answers_held == self._answers[code])

    def flood(self) -> None:
        pool, assume = self.pool, self.assume
        for code, holding in self._holding.items():
            fitting = self._fitting(code)
            if not fitting.any() or (assume.k is not None and code >= assume.k):
                raise Contradiction(self._latest, UNLABELLED)
            concepts = fitting if assume.uses_other_answers else holding
            if (count := int(concepts.sum())) != self._used.get(code):
                self._used[code], rows = count, assume.common_rows(concepts)
                if ((self._known[rows] != UNLABELLED) & (self._known[rows] != code)).any():
                    raise Contradiction(self._latest, UNLABELLED)
                self._known[rows] = code
        known = self._known[pool.rows]
        for code, positions in groups(np.where(pool.codes == UNLABELLED, known, UNLABELLED)):
            pool.prove(positions, code)

    def suggest(self, count: int, pending: Ints) -> Suggestion:
        """First the row that best splits some cluster's concepts, then random ones."""
        positions = super().suggest(max(count, _CANDIDATES), pending).positions
        rows = self.pool.rows[positions]
        for code in self._holding if len(rows) else ():
            voters = self.rng.permutation(np.flatnonzero(self._fitting(code)))[:_VOTERS]
            votes = (self.assume.bits[voters[:, None], rows >> 3] >> (7 - rows & 7) & 1).sum(axis=0)
            minority = np.minimum(votes, len(voters) - votes)
            if minority.any():
                return Suggestion(np.roll(positions, -int(minority.argmax()))[:count])
        return Suggestion(positions[:count])

    def cover(self, rows: int, hold_back: bool) -> Cover:
        return partial(_cover, self._known.copy())

    def justify(self, row: int, point: Floats, code: int, earlier: Ints) -> Step | None:
        pool, lacking = self.pool, ~self.assume.holding(row)  # The concepts yet to be ruled out.
        foreign = (pool.steps == 0) & (pool.codes != UNLABELLED) & (pool.codes != code)
        others = pool.rows[foreign & self.assume.uses_other_answers]
        held: list[int] = []
        left_out: list[int] = []
        for premises, rows, wanted in (held, pool.rows[earlier], True), (left_out, others, False):
            for premise in rows.tolist():
                agree = self.assume.holding(premise) == wanted
                if not held or (lacking & ~agree).any():
                    lacking &= agree
                    premises.append(premise)
        if lacking.any():
            return None
        but = f" and none of rows {left_out}" if left_out else ""
        text = f"Row {row} is in every concept that holds rows {held}{but}."
        return Step(row, (*held, *left_out), text)

    def seeded(self, code: int) -> bool:
        return False  # These closures do not flood, so a denser pool proves nothing more.
