"""Hulls at the ends of float64's range, and on whole numbers too wide for it to resolve."""

import numpy as np
import pytest

import fastrecover as fr
from fastrecover.geometry.integer_hull import IntegerHull

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def unit():
    X, y = fr.datasets.make_clusters(1500, 2, 3, 1, seed=1)
    X -= (X.max(axis=0) + X.min(axis=0)) / 2
    return np.round(X / np.abs(X).max() * 1.9 * 2**20) / 2**20, y


def recover(X, y, gamma):
    return fr.recover(X, y.take, fr.HullMargin(gamma), checks=0, seed=0)


@pytest.mark.parametrize("exponent", [-1054, -1030, 1019, 1023])
def test_an_exact_change_of_units_changes_nothing(unit, exponent):
    X, y = unit
    far = np.ldexp(X, exponent)
    assert fr.hull_margin(far, y).gamma == pytest.approx(fr.hull_margin(X, y).gamma, rel=1e-8)
    for labels in (y, 0 * y):
        result = recover(far, labels, 0.9)
        assert (result.labels == labels).all()
        assert result.n_queries <= 2 * recover(X, labels, 0.9).n_queries
    levels = fr.Hull(far[:9]).level(far)
    np.testing.assert_allclose(levels, fr.Hull(X[:9]).level(X), atol=1e-8)
    proof = fr.Hull(far[:9]).certificate(far[levels.argmax()])
    assert proof.offset < proof.normal @ far[levels.argmax()] < np.inf
    moved = np.ldexp(fr.hull_trick(far[:9], 0.01, seed=0).vertices, -exponent)
    np.testing.assert_allclose(moved, fr.hull_trick(X[:9], 0.01, seed=0).vertices, atol=0.01)


def test_an_ellipsoid_that_float64_cannot_hold_is_refused(unit):
    with pytest.raises(ValueError, match="overflows float64"):
        fr.mvee(np.ldexp(unit[0], -1050))


@pytest.mark.parametrize("floats", [0, 1])
@pytest.mark.parametrize("span", [10**6, 10**13, 2**52])
def test_parallel_planes_of_whole_numbers_one_apart_are_not_merged(span, floats):
    rng = np.random.default_rng(span)
    y = (rng.random(60_000) < 0.001).astype(int)
    first = 2**53 - 2 - rng.integers(span, size=len(y))
    X = np.column_stack([first, first + y, *rng.random((floats, len(y)))])
    result = recover(X, y, 0.5)
    assert (result.labels == y).all()
    assert result.n_queries < 40
    assert fr.hull_margin(X, y).gamma == np.inf


def test_a_cluster_of_whole_numbers_too_thin_to_resolve_is_asked_about():
    rng = np.random.default_rng(0)
    first, step = rng.integers(2**52, size=150), rng.integers(2, size=150)
    y = (np.arange(150) % 30 == 0).astype(int)
    assert (recover(np.c_[first, first + step + 5 * y], y, 2).labels == y).all()


def test_counts_with_a_fixed_total_still_flood():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=5000)
    X = rng.multinomial(10**4, (1 + 5 * np.eye(4)[y]) / 9)
    result = recover(X, y, 1)
    assert (result.labels == y).all()
    assert result.n_queries < 20


@pytest.mark.parametrize("rank", [1, 2, 4, 6])
def test_the_integer_hull_agrees_with_the_rank_of_small_numbers(rank):
    rng = np.random.default_rng(rank)
    points = (rng.integers(-3, 4, (60, rank)) @ rng.integers(-3, 4, (rank, 6))).astype(float)
    queries = points[30:] + (rng.random((30, 6)) < 0.1)
    hull = IntegerHull(points[:30] - 2.0**50, np.arange(2))
    ranks = [np.linalg.matrix_rank(np.vstack([points[:30], q]) - points[0]) for q in queries]
    assert hull.rank == rank
    np.testing.assert_array_equal(hull.holds(queries - 2.0**50), np.equal(ranks, rank))
