import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrecover as fr


def forms(ellipsoid, X):
    offsets = np.asarray(X, float) - ellipsoid.center
    return np.einsum("ij,jk,ik->i", offsets, ellipsoid.matrix, offsets)


def test_a_rectangle():
    X = [[2, 1], [2, -1], [-2, 1], [-2, -1], [1.9, 0.9], [1, 0.5]]
    ellipsoid = fr.mvee(X, tol=1e-10)
    assert ellipsoid.center == pytest.approx([0, 0], abs=1e-8)
    assert ellipsoid.matrix == pytest.approx(np.diag([1 / 8, 1 / 2]), abs=1e-8)
    assert forms(ellipsoid, X).max() <= 1


def test_a_segment_in_the_plane():
    ellipsoid = fr.mvee([[0, 0], [1, 1], [2, 2], [2, 2]])
    assert ellipsoid.rank == 1
    assert ellipsoid.center == pytest.approx([1, 1])
    inside = ellipsoid.contains([[2, 2], [0.5, 0.5], [1, 1.1], [2.01, 2.01]])
    assert inside.tolist() == [True, True, False, False]


def test_one_point():
    ellipsoid = fr.mvee([[1, 2]] * 5)
    assert (ellipsoid.rank, ellipsoid.gap, ellipsoid.center.tolist()) == (0, 0, [1, 2])
    assert ellipsoid.contains([[1, 2], [1, 2.001]]).tolist() == [True, False]


@pytest.mark.parametrize("m", [1, 3, 12])
def test_a_cube_gives_its_circumscribed_ball(m):
    corners = 2.0 * (np.arange(2**m)[:, None] >> np.arange(m) & 1) - 1
    assert fr.mvee(corners, tol=1e-9).matrix == pytest.approx(np.eye(m) / m, abs=1e-6)


@given(
    seed=st.integers(0, 2**32),
    m=st.integers(1, 12),
    n=st.integers(15, 600),
    tol=st.sampled_from([10, 0.1, 1e-3, 1e-6]),
    lattice=st.booleans(),
)
def test_it_encloses_and_its_weights_prove_the_gap(seed, m, n, tol, lattice):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (n, m))
    X = (2 * X).round() if lattice else X
    ellipsoid = fr.mvee(X, tol)
    assert forms(ellipsoid, X).max() <= 1
    assert ellipsoid.gap <= tol
    covariance = np.atleast_2d(np.cov(X.T, aweights=ellipsoid.weights, bias=True))
    excess = -np.linalg.slogdet(ellipsoid.matrix @ (m * covariance))[1]
    assert -1e-9 <= excess <= m * np.log1p(ellipsoid.gap) + 1e-9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-20, 0), (1e20, 0), (1e3, 1e9)])
@pytest.mark.parametrize("axes", [[1, 1, 1, 1], [1, 1e-2, 1e-4, 1e-8], [1, 1, 0, 0]])
def test_awkward_points_are_enclosed(dtype, scale, shift, axes):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    X = (rng.normal(size=(300, 4)) * axes @ rotation * scale + shift).astype(dtype)
    ellipsoid = fr.mvee(X)
    assert ellipsoid.contains(X).all()
    assert forms(ellipsoid, X).max() <= 1
    assert not ellipsoid.contains(X + 20 * scale * rotation[0]).any()


def test_bad_input():
    with pytest.raises(ValueError, match="NaN in row 1"):
        fr.mvee([[0, 0], [np.nan, 1]])
    with pytest.raises(ValueError, match="tol must be"):
        fr.mvee([[0, 0]], tol=-1)
    with pytest.raises(ValueError, match="2 columns"):
        fr.mvee([[0, 0]]).contains([[1, 2, 3]])
