"""Random histories of a run. After each move, every claim is compared with the truth."""

import pickle

import numpy as np
import pytest

import fastrecover as fr
from fastrecover.strategies import closure

pytestmark = pytest.mark.filterwarnings("ignore::fastrecover.errors.AssumptionWarning")

N, MAX_ERROR = 600, 0.08
X, y = fr.datasets.make_clusters(N, 2, 3, 0.5, seed=2)
NOISY = np.where(np.arange(N) % 11 == 0, (y + 1) % 3, y)
MODES = {
    "trusted": (y, {"X": X, "assume": fr.HullMargin(0.5), "checks": 0, "max_error": None}),
    "margin": (y, {"X": X, "assume": fr.HullMargin(0.5)}),
    "false margin": (NOISY, {"X": X, "assume": fr.HullMargin(0.5)}),
    "separable": (y, {"X": X, "assume": fr.Separable()}),
    "nothing": (NOISY, {"X": X}),
    "prior": (NOISY, {"X": None, "prior": fr.Prior(y, X[:, 0])}),
}


class History:
    """A user who keeps their own list of what they have said."""

    def __init__(self, mode, seed, path):
        self.truth, options = MODES[mode]
        self.options = {"max_error": MAX_ERROR, "confidence": 0.999, "journal": path} | options
        self.rng, self.told = np.random.default_rng(seed), {}
        self.run = fr.Recovery(**self.options, seed=seed)

    def tell(self, rows, labels):
        self.run.tell(rows, labels)
        self.told.update(zip(np.asarray(rows).tolist(), labels, strict=True))

    def some(self, rows, most):
        return self.rng.permutation(list(rows))[: self.rng.integers(1, most + 1)].astype(int)

    def ask(self):
        before, budget = self.run.n_queries + len(self.run.pending), self.run.budget
        rows = self.run.ask(int(self.rng.integers(1, 30))).tolist()
        assert len({*rows} - {*self.told}) == len(rows)
        if budget is not None:
            assert self.run.n_queries + len(self.run.pending) <= max(before, budget)

    def answer(self):
        for _ in range(4):
            self.ask()
            self.tell(rows := self.some(self.run.pending, 60), self.truth[rows].tolist())

    def volunteer(self):
        self.tell(rows := self.some(range(N), 5), self.truth[rows].tolist())

    def slip(self):
        rows = self.some(self.run.pending, 1)
        self.tell(rows, [[None, 7][self.rng.integers(2)]] * len(rows))

    def correct(self):
        rows = [row for row, label in self.told.items() if label != self.truth[row]]
        self.tell(rows, self.truth[rows].tolist())

    def retract(self):
        self.run.retract(rows := self.some(self.told, 4))
        for row in rows:
            del self.told[row]

    def budget(self):
        self.run.budget = [None, self.run.n_queries + 10][self.rng.integers(2)]

    def resume(self):
        self.run.close()
        seed = [None, int(self.rng.integers(100))][self.rng.integers(2)]
        self.run = fr.Recovery(**self.options, seed=seed)

    def unpickle(self):
        self.run.close()
        self.run = pickle.loads(pickle.dumps(self.run))

    def check(self):
        result, truth = self.run.result(), self.truth.astype(object)
        truth[[*self.told]] = [*self.told.values()]
        answered = [row for row, label in self.told.items() if label is not None]
        assert result.answers == self.told
        assert {*result.queried.tolist()} <= {*self.told}
        assert np.flatnonzero(result.source == fr.Source.ASKED).tolist() == sorted(answered)
        assert (result.labels[answered] == truth[answered]).all()
        assert ((result.source == fr.Source.UNRESOLVED) == (result.codes < 0)).all()
        wrong = (result.codes < 0) | ((result.labels != truth) & (result.labels != self.truth))
        assert wrong.mean() <= result.error_bound <= (N - len(answered)) / N
        proved = result.source == fr.Source.PROVED
        assert not (proved.any() and result.violations)
        if self.truth is y and 7 not in self.told.values():
            assert not result.violations
            assert (result.labels == y)[proved].all()
        assert result.finished == (self.run.done and not result.out_of_budget)
        if result.finished and self.options["max_error"]:
            assert result.error_bound <= MAX_ERROR
        return result


MOVES = ["answer"] * 4 + [
    "ask",
    "volunteer",
    "slip",
    "correct",
    "retract",
    "budget",
    "resume",
    "unpickle",
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mode", MODES)
def test_every_claim_along_a_history_is_true(mode, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(closure, "_WHOLE", 0)
    monkeypatch.setattr(closure, "FIRST_POOL", 64)
    monkeypatch.setattr(closure, "_POOL_ROWS", 256)
    history, taken = History(mode, seed, tmp_path / "journal"), []
    for move in history.rng.choice(MOVES, 24):
        getattr(history, move)()
        if history.rng.random() < 0.6:
            result = history.check()
            taken.append((result, str(result), result.codes.copy()))
    history.correct()
    history.run.budget = None
    while not history.run.done:
        history.answer()
    last = history.check()
    assert last.finished
    history.resume()
    assert (history.check().labels == last.labels).all()
    assert history.run.done
    history.run.close()
    for result, text, codes in taken:
        assert (str(result), result.codes.tolist()) == (text, codes.tolist())
