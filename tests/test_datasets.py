import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, pdist

from fastrecover import datasets


def level(vertices, point):
    """The least gamma that puts the point in (1 + gamma) K - gamma K, by SciPy."""
    lifted = np.vstack([(vertices - vertices[0]).T, np.ones(len(vertices))])
    target = np.append(point - vertices[0], 1)
    fit = linprog(np.ones(2 * len(vertices)), A_eq=np.hstack([lifted, -lifted]), b_eq=target)
    return (fit.fun - 1) / 2 if fit.status == 0 else np.inf


def hull_margin(X, y):
    return min(level(X[y == label], point) for label in set(y) for point in X[y != label])


def euclidean_margin(X, y):
    with np.errstate(divide="ignore"):
        return min(
            cdist(X[y == label], X[y != label]).min() / pdist(X[y == label]).max(initial=0)
            for label in set(y)
        )


@pytest.mark.parametrize("shape", datasets.SHAPES)
@pytest.mark.parametrize(("m", "gamma"), [(1, 2.0), (2, 0.0), (5, 0.3)])
def test_the_hull_margin_is_just_above_gamma(shape, m, gamma):
    X, y = datasets.make_clusters(36, m, 3, gamma, seed=m, shape=shape, imbalance=2)
    assert hull_margin(X, y) == pytest.approx(1.05 * gamma + 0.001, rel=1e-5)


def test_clusters_of_one_row_are_apart():
    X, y = datasets.make_clusters(9, 1, 8, 0.5, seed=0)
    assert len(np.unique(X)) == 9
    assert hull_margin(X, y) > 0.5


def test_condition_and_imbalance():
    X, y = datasets.make_clusters(11_100, 4, 3, 0.5, seed=0, condition=1e5, imbalance=100)
    assert np.bincount(y) == pytest.approx([10_000, 1000, 100], abs=3)
    assert np.linalg.cond(X[y == 0] - X[y == 0].mean(axis=0)) > 1e5 / 4
    assert len(set(y[:100])) > 1


@pytest.mark.parametrize("gamma", [0, 0.05, 0.3, 0.43, 4])
@pytest.mark.parametrize("k", [2, 50])
def test_rings_have_a_tight_euclidean_margin(k, gamma):
    X, y = datasets.make_rings(2000, k, gamma, seed=1)
    assert gamma < euclidean_margin(X, y) < 1.3 * gamma + 0.02


@pytest.mark.parametrize(("m", "k"), [(1, 200), (3, 7), (128, 7)])
@pytest.mark.parametrize("gamma", [0, 0.5])
def test_embeddings_have_a_euclidean_margin(m, k, gamma):
    X, y = datasets.make_embeddings(700, m, k, gamma, seed=2)
    assert X.dtype == np.float32
    assert gamma < euclidean_margin(X, y) < 1.6 * gamma + 0.01


def test_the_seed_decides_the_data():
    first, again, other = (datasets.make_clusters(50, 2, 3, 1, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 11}, "k must be at most n"),
        ({"m": 0}, "m must be at least 1"),
        ({"gamma": -1}, "gamma must be"),
        ({"gamma": np.inf}, "gamma must be"),
        ({"shape": "torus"}, "shape must be one of"),
        ({"condition": 0.5}, "condition must be"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        datasets.make_clusters(**{"n": 10, "m": 2, "k": 2, "gamma": 1} | change)
