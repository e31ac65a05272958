"""Recovery as ask and tell, for an oracle that names labels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastrecover.points.labels import read_label
from fastrecover.run.base import Run
from fastrecover_kernels.jit import Ints


class Recovery(Run[int]):
    """A run that hands out rows and is told their labels. It takes the options of `recover`.

    Examples
    --------
    >>> import fastrecover as fr
    >>> X, y = fr.datasets.make_clusters(5000, 2, 3, 0.5, seed=0)
    >>> run = fr.Recovery(X, fr.HullMargin(0.5), seed=0)
    >>> while not run.done:
    ...     rows = run.ask(8)
    ...     run.tell(rows, y[rows])
    >>> bool((run.result().labels == y).all())
    True
    """

    _about = "rows"

    def _question(self, value: Any) -> int:
        return self._row(value)

    def _answer(self, value: Any, question: int) -> Hashable:
        return read_label(value, "the oracle's label", question)

    def _array(self, questions: Sequence[int]) -> Ints:
        return np.array(questions, np.int64)

    def _propose(self, count: int, pending: Sequence[int]) -> list[int]:
        return self._runner.call(lambda strategy: strategy.propose(count, dict.fromkeys(pending)))

    def _absorb(self, answers: Mapping[int, Hashable]) -> None:
        for row, label in answers.items():
            self._runner.context.answers.add(row, label)
