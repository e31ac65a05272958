"""What every recovery algorithm promises, whatever it assumes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import fastrecover as fr
from fastrecover.errors import AssumptionWarning
from fastrecover.learning import learner
from fastrecover.points import ArrayPoints
from fastrecover.strategies import closure

GAMMA = 0.5


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    run: Callable
    inferred: fr.Source


def clusters():
    """Three squares, and a cluster of one row. They satisfy every assumption below."""
    y = np.append(np.arange(900) % 3, 3)
    corners = np.array([[0, 0], [2, 0], [0, 2], [3, 3]])
    return corners[y] + np.random.default_rng(0).random((901, 2)), y


def concepts():
    X, y = clusters()
    cuts = np.vstack([X[:, 0] < np.linspace(0, 4, 40)[:, None], np.ones((1, len(X)), bool)])
    return fr.FiniteClass(np.vstack([cuts & (y == label) for label in range(4)]))


def nearby(members, candidates):
    return (np.abs(candidates[:, None] - members[None]).max(axis=2) < 0.3).any(axis=1)


ALGORITHMS = {
    "recover-hull": partial(fr.recover, assume=fr.HullMargin(GAMMA)),
    "recover-metric": partial(fr.recover, assume=fr.MetricMargin(GAMMA)),
    "recover-boxes": partial(fr.recover, assume=fr.Boxes()),
    "recover-finite": partial(fr.recover, assume=concepts()),
    "recover-rule": partial(fr.recover, assume=nearby),
    "recover-separable": partial(fr.recover, assume=fr.Separable(4)),
    "cheatrec": partial(fr.cheatrec, gamma=GAMMA),
    "mrec": partial(fr.mrec, gamma=GAMMA),
    "concept_rec-boxes": partial(fr.concept_rec, concepts=fr.Boxes()),
    "concept_rec-finite": partial(fr.concept_rec, concepts=concepts()),
    "concept_rec-rule": partial(fr.concept_rec, concepts=nearby),
}


def prior():
    """Wrong on a tenth of the rows, which it knows."""
    y, scores = clusters()[1], np.random.default_rng(2).random(901)
    return fr.Prior(np.where(scores < 0.1, 0, y), scores)


# These prove nothing: they guess, and audit the guesses.
AUDITED = {
    "nothing": partial(fr.recover, max_error=0.05),
    "prior": partial(fr.recover, prior=prior(), max_error=0.05),
    "separable-any": partial(fr.recover, assume=fr.Separable(), max_error=0.05),
}
proving = pytest.mark.parametrize("case", ALGORITHMS, indirect=True)


@pytest.fixture(params=[*ALGORITHMS, *AUDITED])
def case(request, monkeypatch):
    """Pools are cut down so that most rows are outside them, as in large data."""
    monkeypatch.setattr(closure, "_WHOLE", 0)
    monkeypatch.setattr(closure, "FIRST_POOL", 64)
    monkeypatch.setattr(closure, "_POOL_ROWS", 256)
    monkeypatch.setattr(learner, "_SAMPLE", 256)
    X, y = clusters()
    X.flags.writeable = False
    inferred = fr.Source.GUESSED if request.param in AUDITED else fr.Source.PROVED
    return Case(X, y, partial((ALGORITHMS | AUDITED)[request.param], seed=0), inferred)


class Spy:
    def __init__(self, labels, fail_at=None):
        self.labels, self.fail_at, self.rows, self.calls = labels, fail_at, [], 0

    def __call__(self, rows):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        self.rows += rows.tolist()
        return [self.labels[row] for row in rows]


@pytest.mark.parametrize("checks", [0, None])
def test_labels_are_exact_and_every_question_is_counted_once(case, checks):
    oracle = Spy(case.y)
    result = case.run(case.X, oracle, checks=checks)
    assert np.array_equal(result.labels, case.y)
    assert result.queried.tolist() == oracle.rows
    assert result.n_queries == len(set(oracle.rows)) == len(oracle.rows) < len(case.y) / 2
    asked = np.isin(np.arange(len(case.y)), oracle.rows)
    assert np.array_equal(result.source, np.where(asked, fr.Source.ASKED, case.inferred))
    assert result.finished
    assert not result.violations
    assert (result.n_checks > 0) == (checks is None or case.inferred is fr.Source.GUESSED)


@pytest.mark.parametrize(
    "case", ["recover-hull", "recover-metric", "recover-separable", *AUDITED], indirect=True
)
def test_this_suite_sweeps(case, monkeypatch):
    visitors, scan = [], ArrayPoints.scan
    monkeypatch.setattr(ArrayPoints, "scan", lambda *a: visitors.append(a[1]) or scan(*a))
    case.run(case.X, Spy(case.y), checks=0)
    assert any("_sweep" in repr(visitor).lower() for visitor in visitors)


@pytest.mark.parametrize("case", [*ALGORITHMS, "nothing", "separable-any"], indirect=True)
def test_a_same_cluster_oracle(case):
    pairs = []

    def same(i, j):
        pairs.append(frozenset((i, j)))
        return bool(case.y[i] == case.y[j])

    result = case.run(case.X, fr.SameClusterOracle(same), checks=0)
    assert len(set(zip(result.codes, case.y, strict=True))) == len(result.classes) == 4
    assert result.n_queries == len(pairs) == len(set(pairs))
    confirming = 0 if case.inferred is fr.Source.PROVED else 4 * 4
    assert len(pairs) <= 1.5 * len(result.queried) + 6 + confirming


def test_labels_come_back_unchanged(case):
    labels = [[0, "0", -1, ("a", 1)][label] for label in case.y]
    assert case.run(case.X, Spy(labels), checks=0).labels.tolist() == labels


def test_the_seed_decides_the_run_on_any_layout_and_thread_count(case):
    first = case.run(case.X, Spy(case.y), n_jobs=1)
    second = case.run(np.asfortranarray(case.X), Spy(case.y), n_jobs=2)
    assert np.array_equal(first.queried, second.queried)


def test_float32(case):
    assert np.array_equal(case.run(case.X.astype(np.float32), Spy(case.y)).labels, case.y)


def test_a_dask_array(case):
    X = pytest.importorskip("dask.array").from_array(case.X, chunks=(500, 2))
    assert np.array_equal(case.run(X, Spy(case.y)).labels, case.y)


@proving
def test_dont_know_is_never_a_label_and_is_not_asked_again(case):
    shy = np.arange(len(case.y)) % 4 == 1
    oracle = Spy(np.where(shy, None, case.y))
    result = case.run(case.X, oracle, checks=0)
    known = result.codes >= 0
    assert len(oracle.rows) == len(set(oracle.rows))
    assert known[~shy].all()
    assert known[shy].mean() > 0.5
    assert np.array_equal(result.labels[known], case.y[known])


@proving
def test_a_budget_leaves_rows_unresolved_but_none_wrong(case):
    result = case.run(case.X, Spy(case.y), budget=3)
    known = result.codes >= 0
    assert (result.n_queries, result.out_of_budget, known.all()) == (3, True, False)
    assert np.array_equal(result.labels[known], case.y[known])


@pytest.mark.filterwarnings("ignore::fastrecover.errors.AssumptionWarning")
@pytest.mark.parametrize("budget", [3, 60])
def test_the_bound_holds_on_any_labels_whatever_the_budget(case, budget):
    y = np.where(np.arange(len(case.y)) % 10 == 5, None, case.y)
    y[::9] = 0
    result = case.run(case.X, Spy(y), budget=budget, confidence=0.999)
    assert result.n_queries <= budget
    assert ((result.labels != y) | (result.codes < 0)).mean() <= result.error_bound


def test_answers_survive_an_interrupt(case):
    first, second = Spy(case.y, fail_at=3), Spy(case.y)
    with pytest.raises(KeyboardInterrupt) as stop:
        case.run(case.X, first, batch_size=2)
    assert list(stop.value.answers) == first.rows
    result = case.run(case.X, second, known=stop.value.answers)
    assert np.array_equal(result.labels, case.y)
    assert not set(first.rows) & set(second.rows)


@proving
def test_a_proved_row_is_explained_from_answers(case):
    result = case.run(case.X, Spy(case.y), checks=0)
    for row in np.flatnonzero(result.source == fr.Source.PROVED)[::150]:
        established = set(result.queried.tolist())
        for step in result.explain(row).steps:
            assert set(step.because) <= established
            assert case.y[step.row] == case.y[row]
            assert case.y[row] in case.y[list(step.because)]
            established.add(step.row)
        assert row in established


@proving
def test_the_default_checks_catch_a_false_assumption(case):
    y = np.where(np.random.default_rng(1).random(len(case.y)) < 0.4, 9, case.y)
    with pytest.warns(AssumptionWarning):
        result = case.run(case.X, Spy(y), max_error=0)
    assert result.violations
    assert np.array_equal(result.labels, y)


def test_bad_input_fails_before_any_question(case):
    X, oracle = case.X.copy(), Spy(case.y)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7"):
        case.run(X, oracle)
    assert not oracle.rows


def test_an_oracle_must_answer_every_row(case):
    with pytest.raises(ValueError, match="one answer for each"):
        case.run(case.X, lambda rows: [0] * (len(rows) + 1))
