"""Runs with no margin stated: what they promise, and what they cost."""

import pickle
import warnings

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

import fastrecover as fr
from fastrecover.learning import learner
from oracles import Oracle, finish

X, y = fr.datasets.make_clusters(2000, 2, 4, 0.5, seed=0, condition=1.0)


def recover(X, y, assume=None, seed=0, **options):
    oracle = Oracle(y)
    result = fr.recover(X, oracle, assume, seed=seed, **options)
    assert len(set(oracle.asked)) == len(oracle.asked) == result.n_queries
    return result


def wrong(result, y):
    return int(np.count_nonzero((result.labels != y) & (np.asarray(result.codes) >= 0)))


def overlapping(n, shift):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    return rng.normal(size=(n, 2)) + np.outer(y, [shift, 0]), y


@pytest.mark.parametrize("assume", [None, fr.MetricMargin(), fr.HullMargin()])
def test_separated_clusters_are_audited_and_imply_a_margin(assume):
    result = recover(X, y, assume)
    measure = fr.hull_margin if isinstance(assume, fr.HullMargin) else fr.metric_margin
    assert (result.labels == y).all()
    assert 0 < result.gamma < measure(X, y).gamma
    assert result.error_bound <= 0.01
    assert result.n_queries < 400
    assert set(result.source) == {fr.Source.ASKED, fr.Source.GUESSED}


def test_overlapping_clusters_are_guessed_within_the_bound():
    X, y = overlapping(3000, 4.5)
    result = recover(X, y)
    assert wrong(result, y) <= 30
    assert result.gamma is None
    assert set(result.source) == {fr.Source.ASKED, fr.Source.GUESSED}
    assert result.n_queries < 1500


@pytest.mark.parametrize("condition", [1.0, 1e4])
def test_three_rows_outside_the_pool_are_found(condition):
    X, y = fr.datasets.make_clusters(150_000, 4, 3, 0.5, seed=1, condition=condition, imbalance=8e4)
    assert np.bincount(y).min() <= 3
    order = np.argsort(y, kind="stable")
    result = recover(X[order], y[order])
    assert (result.labels == y[order]).all()
    assert result.n_queries < 650
    assert result.points.passes <= 5


def test_three_rows_in_the_middle_of_a_ring_are_found():
    X, y = fr.datasets.make_rings(100_000, 2, 0.05, seed=0)
    X[-3:], y[-3:] = np.eye(3, 2) / 1000, 2
    assert (recover(X, y).labels == y).all()


def test_many_overlapping_rows_outside_the_pool_are_asked_about(monkeypatch):
    monkeypatch.setattr(learner, "_SAMPLE", 500)
    X, y = overlapping(8000, 3.0)
    result = recover(X, y, max_error=0.02, batch_size=256)
    assert wrong(result, y) <= 160
    assert 500 < result.n_queries < 5000


def test_with_no_structure_it_asks_what_it_must():
    rng = np.random.default_rng(0)
    y = rng.integers(300, size=600)
    assert wrong(recover(rng.random((600, 3)), y), y) <= 6


@pytest.mark.parametrize(("n", "max_error"), [(1, 0.01), (99, 0.01), (500, 0.0)])
def test_when_no_error_is_allowed_every_row_is_asked(n, max_error):
    result = recover(X[:n], y[:n], max_error=max_error)
    assert (result.n_queries, result.error_bound, wrong(result, y[:n])) == (n, 0, 0)


@pytest.mark.parametrize(
    "table",
    [X * 1e300, X * 1e-300, X + 1e12, X * [1e-9, 1e9], X.astype(np.float32), y[:, None]],
    ids=["huge", "tiny", "far", "units", "float32", "duplicates"],
)
def test_units_do_not_matter(table):
    result = recover(table, y)
    assert (result.labels == y).all()
    assert result.n_queries < 400


def test_a_matrix_of_distances_is_guessed_from_too():
    result = recover(cdist(X, X), y, fr.MetricMargin(metric="precomputed"))
    assert (result.labels == y).all()
    assert result.n_queries < 400


def test_a_region_that_the_oracle_cannot_label_ends_unresolved():
    hidden = X[:, 0] > np.quantile(X[:, 0], 0.95)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = recover(X, np.where(hidden, None, y))
    assert np.count_nonzero(hidden & (result.codes >= 0)) <= 20
    assert (result.labels[~hidden] == y[~hidden]).all()
    assert result.n_queries < 1000


def test_an_oracle_that_often_does_not_know_is_warned_of():
    told = np.where(np.arange(len(y)) % 5, y, None)
    with pytest.warns(fr.CostWarning, match="counts as a possible error"):
        recover(X, told, budget=1200, batch_size=64)


def test_an_oracle_that_never_knows():
    assert recover(X[:90], [None] * 90, max_error=0.1).n_unresolved == 90


def test_a_budget_labels_every_row_and_a_larger_one_tightens_the_bound():
    (X, y), bounds = overlapping(3000, 4.5), {60: [], 150: [], 400: []}
    for seed in range(5):
        run = fr.Recovery(X, batch_size=8, seed=seed)
        for run.budget in bounds:
            result = finish(run, y)
            assert result.n_unresolved == 0
            assert result.out_of_budget == (result.error_bound > 0.01)
            assert result.n_queries == run.budget or not result.out_of_budget
            assert wrong(result, y) <= result.error_bound * 3000
            bounds[run.budget].append(result.error_bound)
        run.budget = None
        assert finish(run, y).error_bound == 0.01
    # One run's bound is random, and a lucky one can loosen again.
    first, second, third = np.mean([*bounds.values()], axis=1)
    assert 0.125 > first > 1.25 * second > 1.25**2 * third


