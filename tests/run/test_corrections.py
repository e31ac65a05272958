"""What a change of mind costs, and what it leaves of the audit."""

import numpy as np
import pandas as pd
import pytest

import fastrecover as fr
from fastrecover.learning.learner import Learner
from fastrecover.strategies.closure import ClosureStrategy
from oracles import X, finish, y

HULL = fr.HullMargin(0.5)
N = len(y)
MODES = {
    "checks": {"assume": HULL},
    "audited margin": {"assume": HULL, "max_error": 0.02},
    "separable": {"assume": fr.Separable(), "max_error": 0.02},
    "nothing": {"max_error": 0.02},
}


@pytest.mark.parametrize("mode", MODES)
def test_an_undo_with_the_same_answer_costs_nothing(mode):
    run = fr.Recovery(X, seed=0, **MODES[mode])
    first = finish(run)
    for row in first.queried[[0, 7, -20, -1]]:
        run.retract([row])
        assert not run.result().finished
        again = finish(run)
        assert again.n_queries <= first.n_queries + 2
        assert again.n_checks == first.n_checks
        assert again.error_bound == pytest.approx(first.error_bound, abs=1 / N)
        assert again.answers.audit.attempt == 0


def test_an_undo_does_not_forget_the_errors_that_were_drawn():
    truth = np.where(np.arange(N) % 12 == 0, 1, 0)
    run = fr.Recovery(None, prior=fr.Prior(np.zeros(N, int)), max_error=0.02, budget=300, seed=0)
    first = finish(run, truth)
    for row in first.queried[-3:]:
        run.retract([row])
        again = finish(run, truth)
        assert again.answers.audit.entries == first.answers.audit.entries
        assert again.error_bound == first.error_bound > 0.05


def test_a_correction_after_thousands_of_answers_replays_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    points, truth = rng.random((4000, 2)), rng.integers(2, size=4000)
    run = fr.Recovery(points, known=dict(enumerate(truth[:3000].tolist())), seed=0)
    for _ in range(3):
        run.tell(rows := run.ask(50), truth[rows])
    updates, update = [], Learner.update
    monkeypatch.setattr(Learner, "update", lambda *a, **k: updates.append(update(*a, **k)))
    run.tell([0], [1 - truth[0]])
    assert len(run.ask()) == len(updates) == 1


def test_a_correction_under_a_margin_floods_once(monkeypatch):
    run = fr.Recovery(X, HULL, seed=0)
    row = finish(run).queried[0]
    built, build = [], ClosureStrategy.__init__
    monkeypatch.setattr(ClosureStrategy, "__init__", lambda *a: built.append(build(*a)))
    run.tell([row], ["slip"])
    run.tell([row], [y[row]])
    assert (finish(run).labels == y).all()
    assert len(built) == 1


@pytest.mark.filterwarnings("ignore::fastrecover.errors.CostWarning")
@pytest.mark.parametrize("count", [10, 40])
def test_volunteered_errors_reopen_the_audit_if_it_had_ruled_them_out(count):
    prior = fr.Prior(np.zeros(N, int))
    run = fr.Recovery(None, prior=prior, max_error=0.02, seed=0)
    first = finish(run, np.zeros(N, int))
    rows = np.flatnonzero(first.source == fr.Source.GUESSED)[:count]
    run.tell(rows, [1] * count)
    result, reopened = run.result(), count > 0.02 * N
    assert result.finished != reopened
    assert (result.error_bound > 0.5) == reopened
    result = finish(run, np.isin(np.arange(N), rows).astype(int))
    assert (result.error_bound, result.answers.audit.attempt) == (0.02, reopened)
    assert (result.n_queries > first.n_queries + 200) == reopened


@pytest.mark.parametrize("mode", ["audited margin", "nothing"])
def test_max_error_is_still_met_when_known_answers_are_taken_back(mode):
    run = fr.Recovery(X, known=dict(enumerate(y[:100].tolist())), seed=0, **MODES[mode])
    finish(run)
    run.retract(range(100))
    assert finish(run).error_bound <= 0.02


def test_a_series_is_matched_by_its_index_as_known_and_as_a_reply():
    frame = pd.DataFrame(X, columns=["a", "b"], index=10 * N + np.arange(N)[::-1])
    truth = pd.Series(y, frame.index)
    result = fr.recover(
        frame,
        lambda rows: truth.iloc[rows].sort_index(),
        HULL,
        known=truth.iloc[[900, 3, 40]],
        batch_size=8,
        seed=0,
    )
    assert [*result.answers][:3] == [900, 3, 40]
    assert (result.labels == y).all()


@pytest.mark.parametrize(
    "options",
    [{"assume": fr.MetricMargin(0.5, {0: "cityblock"})}, {"prior": fr.Prior(y)}],
)
def test_what_names_labels_is_refused_with_a_same_cluster_oracle(options):
    with pytest.raises(ValueError, match="needs an oracle that names labels"):
        fr.PairRecovery(X, **options)


def test_answers_about_fewer_rows_bring_no_audit():
    first = fr.recover(X[:1000], y.take, HULL, max_error=0.05, seed=0)
    result = fr.recover(X, y.take, HULL, known=first.answers, max_error=0.05, seed=0)
    assert not {*result.answers.audit.drawn()} & {*first.answers}
    assert result.n_checks > 40


def test_a_retracted_row_is_handed_out_once_where_some_rows_lack_a_cell():
    table = pd.DataFrame(np.vstack([X, [10 * np.abs(X).max(axis=0)]]))
    table.loc[5, 0], truth, alone = None, np.append(y, 3), len(X)
    run = fr.Recovery(table, fr.HullMargin(0.5), known={alone: 3}, seed=0)
    finish(run, truth)
    run.retract([alone])  # Both the closure and the audit now want it.
    assert run.ask(8).tolist() == [alone]
