"""Recovery for an oracle that says only whether two rows are in the same cluster.

The strategy asks for rows' labels, and pairs stand in for them: a row is shown beside a member of
each cluster until one matches. One wrong answer could invent a cluster or hide one, so the answers
that much rests on are confirmed by further pairs. The strategy always holds exactly the labels of
the `Partition`, and starts again when one of those is revised.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from operator import methodcaller
from typing import Any

import numpy as np

from fastrecover.points.labels import read_label
from fastrecover.run.base import Run
from fastrecover.run.cluster_ranker import ClusterRanker, Doubt
from fastrecover.run.partition import Pair, Partition, pair
from fastrecover.validation import as_row
from fastrecover_kernels.jit import Ints

_MAJORITY = 2  # It settles a `Doubt`. One wrong answer cannot make it.
_MOST_VOTES = 6  # A doubt is given up after so many answers, "don't know" included.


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
    A few more pairs for each cluster confirm it, so that one wrong answer is outvoted. With a
    stated assumption and `checks=0`, the answers are trusted as the assumption is.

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
        return pair(as_row(value[0], self.n_rows), as_row(value[1], self.n_rows))

    def _answer(self, value: Any, question: Pair) -> bool | None:
        same = read_label(value, "the answer", question)
        if same is None:
            return None
        if same not in (0, 1):
            raise TypeError(
                f"the answer for rows {question} must be True, False or None: {value!r}"
            )
        return bool(same)

    def _array(self, questions: Sequence[Pair]) -> Ints:
        return np.array(questions, np.int64).reshape(-1, 2)

    def _absorb_all(self) -> None:
        self._partition = Partition()
        self._ranker: ClusterRanker | None = None
        self._wanted: dict[int, None] = {}  # Rows that the strategy has asked for.
        self._doubts: dict[Doubt, None] = {}
        super()._absorb_all()

    def _absorb(self, answers: Mapping[Pair, bool | None]) -> None:
        partition, answers_so_far = self._partition, self._runner.context.answers
        before, partition.revised = set(partition.contradicted), False
        for (i, j), same in answers.items():
            partition.add(i, j, same)
        if partition.revised and len(answers_so_far):
            self._absorb_all()
            return
        self._pass_on_labels()
        for rows in [rows for rows in partition.contradicted if rows not in before]:
            for row, other in product(rows, rows):
                self._doubts[Doubt(row, answers_so_far.code_of[other], whole=False)] = None
            warnings.warn(
                f"the answer {partition.links[rows[0]][rows[1]]} for rows {rows} contradicts other "
                "answers. It is not used, unless further pairs bear it out.",
                stacklevel=2,
            )

    def _pass_on_labels(self) -> None:
        """Give the strategy the new labels. Each cluster's first row leads, so codes are labels."""
        partition, answers = self._partition, self._runner.context.answers
        new = [*islice(reversed(partition.label_of), len(partition.label_of) - len(answers))]
        founders = [rows[0] for rows in partition.members[len(answers.classes) :]]
        for row in dict.fromkeys([*founders, *reversed(new)]):
            answers.add(row, partition.label_of[row])
            self._wanted.pop(row, None)

    def _propose(self, count: int, pending: Sequence[Pair]) -> list[Pair]:
        # An interrupt in here leaves no half-updated ranker behind.
        ranker, self._ranker = self._ranker or ClusterRanker(self._runner.context), None
        assume = self._runner.assume
        if not (self._runner.context.checks == 0 and assume is not None and assume.stated):
            self._doubts |= dict.fromkeys(ranker.new_doubts())
        pairs = list(islice(self._confirmations([*pending]), count))
        for row in self._rows_to_place(count - len(pairs), pending):
            order = ranker.order(row, self._likeliest)
            partners = self._partition.partners(row)
            pairs.append(pair(row, next(partners[c][0] for c in order if partners.get(c))))
        self._ranker = ranker
        return pairs

    def _likeliest(self, row: int) -> Sequence[int]:
        return self._runner.call(lambda strategy: strategy.likeliest(row))

    def _rows_to_place(self, count: int, pending: Sequence[Pair]) -> list[int]:
        """Up to `count` rows that need a label and are in no pending pair."""
        partition, busy = self._partition, {row for rows in pending for row in rows}
        while True:
            if self._wanted and not partition.members:
                partition.place(min(self._wanted))  # As it would be from its first answer alone.
                self._pass_on_labels()
                continue
            waiting = self._wanted | partition.unplaced
            idle = [row for row in waiting if row not in busy]
            if len(idle) >= count:
                return idle[:count]
            more = count - len(idle) + (not partition.members)  # One founds the first cluster.
            rows = self._runner.call(methodcaller("propose", more, waiting))
            if not rows:
                return idle
            self._wanted |= dict.fromkeys(rows)

    def _confirmations(self, pending: list[Pair]) -> Iterator[Pair]:
        """A new pair for each open doubt that has none pending. Settled doubts are dropped."""
        partition, code_of = self._partition, self._runner.context.answers.code_of
        links = partition.links
        for doubt in list(self._doubts):
            rows = partition.members[code_of[doubt.row]] if doubt.whole else [doubt.row]
            asked = sum(code_of.get(other) == doubt.cluster for i in rows for other in links[i])
            if abs(partition.votes(rows)[doubt.cluster]) >= _MAJORITY or asked >= _MOST_VOTES:
                del self._doubts[doubt]
                continue
            # The latest members are the least tested. With none left to show, the doubt waits.
            across = product(rows[::-1], partition.members[doubt.cluster][::-1])
            fresh = (pair(i, j) for i, j in across if i != j and j not in links[i])
            if (question := next(fresh, None)) and question not in pending:
                pending.append(question)
                yield question
