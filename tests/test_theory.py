from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import fastrecover as fr
from fastrecover import datasets, theory


def naive_dimension(concepts, both):
    def fits(rows):
        cuts = {tuple(concept) for concept in concepts[:, rows]}
        alone = np.eye(len(rows), dtype=bool)
        return all(tuple(~one) in cuts and (not both or tuple(one) in cuts) for one in alone)

    n = concepts.shape[1]
    subsets = (rows for size in range(n + 1) for rows in combinations(range(n), size))
    return max(len(rows) for rows in subsets if fits(list(rows)))


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(1, 60), st.floats(0, 1))
def test_dimensions_match_the_definitions(seed, n, count, density):
    concepts = np.random.default_rng(seed).random((count, n)) < density
    assert theory.slicing_dimension(concepts) == naive_dimension(concepts, both=False)
    assert theory.coslicing_dimension(concepts) == naive_dimension(concepts, both=True)


def test_dimensions_of_large_simple_classes():
    line = np.arange(60)
    intervals = [(a <= line) & (line < b) for a, b in combinations(range(61), 2)]
    assert theory.slicing_dimension(intervals) == 2
    assert theory.coslicing_dimension(datasets.make_cosliced(256)[2]) == 256
    assert theory.slicing_dimension(np.repeat(~np.eye(4, dtype=bool), 5000, axis=1)) == 4


def test_dimensions_are_refused_past_their_limits(monkeypatch):
    with pytest.raises(ValueError, match="more than 256 rows"):
        theory.slicing_dimension(np.eye(257, dtype=bool))
    monkeypatch.setattr(theory.slicing, "MAX_STEPS", 10_000)
    with pytest.raises(ValueError, match="the dimension is at least"):
        theory.slicing_dimension(np.random.default_rng(0).random((500, 100)) < 0.8)


@given(st.integers(0, 2**32), st.floats(0.02, 0.3))
def test_centre_proximity_implies_its_margin(seed, spread):
    rng = np.random.default_rng(seed)
    centers = 3 * rng.normal(size=(3, 2))
    X = np.vstack([centers, np.repeat(centers, 9, axis=0) + spread * rng.normal(size=(27, 2))])
    distances = cdist(X, centers)
    y, ordered = distances.argmin(axis=1), np.sort(distances[3:])
    alpha = theory.center_proximity(X, y, centers)
    assert alpha == pytest.approx((ordered[:, 1] / ordered[:, 0]).min())
    assert fr.metric_margin(X, y).gamma >= theory.margin_from_center_proximity(alpha)


def test_centres_are_matched_to_labels():
    X = [[11], [9], [0], [2]]
    assert theory.center_proximity(X, [1, 1, 0, 0], [[1], [10]]) == 8
    assert theory.center_proximity(X, list("bbaa"), [[1], [10]]) == 8
    assert theory.center_proximity(X, list("bbaa"), {"b": [10], "a": [1]}) == 8
    assert theory.center_proximity(X, [0] * 4, [[5]]) == np.inf
    with pytest.raises(ValueError, match="no centre for the label 'b'"):
        theory.center_proximity(X, list("bbaa"), {"a": [1]})


def test_the_formulas():
    assert theory.margin_from_center_proximity(2) == pytest.approx(1 / 6)
    assert theory.margin_from_stability(0.5) == pytest.approx(0.25 / 5)
    assert theory.margin_from_center_proximity(np.inf) == np.inf
    assert theory.cheatrec_sample_size(2, 3, 1) == pytest.approx(3 * 32 * 4 * np.log(2))
    assert theory.cheatrec_query_bound(100, 2, 3, 0) == theory.packing_bound(0.1, 999) == np.inf
    assert theory.mrec_query_bound(100, 1, 9) == pytest.approx(18 * np.log(9) * np.log(100))
    with pytest.raises(ValueError, match="alpha must be at least 1"):
        theory.margin_from_center_proximity(0.5)


def test_a_separator_implies_its_margin():
    X = np.random.default_rng(0).normal(size=(300, 3))
    X = X[np.abs(X[:, 0]) > 0.4]
    implied = theory.margin_from_separator(0.4, pdist(X).max())
    assert 0.1 < implied <= fr.metric_margin(X, X[:, 0] > 0, fr.Projection([1, 0, 0])).gamma


@pytest.mark.parametrize(("m", "gamma"), [(1, 0.1), (2, 0.15), (3, 0.2), (2, 0.9)])
def test_the_packing_instance(m, gamma):
    X, y = datasets.make_packing(m, gamma, seed=0)
    assert np.linalg.norm(X, axis=1).max() <= 1
    assert pdist(X).min() > 2 * gamma
    assert y.sum() == 1
    assert fr.metric_margin(X, y).gamma > gamma
    assert len(X) / 2 <= theory.packing_estimate(X, gamma, seed=0) <= len(X)
    assert len(X) <= theory.packing_bound(2 * gamma, m)


def test_a_packing_estimate_lies_between_the_volume_bounds():
    X = np.random.default_rng(0).random((5000, 2))
    assert 4**2 < theory.packing_estimate(X, 0.25, seed=0) <= (1 + 2 * 4) ** 2


def test_a_huge_packing_is_refused():
    with pytest.raises(ValueError, match="limit"):
        datasets.make_packing(30, 0.01)


@pytest.mark.parametrize("eta", [1e-3, 0.5])
def test_no_one_direction_separates_the_four_points(eta):
    X, y = datasets.make_four_points(eta)
    metrics = {0: fr.Projection([0, 1]), 1: fr.Projection([1, 0])}
    assert fr.metric_margin(X, y, metrics).gamma == np.inf
    for angle in np.linspace(0, np.pi, 181):
        heights = X @ [[np.cos(angle)], [np.sin(angle)]]
        assert cdist(heights[:2], heights[2:]).min() <= eta * np.ptp(heights) * (1 + 1e-12)


@pytest.mark.parametrize("m", [2, 4])
def test_the_sphere_is_convex_with_a_vanishing_margin(m):
    few, many = (fr.hull_margin(*datasets.make_sphere(n, m, seed=0)).gamma for n in (20, 2000))
    assert 0 < many < few / 5
