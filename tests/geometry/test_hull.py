import itertools

import highspy
import numpy as np
import pytest
from scipy.spatial import Delaunay

import fastrecover as fr
import naive_hull
from fastrecover.geometry.highs import SolverError
from fastrecover.geometry.level import Levels

SQUARE = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], float)
TRIANGLE = np.array([[0, 0], [3, 1], [1, 3]], float)
CROSS = np.vstack([np.eye(30), -np.eye(30)])
AWKWARD = {
    "flat": (np.c_[SQUARE, np.ones(4)], [[0.5, 0.5, 1]], [[0.5, 0.5, 1.001], [2, 0.5, 1]]),
    "one point": ([[1, 2]] * 5, [[1, 2]], [[1, 2.001]]),
    "segment": ([[0, 0, 0], [2, 4, 6]], [[1, 2, 3]], [[1, 2, 3.001], [3, 6, 9]]),
    "line": ([[1], [3]], [[1], [2], [3]], [[0.999], [3.001]]),
    "boundary": (TRIANGLE, [*TRIANGLE, *(TRIANGLE + np.roll(TRIANGLE, 1, 0)) / 2], [[2.001, 2]]),
    "far away": (SQUARE + 1e9, np.add([[0.25, 0.5]], 1e9), np.add([[1.25, 0.5]], 1e9)),
    "tiny": (SQUARE[:3] * 1e-10, [[0.25e-10, 0.25e-10]], [[1e-10, 1e-10]]),
    "extreme": (SQUARE * [1e-250, 1e250], [[5e-251, 1e250]], [[2e-250, 0], [1e300, 1e300]]),
    "many facets": (CROSS, [np.full(30, 0.03)], [np.full(30, 0.04)]),
}
solvers = pytest.mark.parametrize("solver", ["auto", "highs"])


@solvers
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_hulls(case, solver):
    vertices, inside, outside = AWKWARD[case]
    hull = fr.Hull(vertices, solver)
    assert hull.contains(inside).all()
    assert not hull.contains(outside).any()


@solvers
@pytest.mark.parametrize(("m", "count"), [(1, 4), (2, 3), (3, 50), (8, 9), (8, 200), (17, 60)])
def test_level_is_its_definition(m, count, solver):
    rng = np.random.default_rng(m)
    V, points = rng.normal(size=(count, m)), rng.normal(size=(25, m)) * rng.uniform(0, 2, (25, 1))
    expected = np.array([naive_hull.level(V, point) for point in points])
    hull = fr.Hull(V, solver)
    np.testing.assert_allclose(hull.level(points), expected, rtol=1e-7, atol=1e-8)
    for gamma in (0, 0.1, 1, np.inf):
        np.testing.assert_array_equal(hull.contains(points, gamma), expected <= gamma + 1e-9)


@pytest.mark.parametrize("m", [2, 3, 4, 5, 6])
def test_membership_agrees_with_qhull_on_any_number_of_threads(m):
    rng = np.random.default_rng(m)
    V, points = rng.normal(size=(60, m)), rng.normal(size=(30_000, m))
    expected = Delaunay(V).find_simplex(points) >= 0
    for n_jobs in (1, 2):
        np.testing.assert_array_equal(fr.Hull(V, n_jobs=n_jobs).contains(points), expected)


@pytest.mark.parametrize("case", ["boundary", "far away", "tiny", "extreme"])
def test_awkward_hulls_through_the_facets(case):
    vertices, inside, outside = AWKWARD[case]
    found = fr.Hull(vertices).contains(np.tile([*inside, *outside], (20_000, 1)))
    assert found.tolist() == ([True] * len(inside) + [False] * len(outside)) * 20_000


@pytest.mark.parametrize("m", [2, 3, 5, 7])
def test_a_lattice_where_every_pivot_ties(m):
    cube = np.array(list(itertools.product([0, 2], repeat=m)))
    points = np.random.default_rng(0).integers(-1, 5, (20_000, m))
    expected = np.maximum(np.maximum(points - 2, -points).max(axis=1), 0) / 2
    hull = fr.Hull(cube)
    np.testing.assert_allclose(hull.level(points), expected, atol=1e-9)
    for gamma in (0, 0.5):
        np.testing.assert_array_equal(hull.contains(points, gamma), expected <= gamma)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tilted_flat_hull_has_the_levels_of_its_plane(dtype):
    rng = np.random.default_rng(0)
    V, points, tilt = rng.normal(size=(30, 3)), rng.normal(size=(200, 3)), rng.normal(size=(3, 12))
    hull = fr.Hull((V @ tilt + 5).astype(dtype))
    assert hull.rank == 3
    lifted = points @ tilt + 5
    np.testing.assert_allclose(
        hull.level(lifted.astype(dtype)), fr.Hull(V).level(points), atol=1e-5
    )
    assert np.isinf(hull.level(lifted + 1e-3 * rng.normal(size=lifted.shape))).all()


def test_an_ill_conditioned_map_changes_no_level():
    rng = np.random.default_rng(1)
    V, points = rng.normal(size=(80, 5)), rng.normal(size=(200, 5))
    turn = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    mapped = np.diag(np.logspace(0, -8, 5)) @ turn
    expected = fr.Hull(V).level(points)
    np.testing.assert_allclose(fr.Hull(V @ mapped).level(points @ mapped), expected, atol=1e-6)


