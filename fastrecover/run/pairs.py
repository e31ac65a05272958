"""Recovery for an oracle that says only whether two rows are in the same cluster."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastrecover.points import UNLABELLED
from fastrecover.run.base import Run
from fastrecover.run.cluster_ranker import ClusterRanker
from fastrecover_kernels.jit import Ints

Pair: TypeAlias = tuple[int, int]

_TRIES = 2  # Members of one cluster to show beside a row while the answer is "don't know".
_OBSCURE = 3  # A row with only "don't know" for so many others cannot stand for a cluster.


class SameClusterOracle:
    """Wraps `f(i, j)`, which says whether two rows share a cluster, or None for "don't know".

    The clusters are labelled 0, 1, 2, ... in the order in which they are found.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
    >>> oracle = fr.SameClusterOracle(lambda i, j: y[i] == y[j])
    >>> fr.recover(X, oracle, fr.HullMargin(0.5), seed=0).classes
    [0, 1, 2]
    """

    def __init__(self, f: Callable[[int, int], bool | None]) -> None:
        if not callable(f):
            raise TypeError(f"SameClusterOracle needs a function of two rows, not {f!r}")
        self.f = f


class PairRecovery(Run[Pair]):
    """`Recovery` with pairs: `ask` gives rows (i, j) with i < j, and `tell` takes True or False.

    A row is shown beside one member of each cluster, the likeliest first, until one matches.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
    >>> run = fr.PairRecovery(X, fr.HullMargin(0.5), seed=0)
    >>> while not run.done:
    ...     pairs = run.ask(4)
    ...     run.tell(pairs, y[pairs[:, 0]] == y[pairs[:, 1]])
    >>> run.result().classes
    [0, 1, 2]
    """

    _about = "pairs"

    def _question(self, value: Any) -> Pair:
        if np.shape(value) != (2,) or value[0] == value[1]:
            raise ValueError(f"a question must be a pair of different rows, not {value!r}")
        return _pair(self._row(value[0]), self._row(value[1]))

    def _answer(self, value: Any, question: Pair) -> bool | None:
        if value is None:
            return None
        if not (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
            raise TypeError(
                f"the answer for rows {question} must be True, False or None: {value!r}"
            )
        return bool(value)

    def _array(self, questions: Sequence[Pair]) -> Ints:
        return np.array(questions, np.int64).reshape(-1, 2)

    def _absorb_all(self) -> None:
        self._links: defaultdict[int, dict[int, bool | None]] = defaultdict(dict)
        self._members: list[list[int]] = []
        self._unplaced: dict[int, None] = {}
        self._likeliest: dict[int, Sequence[int]] = {}  # Since a cluster was last found.
        self._ranker: ClusterRanker | None = None
        super()._absorb_all()

    def _absorb(self, answers: Mapping[Pair, bool | None]) -> None:
        placed = self._runner.context.answers
        for (i, j), same in answers.items():
            self._links[i][j] = self._links[j][i] = same
            self._unplaced.update({row: None for row in (i, j) if row not in placed})
            self._check(i, j)
        rows = {row for pair in answers for row in pair}
        if any(
            placed.code_of.get(row, UNLABELLED) != UNLABELLED and self._obscure(row) for row in rows
        ):
            self._absorb_all()
        self._place()

    def _propose(self, count: int, pending: Sequence[Pair]) -> list[Pair]:
        busy = {row for pair in pending for row in pair}
        while True:
            idle = [row for row in self._unplaced if row not in busy]
            if len(idle) >= count or not self._take_on(count - len(idle)):
                return [_pair(row, self._partner(row)) for row in idle[:count]]
            self._place()

    def _take_on(self, count: int) -> bool:
        rows = self._runner.call(lambda strategy: strategy.propose(count, self._unplaced))
        self._unplaced.update(dict.fromkeys(rows))
        return bool(rows)

    def _obscure(self, row: int) -> bool:
        links = self._links[row]
        if any(same is not None for same in links.values()):
            return False
        return sum(len(self._links[other]) < len(links) for other in links) >= _OBSCURE

    def _check(self, i: int, j: int) -> None:
        """Warn if the answer about two rows goes against where the other answers put them."""
        code_of, same = self._runner.context.answers.code_of, self._links[i][j]
        codes = code_of.get(i, UNLABELLED), code_of.get(j, UNLABELLED)
        if same is not None and UNLABELLED not in codes and same != (codes[0] == codes[1]):
            warnings.warn(
                f"the answer {same} for rows {_pair(i, j)} contradicts other answers, and is not "
                "used. One of them needs correcting.",
                stacklevel=2,
            )

    def _place(self) -> None:
        """Give the engine the label of every row whose pairs now settle it."""
        before = None
        while before != len(self._unplaced):
            before = len(self._unplaced)
            for row in list(self._unplaced):
                self._settle(row)

    def _settle(self, row: int) -> None:
        answers, links = self._runner.context.answers, self._links[row]
        label = next((answers.code_of[r] for r in self._placed(row) if links[r]), None)
        if label is None and not self._obscure(row):
            candidates = self._candidates(row)
            if any(candidates.values()):
                return
            if not candidates:
                label = len(self._members)
                self._members.append([])
                self._likeliest.clear()
        if label is not None:
            self._members[label].append(row)
        del self._unplaced[row]
        answers.add(row, label)
        for other in links:
            self._check(row, other)

    def _placed(self, row: int) -> list[int]:
        """The rows with a label that this one has been shown beside."""
        code_of = self._runner.context.answers.code_of
        return [other for other in self._links[row] if code_of.get(other, UNLABELLED) != UNLABELLED]

    def _candidates(self, row: int) -> dict[int, list[int]]:
        """The clusters not ruled out for a row, each with the members still worth showing."""
        code_of, links = self._runner.context.answers.code_of, self._links[row]
        out = {code_of[other] for other in self._placed(row) if links[other] is False}
        return {
            code: [member for member in members[:_TRIES] if member not in links]
            for code, members in enumerate(self._members)
            if code not in out
        }

    def _partner(self, row: int) -> int:
        if row not in self._likeliest:
            self._likeliest[row] = self._rank(row)
        order, candidates = self._likeliest[row], self._candidates(row)
        return next(candidates[code][0] for code in order if candidates.get(code))

    def _rank(self, row: int) -> Sequence[int]:
        likeliest = self._runner.call(lambda strategy: strategy.likeliest(row))
        # After an interrupt in there, the next call starts from new hunches.
        ranker, self._ranker = self._ranker or ClusterRanker(self._runner.context), None
        order, self._ranker = ranker.order(row, likeliest), ranker
        return order


def _pair(i: int, j: int) -> Pair:
    return (i, j) if i < j else (j, i)