@pytest.mark.parametrize("seed", range(8, 12))
def test_a_small_budget_is_not_all_spent_before_the_audit(seed):
    assert recover(*overlapping(3000, 4.5), seed=seed, batch_size=8, budget=60).error_bound < 0.3


def test_a_guess_reaches_rows_outside_the_pool():
    X, y = overlapping(30_000, 8.0)
    assert np.mean(recover(X, y, budget=20).labels != y) < 0.01


@pytest.mark.parametrize("batch_size", [1, 16])
def test_its_own_answers_finish_a_run(batch_size):
    first = recover(X, y, batch_size=batch_size)
    again = recover(X, y, known=pickle.loads(pickle.dumps(first.answers)))
    assert (again.n_queries, again.gamma) == (0, first.gamma)


def test_answers_without_their_audit_are_audited_afresh():
    first = recover(X, y)
    assert recover(X, y, known=dict(first.answers)).n_queries > 200


def test_late_shuffled_and_volunteered_answers():
    rng, run, waiting = np.random.default_rng(0), fr.Recovery(X, seed=0), []
    while not run.done:
        waiting += run.ask(5, repeat=False).tolist()
        rng.shuffle(waiting)
        rows, waiting = [*waiting[:3], int(rng.integers(len(X)))], waiting[3:]
        run.tell(rows, y[rows])
        if run.n_queries % 40 < 3:
            run = pickle.loads(pickle.dumps(run))
    assert (run.result().labels == y).all()
    assert run.n_queries < 600


def test_an_answer_against_the_implied_margin_withdraws_it():
    run = fr.Recovery(X, seed=0)
    row = int(np.flatnonzero(finish(run, y).source == fr.Source.GUESSED)[0])
    run.tell([row], [99])
    result = run.result()
    assert (result.gamma, result.labels[row]) == (None, 99)


def test_threads_and_blocks_do_not_change_the_run():
    da = pytest.importorskip("dask.array")
    X, y = overlapping(40_000, 6.0)
    first = recover(X, y, n_jobs=1)
    for other in recover(X, y, n_jobs=-1), recover(da.from_array(X, (7000, 2)), y):
        assert other.queried.tolist() == first.queried.tolist()
        assert (np.asarray(other.codes) == first.codes).all()


class FirstAnswer:
    """A useless classifier, with no probabilities."""

    def fit(self, X, codes):
        self.code = codes[0]

    def predict(self, X):
        return np.full(len(X), self.code)


def test_a_useless_classifier_keeps_the_promise():
    X, y = overlapping(600, 3.0)
    classifier = FirstAnswer()
    assert wrong(recover(X, y, classifier=classifier, batch_size=8), y) <= 6
    assert not vars(classifier)


def test_a_scikit_learn_classifier_is_cloned_seeded_and_used():
    trees = pytest.importorskip("sklearn.tree").ExtraTreeClassifier(min_samples_leaf=3)
    X, y = overlapping(400, 6.0)
    first, again = (recover(X, y, classifier=trees) for _ in range(2))
    assert wrong(first, y) <= 4
    assert first.queried.tolist() == again.queried.tolist() != recover(X, y).queried.tolist()
    assert trees.random_state is None
    assert not hasattr(trees, "tree_")


def test_a_classifier_that_cannot_fit_is_reported():
    class Broken(FirstAnswer):
        def fit(self, X, codes):
            raise ValueError("too few rows")

    with pytest.warns(UserWarning, match="too few rows"):
        assert (recover(X, y, classifier=Broken()).labels == y).all()


def test_a_classifier_that_invents_values_is_refused():
    class Regressor(FirstAnswer):
        def predict(self, X):
            return np.full(len(X), 0.5)

    with pytest.raises(TypeError, match=r"classifier\.predict"):
        recover(X, y, classifier=Regressor())


def test_a_frozen_classifier_speaks_in_the_oracles_labels():
    names = np.array(["oak", "ash", "elm", "fir"])[y]
    frozen = FrozenEstimator(KNeighborsClassifier(1).fit(X, names))
    result = recover(X, names, classifier=frozen, max_error=0.05)
    assert (result.labels == names).all()
    assert result.n_queries < 200


def test_linearly_separable_halves_cost_few_questions():
    X = np.random.default_rng(0).random((30_000, 8))
    y = (X @ np.arange(8.0) > 14).astype(int)
    result = recover(X, y, batch_size=32)
    assert wrong(result, y) <= 300
    assert result.n_queries < 1000


def test_probabilities_add_up_to_about_the_errors():
    X, y = overlapping(6000, 3.0)
    result = recover(X, y, max_error=0.05, batch_size=32)
    assert (result.probability[result.source == fr.Source.ASKED] == 1).all()
    assert 0.6 < (1 - result.probability).sum() / wrong(result, y) < 1.6


def test_hundreds_of_classes_are_learnt():
    X, y = fr.datasets.make_clusters(6000, 2, 300, 1.0, seed=0, condition=1.0)
    result = recover(X, y, max_error=0.05, batch_size=64)
    assert wrong(result, y) <= 300
    assert result.n_queries < 1500
