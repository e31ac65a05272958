import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import fastrecover as fr
from fastrecover.assumptions.pool import Contradiction, Pool
from fastrecover.points import UNLABELLED
from naive_metric import FORMS, blobs, closure, form


def recover(X, y, gamma, metric="euclidean", seed=0, **options):
    """The number of questions, after checking that every label is right."""
    assume = fr.MetricMargin(gamma, metric)
    result = fr.recover(X, lambda rows: y[rows], assume, checks=0, seed=seed, **options)
    assert (result.labels == y).all()
    assert not result.violations
    return result.n_queries


def flooded(X, answers, gamma, metric="euclidean"):
    assume, points = fr.MetricMargin(gamma, metric).bind(X)
    pool, rows = Pool(points.m, points.dtype), np.arange(points.n)
    pool.extend(rows, points.take(rows))
    grown = assume.closure(pool, range(1 + max(answers.values())), np.random.default_rng(0))
    for row, code in answers.items():
        pool.answer(row, code)
        grown.add(row, code)
    grown.flood()
    return grown


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_exact_at_its_measured_margin(name):
    X, y = blobs(name, 450, 3, 3, seed=8, spread=40)
    metric = form(name, X.shape[1])[0]
    assert recover(X, y, fr.metric_margin(X, y, metric).gamma, metric) <= 20


@pytest.mark.parametrize("name", [name for name in FORMS if name != "python"])
def test_every_form_sweeps_rows_outside_the_pool(name):
    X, y = blobs(name, 14_000, 3, 3, seed=8, spread=80)
    metric = form(name, X.shape[1])[0]
    assert recover(X, y, fr.metric_margin(X[:600], y[:600], metric).gamma / 4, metric) <= 40


