"""pytest-benchmark cases. Each runs once as a test; `--benchmark-enable` times them."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import pdist

import fastrecover as fr


@pytest.fixture(params=[(2, 100), (8, 100), (8, 1000)], ids=lambda p: f"m{p[0]}-size{p[1]}")
def V(request):
    m, size = request.param
    return np.random.default_rng(0).normal(size=(size, m))


def inside(V, points):
    lifted = np.vstack([V.T, np.ones(len(V))])
    return np.array([nnls(lifted, np.append(point, 1))[1] < 1e-9 for point in points])


def test_contains(benchmark, V):
    points = np.random.default_rng(1).normal(size=(20_000, V.shape[1]))
    found = benchmark(fr.Hull(V).contains, points)
    np.testing.assert_array_equal(found[:50], inside(V, points[:50]))


def test_hit_and_run(benchmark, V):
    assert inside(V, benchmark(fr.Hull(V).sample, 1000, thin=10, seed=0)[:50]).all()


def test_mvee(benchmark, V):
    ellipsoid = benchmark(fr.mvee, V)
    offsets = V - ellipsoid.center
    assert 0.99 < np.einsum("ij,jk,ik->i", offsets, ellipsoid.matrix, offsets).max() <= 1


def test_diameter(benchmark, V):
    assert benchmark(fr.diameter, V) == pytest.approx(pdist(V).max())


@pytest.mark.parametrize("margin", ["hull_margin", "metric_margin"])
def test_margin(benchmark, V, margin):
    X, y = np.vstack([V, V + 100]), np.repeat([0, 1], len(V))
    assert benchmark(getattr(fr, margin), X, y).gamma > 5
