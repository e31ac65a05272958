import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import fastrecover as fr


def smallest_set_with_margin(distances, seeds, gamma):
    members = np.isin(np.arange(len(distances)), seeds)
    while True:
        grown = distances[members].min(axis=0) <= gamma * distances[members][:, members].max()
        if (grown == members).all():
            return members
        members = grown


@given(st.integers(0, 2**32), st.sampled_from(["euclidean", "cityblock"]), st.floats(0.3, 0.45))
def test_a_round_of_mrec_finds_the_smallest_consistent_hypothesis(seed, metric, gamma):
    X = np.random.default_rng(seed).normal(size=(200, 8))
    result = fr.mrec(X, np.zeros_like, gamma, metric, sample_size=3, budget=3, checks=0, seed=seed)
    expected = smallest_set_with_margin(cdist(X, X, metric), result.queried, gamma)
    assert np.array_equal(result.codes == 0, expected)


def test_mrec_takes_a_pseudometric_for_each_cluster():
    along = np.linspace(0.01, 5, 200)[:, None]
    X, y = np.vstack([along * [1, 0], along * [0, 1]]), np.repeat(["x", "y"], 200)
    metrics = {"x": fr.Projection([0, 1]), "y": fr.Projection([1, 0])}
    result = fr.mrec(X, lambda rows: y[rows], 100, metrics, checks=0, seed=0)
    assert result.labels.tolist() == y.tolist()
    assert len(result.rounds) == 1


def test_mrec_takes_precomputed_distances():
    X, y = fr.datasets.make_rings(400, 2, 0.1, seed=0)
    result = fr.mrec(cdist(X, X), lambda rows: y[rows], 0.1, "precomputed", checks=0, seed=0)
    assert np.array_equal(result.labels, y)


def test_a_round_of_cheatrec_proves_the_enlarged_hull():
    X = np.linspace(0, 1, 2001)[:, None]
    result = fr.cheatrec(X, np.zeros_like, 0.2, sample_size=2, budget=2, checks=0, seed=3)
    low, high = np.sort(X[result.queried, 0])
    reach = 0.1 * (high - low)
    proved = X[result.codes == 0]
    expected = np.clip([low - reach, high + reach], 0, 1)
    assert [proved.min(), proved.max()] == pytest.approx(expected, abs=0.1 * reach + 0.001)


@given(
    seed=st.integers(0, 2**32),
    m=st.integers(1, 4),
    gamma=st.sampled_from([0, 0.1, 3]),
    shape=st.sampled_from(fr.datasets.SHAPES),
)
def test_cheatrec_is_exact_at_the_measured_margin(seed, m, gamma, shape):
    X, y = fr.datasets.make_clusters(200, m, 3, gamma, seed, shape=shape, condition=1e4)
    margin = fr.hull_margin(X, y).gamma
    result = fr.cheatrec(X, lambda rows: y[rows], margin, checks=0, seed=seed)
    assert np.array_equal(result.labels, y)
    assert not result.violations


def test_the_rounds_account_for_every_row():
    X, y = fr.datasets.make_clusters(20_000, 3, 4, 0.3, seed=0)
    result = fr.cheatrec(X, lambda rows: y[rows], 0.3, checks=0, seed=0)
    remaining, sampled, proved = np.array(result.rounds).T
    assert np.array_equal([*remaining, 0], len(X) - np.cumsum([0, *(sampled + proved)]))
    assert sampled.sum() == result.n_queries
    doubled = (sampled + proved < 0.4 * remaining)[:-1]
    assert np.array_equal(sampled[1:], np.minimum(sampled[:-1] << doubled, remaining[1:]))


@pytest.mark.filterwarnings("error")
def test_a_round_may_miss_clusters_that_earlier_rounds_met():
    X = np.random.default_rng(0).random((600, 1))
    y = (30 * X[:, 0]).astype(int)
    result = fr.concept_rec(X, lambda rows: y[rows], fr.Boxes(), sample_size=8, checks=0, seed=0)
    assert np.array_equal(result.labels, y)


def test_the_sample_sizes_of_the_theorems():
    X, y = fr.datasets.make_clusters(3000, 1, 1, 1, seed=0)
    options = {"oracle": lambda rows: y[rows], "sample_size": "theory", "checks": 0}
    assert fr.cheatrec(X, gamma=0.01, **options).rounds[0].sampled == 467  # 101 log 101
    assert fr.cheatrec(X, gamma=0, **options).n_queries == 3000
    assert fr.mrec(X, gamma=0.1, **options).rounds[0].sampled == 41
    assert fr.concept_rec(X, concepts=fr.Boxes(), **options).rounds[0].sampled == 2
    X, y, concepts = fr.datasets.make_cosliced(30, seed=0)
    result = fr.concept_rec(X, concepts=concepts, **options)
    assert [round_.sampled for round_ in result.rounds] == [30]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda *a: fr.cheatrec(*a, None), TypeError, "gamma must be a number"),
        (lambda *a: fr.mrec(*a, -1), ValueError, "gamma must be at least 0"),
        (lambda *a: fr.mrec(*a, 1, sample_size=0), ValueError, "sample_size must be at least 1"),
        (lambda *a: fr.mrec(*a, 1, sample_size="all"), ValueError, 'a number or "theory"'),
        (lambda *a: fr.concept_rec(*a, None), TypeError, "concepts must be"),
        (lambda *a: fr.concept_rec(*a, fr.HullMargin()), ValueError, "has no gamma"),
        (lambda *a: fr.concept_rec(*a, max, sample_size="theory"), ValueError, "needs Boxes"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(3), np.zeros_like)