@given(
    st.integers(0, 2**32),
    st.sampled_from(["euclidean", "cityblock", "chebyshev", "cosine", "mahalanobis", "projection"]),
    st.sampled_from([(1, 0), (0.1, 0), (1e-200, 0), (1e200, 0), (0.1, 1e9), (0.1, "float32")]),
)
def test_ties_at_the_measured_margin_are_asked_about(seed, name, unit):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=120)
    X = (1 + rng.integers(4, size=(120, 2)) + 5 * np.c_[y % 2, y // 2]) * float(unit[0])
    X = X.astype(np.float32) if unit[1] == "float32" else X + unit[1]
    metric = form(name, 2)[0]
    if gamma := fr.metric_margin(X, y, metric).gamma:
        assert recover(X, y, gamma, metric, seed) <= len(np.unique(X, axis=0))


def test_a_projection_that_cancels_long_differences():
    rng, u = np.random.default_rng(0), np.array([0.6, 0.8])
    y = np.arange(300) % 3
    X = (rng.integers(3, size=300) + 4 * y)[:, None] * u + rng.normal(size=(300, 1)) * [8e9, -6e9]
    assert recover(X, y, fr.metric_margin(X, y, fr.Projection(u)).gamma, fr.Projection(u)) < 30


@pytest.mark.parametrize("name", ["euclidean", "chebyshev", "cosine", "numba", "sqeuclidean"])
@pytest.mark.parametrize("gamma", [0.02, 0.06, 0.2])
def test_a_flood_is_the_closure_by_definition(name, gamma):
    X = np.random.default_rng(1).normal(size=(600, 2)) + 3
    metric, reference = form(name, 2)
    D = reference(X, X)
    np.fill_diagonal(D, 0)
    seeds = [0, *np.unravel_index(D.argmax(), D.shape)]
    inside = flooded(X, dict.fromkeys(seeds, 0), gamma, metric).pool.codes == 0
    assert (inside == closure(D, seeds, gamma)).all()


@pytest.mark.parametrize("gamma", [0, 0.5, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", fr.Mahalanobis([[2, 1], [1, 2]])])
def test_duplicates_cost_one_question(gamma, metric):
    y = np.arange(15_000) % 3
    assert recover(np.array([[0.1, 0.7], [1, 0.3], [5, 5]])[y], y, gamma, metric) == 3


def test_what_a_pseudometric_cannot_see_is_proved():
    y = np.arange(200) % 2
    X = np.c_[y, np.random.default_rng(0).normal(size=200)]
    assert recover(X, y, 0, fr.Projection([1, 0])) == 2
    rays = np.array([[1.0, 2], [3, 1]])[y] * np.exp(X[:, 1:])
    assert recover(rays, y, 0, "cosine") == 2


def test_gamma_zero_asks_about_every_distinct_row():
    X, y = blobs("euclidean", 100, 2, 2, seed=0)
    assert recover(np.r_[X, X], np.r_[y, y], 0) == 100


@pytest.mark.parametrize("k", [2, 12])
def test_each_label_may_see_its_own_direction(k):
    y = np.arange(150 * k) % k
    X = np.random.default_rng(2).uniform(2, 1000, (len(y), k))
    X[np.arange(len(y)), y] = np.linspace(0, 1, len(y))
    metric = {label: fr.Projection(np.eye(k)[label]) for label in range(k)}
    assert recover(X, y, 1.0, metric) <= 5 * k


def test_a_label_without_a_metric_is_named():
    X, y = blobs("euclidean", 50, 2, 2, seed=0)
    with pytest.raises(ValueError, match="no entry for label 1"):
        recover(X, y, 0.1, {0: "euclidean"})


def test_precomputed_distances_that_are_not_quite_symmetric():
    X, y = blobs("euclidean", 500, 2, 3, seed=8, spread=40)
    D = (cdist(X, X) * np.random.default_rng(0).uniform(1, 1 + 1e-6, (500, 500))).astype("f")
    assert recover(D, y, fr.metric_margin(D, y, "precomputed").gamma, "precomputed") <= 9


def test_a_function_that_breaks_the_triangle_inequality():
    def jagged(a, b):
        return abs(a[0] - b[0]) * (3 if (a[1] + b[1]) % 7 == 0 else 1)

    y = np.arange(300) % 2
    X = np.c_[np.random.default_rng(0).random(300) + 1.5 * y, np.arange(300)]
    assert recover(X, y, fr.metric_margin(X, y, jagged).gamma, jagged) <= 8


def test_a_python_function_is_called_a_few_times_a_row():
    X, y = fr.datasets.make_rings(13_000, 2, 0.1, seed=0)
    calls = []

    def counted(a, b):
        calls.append(1)
        return abs(complex(*(a - b)))

    assert recover(X, y, 0.1, counted) <= 6
    assert len(calls) < 30 * len(X)
    calls.clear()
    y = np.arange(8000) % 30
    X = 10.0 * np.c_[y % 6, y // 6] + np.random.default_rng(0).random((len(y), 2))
    assert recover(X, y, 0.5, counted) <= 65
    assert len(calls) < 50 * len(X)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_rings_take_two_questions_each(batch_size):
    X, y = fr.datasets.make_rings(100_000, 4, 0.05, seed=1)
    assert recover(X, y, 0.05, batch_size=batch_size) <= 12 + batch_size


def test_wide_float32_rows():
    X, y = fr.datasets.make_embeddings(15_000, 128, 6, 0.5, seed=0)
    assert recover(X, y, 0.5) <= 30


def test_a_lone_row_and_a_thousand_clusters():
    y = np.r_[np.arange(20_000) % 1000, 1000]
    X = 10.0 * np.c_[y % 40, y // 40] + np.random.default_rng(0).random((len(y), 2))
    assert recover(X, y, 5.0) <= 2100


def test_dont_know_is_not_asked_again():
    X, y = blobs("euclidean", 400, 2, 3, seed=8, spread=40)
    result = fr.recover(
        X,
        lambda rows: [None if row % 2 else y[row] for row in rows],
        fr.MetricMargin(0.5),
        checks=0,
    )
    assert len(set(result.queried)) == result.n_queries
    assert (result.labels == y).all()


def test_an_answer_within_reach_is_a_contradiction():
    X = np.array([[0.0], [1], [2], [3], [9]])
    with pytest.raises(Contradiction) as caught:
        flooded(X, {0: 0, 1: 0, 3: 1}, 1.1)
    assert (caught.value.row, caught.value.inferred) == (3, 0)


def test_a_batch_spreads_over_the_clusters():
    X, y = blobs("euclidean", 600, 2, 5, seed=8, spread=100)
    grown = flooded(X, {0: 0}, 0.5)
    first = grown.suggest(2, np.empty(0, int)).positions
    assert len({y[0], *y[first], *y[grown.suggest(2, first).positions]}) == 5


def test_the_likeliest_cluster_is_nearest_under_the_metric():
    X = np.array([[0.0, 100], [5, 0]])
    assert flooded(X, {0: 0, 1: 1}, 0.1).likeliest(np.array([1.0, 0])) == [1, 0]
    grown = flooded(X, {0: 0, 1: 1}, 0.1, fr.Projection([1, 0]))
    assert grown.likeliest(np.array([1.0, 0])) == [0, 1]


def test_every_proved_row_can_be_justified_and_covered():
    X, y = fr.datasets.make_rings(1500, 1, 0.05, seed=0)
    grown = pickle.loads(pickle.dumps(flooded(X, {0: 0, int(cdist(X[:1], X).argmax()): 0}, 0.05)))
    pool = grown.pool
    for row in np.flatnonzero(pool.steps > 0)[::20]:
        step = grown.justify(
            row, X[row], 0, np.flatnonzero((pool.steps < pool.steps[row]) & (pool.codes == 0))
        )
        D = cdist(X[[row, *step.because]], X[list(step.because)])
        assert D[0].min() <= 0.05 * D[1:].max()
    codes = np.full(len(X) + 1, UNLABELLED, np.int32)
    pickle.loads(pickle.dumps(grown.cover(len(X), False)))(np.r_[X + 1e-3, [[0, 0]]], 0, codes)
    assert codes.tolist() == [*y, UNLABELLED]


def test_repr():
    assert repr(fr.MetricMargin()) == "MetricMargin()"
    assert repr(fr.MetricMargin(0.5, "cosine")) == "MetricMargin(0.5, metric='cosine')"
    mixed = fr.MetricMargin(1, {"a": fr.Projection([1, 0]), "b": max})
    assert repr(mixed) == "MetricMargin(1.0, metric={'a': Projection([1.0, 0.0]), 'b': max})"


@pytest.mark.filterwarnings("ignore::fastrecover.CostWarning")
@pytest.mark.parametrize("batch_size", [1, 8])
def test_when_answers_prove_little_each_pair_of_twins_still_costs_one(batch_size):
    X, y = fr.datasets.make_clusters(2000, 6, 2, 1.0, seed=0, condition=1)
    X, y = np.vstack([X, X[:300] + 1e-7]), np.append(y, y[:300])
    assume = fr.MetricMargin(1e-4)
    result = fr.recover(X, y.__getitem__, assume, checks=0, seed=0, batch_size=batch_size)
    np.testing.assert_array_equal(result.labels, y)
    assert 2000 <= result.n_queries <= 2000 + 20 * (batch_size > 1)
