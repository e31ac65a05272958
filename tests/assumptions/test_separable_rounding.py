"""`Separable` on flat clusters, extreme units, and rows within rounding of a border."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from separable_cases import cells, exact, run


@pytest.mark.parametrize("seed", range(24))
def test_no_affine_map_or_precision_gives_a_wrong_label(seed):
    rng = np.random.default_rng(seed)
    rank, k = int(rng.integers(1, 5)), int(rng.integers(1, 7))
    X, y = cells(1500, rank, k, seed)
    m = rank + int(rng.integers(3))
    X = X @ np.linalg.qr(rng.normal(size=(m, rank)))[0].T
    single = seed % 3 == 0
    X += rng.normal(size=m) * 10.0 ** rng.integers(0, 2 if single else 4)
    X *= 10.0 ** (rng.integers(-30, 30, m) * (1 if single else 9))
    result = exact(X.astype(np.float32) if single else X, y, batch_size=1 + seed % 2 * 4)
    assert result.n_queries < 500


@pytest.mark.parametrize("normal", [(1, 0, 0), (1, 1, 0), (1, -2, 3)])
@pytest.mark.parametrize("scale", [1, 0.125])
def test_rows_exactly_on_a_border_are_not_all_asked(normal, scale):
    X = np.array(list(itertools.product(range(-10, 11), repeat=3)))
    assert exact(X * scale, (X @ normal > 0) + 0).n_queries < 90


def test_a_border_that_rounding_decides():
    X = np.array(list(itertools.product(np.linspace(0.1, 0.9, 41), repeat=2)))
    y = np.array([sum(map(Fraction, row)) > 1 for row in X.tolist()])
    assert 0 < y[np.isclose(X.sum(axis=1), 1)].mean() < 1
    for seed in range(3):
        exact(X, y, seed=seed)


def test_a_cluster_that_needs_a_flag():
    X, y = cells(6000, 3, 2, 0)
    flag = np.arange(len(X)) % 2
    assert exact(np.column_stack([X, flag]), y * flag).n_queries < 150


def test_flat_clusters_at_an_angle():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = rng.normal(size=(3, 4))[y] + rng.random((3000, 1)) * rng.normal(size=(3, 4))[y]
    assert exact(X, y).n_queries < 60


@pytest.mark.parametrize("gap", [1e-6, 1e-12, 2e-16])
def test_a_tiny_gap_is_no_refutation(gap):
    X = np.random.default_rng(0).random((3000, 2))
    X[:6] = [[x, height] for x in (0.5, 0.5 + gap) for height in (0.1, 0.3, 0.9)]
    y = X[:, 0] > 0.5
    assert exact(X, y, known=dict(enumerate(y[:6].tolist()))).n_queries < 60


def test_a_column_that_only_one_row_uses():
    X, y = cells(40_000, 2, 3, 0)
    X = np.column_stack([X, np.zeros(len(X))])
    X[31_234, 2], y[31_234] = 1e-3, 3
    assert exact(X, y).n_queries < 250


@pytest.mark.parametrize("size", [10**6, 10**15])
def test_whole_numbers_that_differ_by_one(size):
    rng = np.random.default_rng(0)
    start, y = rng.integers(size, size=300), rng.integers(2, size=300)
    exact(np.column_stack([start, start + y]), y)


def test_one_wild_row_costs_little():
    X = cells(2000, 3, 1, 0)[0]
    X[0] *= 1e9
    assert exact(X, X[:, 0] > X[:, 1]).n_queries < 60


def crowded_border(seed):
    """Rows at every distance from a border down to rounding, labelled in exact arithmetic."""
    rng = np.random.default_rng(seed)
    m, k = int(rng.integers(1, 5)), int(rng.integers(2, 4))
    X, W = rng.normal(size=(300, m)), rng.normal(size=(m, k))
    X = X.round() if seed % 3 == 0 else X
    normal = W[:, 0] - W[:, 1]
    shrink = 1 - 10.0 ** -rng.integers(0, 19, 200)
    X[:200] -= np.outer(shrink * (X[:200] @ normal), normal / (normal @ normal))
    offset = rng.normal(size=m) * 10.0 ** rng.integers(-1, 6)
    X = (X + offset).astype(np.float32 if seed % 4 == 0 else np.float64)
    rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    return X, ((rational(X) - rational(offset)) @ rational(W)).argmax(axis=1)


@pytest.mark.parametrize("seed", range(578, 590))
def test_rows_at_every_distance_from_a_border(seed):
    exact(*crowded_border(seed), seed=seed, batch_size=1 + seed % 3)


def test_answers_along_a_border_do_not_make_a_cluster_flat():
    X = np.array(list(itertools.product(np.linspace(0.1, 0.9, 41), repeat=2)))
    y = np.array([sum(map(Fraction, row)) > 1 for row in X.tolist()])
    border = np.flatnonzero(np.isclose(X.sum(axis=1), 1) & y)
    known = {0: False, int(border[0]): True, int(border[-1]): True}
    early = run(X, y, known=known, budget=0)
    assert (early.labels == y)[early.codes >= 0].all()
    exact(X, y, known=known)


def test_flat_clusters_and_one_row_off_their_plane():
    Z, y = cells(5000, 2, 3, 0)
    X = Z @ np.random.default_rng(0).normal(size=(2, 3))
    X[7], y[7] = 5.0, 3
    assert exact(X, y).n_queries < 250
