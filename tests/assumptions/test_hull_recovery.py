"""Recovery under a hull margin that is trusted."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fastrecover as fr
import naive_hull
from fastrecover.strategies import closure

pytestmark = pytest.mark.filterwarnings("error")


def exact(X, y, gamma, **options):
    options = {"checks": 0, "seed": 0, **options}
    result = fr.recover(X, lambda rows: y[rows], fr.HullMargin(gamma), **options)
    np.testing.assert_array_equal(result.labels, y)
    assert len(set(result.queried)) == result.n_queries
    return result


def affine(X, rng):
    m = X.shape[1]
    turn = np.linalg.qr(rng.normal(size=(m, m)))[0]
    return X @ np.diag(np.logspace(0, -6, m)) @ turn + 100 * rng.normal(size=m)


DISTORTIONS = {
    "none": lambda X, rng: X,
    "affine": affine,
    "lattice": lambda X, rng: np.round(12 * X / X.std(axis=0).clip(1e-9)),
    "tilted flat": lambda X, rng: X @ rng.normal(size=(X.shape[1], X.shape[1] + 3)),
    "units": lambda X, rng: X * 10.0 ** rng.integers(-200, 200, X.shape[1]),
    "far away": lambda X, rng: X + 1e9 * X.std(),
}


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    m=st.integers(1, 5),
    shape=st.sampled_from(["ellipsoid", "box", "simplex", "gaussian", "flat"]),
    distortion=st.sampled_from(list(DISTORTIONS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    share=st.sampled_from([1, 0.5, 0]),
    batch_size=st.sampled_from([1, 5]),
)
def test_no_label_is_wrong_up_to_the_measured_margin(
    seed, m, shape, distortion, dtype, share, batch_size
):
    assume(distortion != "units" or dtype is np.float64)
    rng = np.random.default_rng(seed)
    X, y = fr.datasets.make_clusters(150, m, 3, 0.3, seed=seed, shape=shape)
    repeated = rng.integers(150, size=200)
    X, y = DISTORTIONS[distortion](X, rng).astype(dtype)[repeated], y[repeated]
    margin = fr.hull_margin(X, y).gamma
    assume(margin > 0)
    exact(X, y, share and share * margin, seed=seed, batch_size=batch_size)


@pytest.mark.parametrize("seed", range(3))
def test_it_proves_what_the_naive_closure_proves(seed):
    X, y = fr.datasets.make_clusters(50, 2, 2, 0.15, seed=seed)
    result = fr.recover(X, lambda rows: y[rows], fr.HullMargin(0.15), checks=0, budget=7, seed=0)
    for c in (0, 1):
        expected = naive_hull.closure(X, [r for r in result.queried if y[r] == c], 0.15)
        assert set(np.flatnonzero(result.labels == c)) == expected


@pytest.mark.parametrize(("m", "gamma", "most"), [(1, 0.5, 10), (2, 0.2, 19), (8, 1.0, 50)])
def test_questions_stay_near_the_floor(m, gamma, most):
    X, y = fr.datasets.make_clusters(100_000, m, 5, gamma, seed=0)
    result = exact(X, y, gamma)
    assert result.n_queries <= most
    assert result.points.passes == 1


def test_a_foreign_row_exactly_on_the_boundary_is_asked_about():
    X = np.array(list(itertools.product(range(200), range(101))), float)
    X = X[(X[:, 0] <= 100) | (X[:, 0] >= 150)]
    y = (X[:, 0] > 100).astype(int)
    assert fr.hull_margin(X, y).gamma == pytest.approx(0.5)
    exact(X, y, 0.5)


@pytest.mark.parametrize("where", [0, -1])
def test_a_cluster_of_one_point_is_found(where):
    X, y = fr.datasets.make_clusters(300_000, 3, 2, 0.5, seed=0)
    order = y.argsort()
    X, y = X[order], y[order]
    X[where], y[where] = 10 * np.abs(X).max(axis=0), 2
    assert exact(X, y, 0.5).n_queries <= 12


@pytest.mark.parametrize("gamma", [0, 1e-12, 0.3])
def test_duplicates_cost_no_question(gamma):
    X, y = fr.datasets.make_clusters(12, 4, 2, 0.3, seed=0)
    rows = np.random.default_rng(0).integers(12, size=400_000)
    result = exact(X[rows], y[rows], gamma)
    assert result.n_queries <= 12
    assert result.points.passes == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_flat_clusters_cost_their_rank(dtype):
    X, y = fr.datasets.make_clusters(30_000, 2, 3, 0.5, seed=0, condition=1)
    X = X @ np.random.default_rng(0).normal(size=(2, 40))
    assert exact(X.astype(dtype), y, 0.45).n_queries <= 15


def test_neighbouring_float32_values_stay_distinct():
    X = np.c_[np.random.default_rng(0).random(500), 2**23 + np.arange(500) % 2].astype(np.float32)
    assert exact(X, np.arange(500) % 2, np.inf).n_queries <= 6


@pytest.mark.parametrize(
    ("dtype", "offset", "length", "step"),
    [(np.int64, 1.7e15, 1e9, 1), (np.float64, 1e9, 1, 2.0**-22), (np.float32, 100, 1, 2.0**-16)],
)
def test_a_gap_of_a_few_roundings_between_thin_tilted_clusters(dtype, offset, length, step):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    along = offset + np.round(rng.random(2000) * length / step) * step
    X = np.c_[along, along + step * (rng.integers(0, 6, 2000) + 10 * y)].astype(dtype)
    assert fr.hull_margin(X, y).gamma == pytest.approx(1, rel=0.02)
    for seed in range(3):
        exact(X, y, 0.9, seed=seed)


def test_gamma_zero_asks_little_more_than_the_vertices():
    X, y = fr.datasets.make_clusters(50_000, 2, 2, 0, seed=0, shape="gaussian")
    assert exact(X, y, 0).n_queries < 120


def test_leftovers_that_outgrow_the_pool_take_more_sweeps(monkeypatch):
    monkeypatch.setattr(closure, "_POOL_ROWS", 256)
    X, y = fr.datasets.make_clusters(30_000, 4, 3, 0.1, seed=0, shape="heavy")
    assert exact(X, y, 0.1).points.passes > 1


def test_many_clusters():
    X, y = fr.datasets.make_clusters(40_000, 2, 150, 0.5, seed=0)
    assert exact(X, y, 0.5).n_queries < 150 * 3.5


def test_the_result_does_not_depend_on_threads_or_layout():
    X, y = fr.datasets.make_clusters(60_000, 5, 3, 0.2, seed=0)
    expected = exact(X, y, 0.2, n_jobs=1).queried
    np.testing.assert_array_equal(exact(X, y, 0.2, n_jobs=2).queried, expected)
    np.testing.assert_array_equal(exact(np.asfortranarray(X), y, 0.2).queried, expected)


@pytest.mark.parametrize("gamma", [0, 0.1])
def test_an_explanation_leads_from_answers_to_the_row(gamma):
    X, y = fr.datasets.make_clusters(20_000, 3, 2, 0.1, seed=0)
    result = exact(X, y, gamma)
    for row in np.flatnonzero(result.source == fr.Source.PROVED)[::2500]:
        known = {r for r in result.queried if y[r] == y[row]}
        for step in result.explain(row).steps:
            weights = np.array(step.numbers["weights"])
            assert set(step.because) <= known
            np.testing.assert_allclose(weights @ X[list(step.because)], X[step.row], atol=1e-9)
            assert weights.sum() == pytest.approx(1)
            assert -weights[weights < 0].sum() <= gamma + 1e-9
            known.add(step.row)
        assert row in known


def test_a_dear_run_says_so_before_the_first_question():
    with pytest.warns(fr.CostWarning, match="101 questions for each cluster"):
        fr.Recovery(np.random.default_rng(0).normal(size=(500, 100)), fr.HullMargin(0.5))


@pytest.mark.parametrize(
    ("gamma", "error"), [(-0.1, ValueError), (np.nan, ValueError), ("1", TypeError)]
)
def test_a_bad_gamma_is_named(gamma, error):
    with pytest.raises(error, match="gamma"):
        fr.HullMargin(gamma)