@solvers
def test_certificates_can_be_checked(solver):
    rng = np.random.default_rng(2)
    V = rng.normal(size=(40, 4)) * [1, 10, 100, 0.1] + 7
    hull, kinds = fr.Hull(V, solver), set()
    for point in 7 + rng.normal(size=(30, 4)) * [1, 10, 100, 0.1]:
        proof = hull.certificate(point)
        np.testing.assert_allclose(proof.weights @ V, point, atol=1e-8)
        assert proof.weights.sum() == pytest.approx(1)
        assert -proof.weights[proof.weights < 0].sum() == pytest.approx(proof.level, abs=1e-9)
        kinds.add(proof.normal is None)
        if proof.normal is not None:
            heights = V @ proof.normal
            assert heights.max() <= proof.offset < point @ proof.normal
            beyond = (point @ proof.normal - proof.offset) / np.ptp(heights)
            assert beyond == pytest.approx(proof.level)
    assert kinds == {True, False}


@pytest.mark.parametrize("V", [[[0, 0, 0], [1, 1, 2]], [[0, 0, 5], [1, 0, 5], [0, 1, 5]]])
def test_a_point_off_the_affine_hull_gets_a_plane(V):
    proof = fr.Hull(V).certificate([0.5, 0.1, 1])
    assert proof.level == np.inf
    assert proof.weights is None
    assert (V @ proof.normal).max() <= proof.offset < np.dot([0.5, 0.1, 1], proof.normal)


def test_highs_settles_what_the_kernel_cannot(monkeypatch):
    by_kernel = Levels.quickly

    def undecided(*args):
        bounds = by_kernel(*args)
        bounds.lower[:], bounds.upper[:] = 0, np.inf
        return bounds

    monkeypatch.setattr(Levels, "quickly", undecided)
    assert fr.Hull(CROSS).contains([np.full(30, 0.03), np.full(30, 0.04)]).tolist() == [True, False]


def test_a_solver_failure_is_not_a_verdict(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", lambda self: None)
    with pytest.raises(SolverError, match="HiGHS"):
        fr.Hull(SQUARE, "highs").contains([[0.5, 0.5]])


def test_no_points_give_no_verdicts():
    assert fr.Hull(SQUARE).contains(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.Hull([[0, 0], [1, np.nan]]), "vertices.*NaN in row 1"),
        (lambda: fr.Hull(np.empty((0, 2))), "vertices has no rows"),
        (lambda: fr.Hull([1, 2]), "vertices must be 2-D"),
        (lambda: fr.Hull(np.zeros((2, 5000))), "at most 4,096"),
        (lambda: fr.Hull(SQUARE, "glpk"), "solver"),
        (lambda: fr.Hull(SQUARE).contains([[0, 0], [np.inf, 0]]), "points.*infinity in row 1"),
        (lambda: fr.Hull(SQUARE).level([[0, 0, 0]]), "points must have 2 columns"),
        (lambda: fr.Hull(SQUARE).contains(SQUARE, -1), "gamma"),
        (lambda: fr.hull_margin(SQUARE, [0, 1]), "labels must have one label for each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", ["ellipsoid", "simplex", "flat", "gaussian"])
def test_hull_margin_is_its_definition(shape):
    X, y = fr.datasets.make_clusters(60, 3, 3, 0.1, seed=3, shape=shape)
    margin = fr.hull_margin(X, y)
    assert margin.per_cluster == pytest.approx(naive_hull.margins(X, y), rel=1e-6)
    if margin.witness:
        foreign, *own = margin.witness
        assert y[foreign] != margin.cluster
        assert (y[own] == margin.cluster).all()
        assert naive_hull.level(X[own], X[foreign]) == pytest.approx(margin.gamma)


@pytest.mark.parametrize("shape", ["ellipsoid", "simplex", "box"])
def test_hull_margin_of_large_clusters_is_the_least_level(shape):
    X, y = fr.datasets.make_clusters(4000, 6, 2, 0.05, seed=0, shape=shape)
    expected = {c: fr.Hull(X[y == c]).level(X[y != c]).min() for c in (0, 1)}
    assert fr.hull_margin(X, y).per_cluster == pytest.approx(expected, rel=1e-7)


def test_hull_margin_sees_the_one_row_that_lifts_a_cluster_off_its_plane():
    X = np.c_[np.random.default_rng(0).random((3000, 2)), np.zeros(3000)]
    X[1], X[2] = (0.5, 0.5, 1), (0.5, 0.5, 1.25)
    margin = fr.hull_margin(X, np.arange(3000) == 2)
    assert margin.per_cluster == pytest.approx({False: 0.25, True: np.inf})


def test_hull_margin_at_its_ends():
    assert fr.hull_margin(SQUARE, list("aaaa")).gamma == np.inf
    assert fr.hull_margin([*SQUARE, [0.5, 0.5]], list("aaaab")).gamma == 0
    assert fr.hull_margin([[1, 1], [1, 1]], list("ab")).gamma == 0
