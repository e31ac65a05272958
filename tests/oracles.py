"""Oracles that keep count, and small data for tests of the dialogue."""

import numpy as np

import fastrecover as fr

X, y = fr.datasets.make_clusters(1500, 2, 3, 0.5, seed=1)
X.flags.writeable = y.flags.writeable = False


class Oracle:
    """Answers from `truth`, and raises `error` in call number `fail_at`."""

    def __init__(self, truth=y, fail_at=None, error=RuntimeError):
        self.truth, self.fail_at, self.error = truth, fail_at, error
        self.calls, self.asked = 0, []

    def __call__(self, rows):
        self._count()
        self.asked += rows.tolist()
        return [self.truth[row] for row in rows]

    def pairs(self):
        def same(i, j):
            self._count()
            self.asked.append((i, j))
            return self.truth[i] == self.truth[j]

        return fr.SameClusterOracle(same)

    def of(self, kind):
        return self if kind == "rows" else self.pairs()

    def _count(self):
        self.calls += 1
        if self.calls == self.fail_at:
            raise self.error("the oracle failed")


def finish(run, truth=y, count=None):
    """Answer a run of either kind to its end. Returns its result."""
    while not run.done:
        questions = run.ask(count)
        run.tell(questions, answer(questions, truth))
    return run.result()


def answer(questions, truth=y):
    if questions.ndim == 1:
        return truth[questions]
    return truth[questions[:, 0]] == truth[questions[:, 1]]


def same_partition(a, b):
    a, b = np.asarray(a).tolist(), np.asarray(b).tolist()
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
