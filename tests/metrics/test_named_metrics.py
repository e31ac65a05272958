"""SciPy's names where its own arithmetic falls short, and data with repeated or wide rows."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fastrecover as fr
from fastrecover.metrics.forms import as_metric


def recover(X, y, gamma, metric):
    result = fr.recover(X, y.take, fr.MetricMargin(gamma, metric), checks=0, seed=0)
    assert (result.labels == y).all()
    assert all(str(result.explain(row)) for row in range(len(X)))
    return result


@pytest.mark.parametrize("name", ["correlation", "jensenshannon"])
@pytest.mark.parametrize("unit", [1, 2.0**-1040, 2.0**1018])
def test_it_agrees_with_scipy_in_any_unit(name, unit):
    A, B = np.split(np.random.default_rng(0).poisson(2, (30, 12)).astype(float), [20])
    metric, expected = as_metric(name), cdist(A, B, name)
    np.testing.assert_allclose(metric.between(A * unit, B * unit), expected, rtol=1e-12)
    np.testing.assert_allclose(metric.paired(A[:10], B), expected.diagonal(), rtol=1e-12)


def one_less_cosine(a, b):
    return 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("metric", ["correlation", "jensenshannon", one_less_cosine])
def test_copies_of_one_row_have_no_diameter(metric):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=40)
        recover(rng.random((4, 7))[y], y, np.inf, metric)


@pytest.mark.parametrize("gamma", [0.5, np.inf])
@pytest.mark.parametrize("shift", [1, 1e6])
def test_scaled_and_shifted_profiles_under_correlation(gamma, shift):
    rng = np.random.default_rng(1)
    y = rng.integers(3, size=50)
    X = rng.random((3, 9))[y] * rng.uniform(1, 9, (50, 1)) + shift * rng.random((50, 1))
    recover(X, y, gamma, "correlation")


@pytest.mark.parametrize("gamma", [0.5, np.inf])
def test_proportional_counts_under_jensen_shannon(gamma):
    rng = np.random.default_rng(2)
    y = rng.integers(3, size=90)
    X = rng.integers(9, size=(3, 8))[y] * rng.integers(1, 50, (90, 1))
    assert recover(X, y, gamma, "jensenshannon").n_queries == 3
    assert fr.metric_margin(X, y, "jensenshannon").gamma == np.inf


@pytest.mark.parametrize("name", ["russellrao", "dice", "rogerstanimoto", "sokalsneath", "yule"])
def test_every_row_is_explained_under_the_names_for_bits(name):
    rng = np.random.default_rng(3)
    y = np.arange(45) % 3
    X = (rng.random((3, 80)) < 0.5)[y] ^ (rng.random((45, 80)) < 0.02)
    recover(X, y, fr.metric_margin(X, y, name).gamma, name)


@pytest.mark.parametrize(
    ("name", "row"),
    [("correlation", [2, 2, 2]), ("jensenshannon", [0, 0, 0]), ("jensenshannon", [1, -1, 3])],
)
def test_a_row_with_no_distance_is_refused_before_any_question(name, row):
    with pytest.raises(ValueError, match=r"row 1 of X .* so it has no"):
        fr.recover([[1, 2, 3], row], pytest.fail, fr.MetricMargin(1, name))


def test_repeated_rows_cost_no_more_distances_than_the_distinct_ones():
    rng, calls = np.random.default_rng(4), []
    distinct, picks = rng.random((12, 3)), rng.integers(12, size=3000)

    def counted(a, b):
        calls.append(1)
        return np.abs(a - b).sum()

    X, y = distinct[picks], picks % 2
    margin = fr.metric_margin(X, y, counted)
    assert len(calls) < 2 * 12**2
    assert margin.per_cluster == fr.metric_margin(distinct, np.arange(12) % 2, counted).per_cluster
    foreign, member, a, b = X[list(margin.witness)]
    assert counted(foreign, member) / counted(a, b) == margin.gamma
    y[-1] ^= 1  # A repeat under another label is no repeat.
    assert fr.metric_margin(X, y, counted).gamma == 0


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_an_index_of_wide_rows_holds_one_copy_of_them(name):
    X = np.random.default_rng(5).random((300, 50_000))
    metric, rows = as_metric(name), np.arange(299, -1, -1)
    metric.quick_index(X, rows[:2])
    tracemalloc.start()
    try:
        index, lengths = metric.quick_index(X, rows), metric.from_rows(X, rows, X[:1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * X.nbytes
    assert index.nearest(X[[7, 200]]).positions.tolist() == [292, 99]
    np.testing.assert_allclose(lengths, cdist(X, X[:1], name)[::-1], atol=1e-12)
