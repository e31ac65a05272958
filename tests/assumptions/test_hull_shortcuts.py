"""What spares LPs and questions under a hull margin must change no label."""

import pickle

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import fastrecover as fr
import naive_hull
from bench.suites.workloads import exact, nearest_centre, recover
from fastrecover.assumptions.hull.cluster import HullCluster
from fastrecover.assumptions.hull.cover import best_ball
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.assumptions.hull.inner_ellipsoid import inner_ellipsoid
from fastrecover.assumptions.hull.query_selector import QuerySelector
from fastrecover.assumptions.pool import Pool
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels
from fastrecover.geometry.shrinkage import surely_within

pytestmark = pytest.mark.filterwarnings("ignore::fastrecover.CostWarning")


def sphere(count, m, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, m))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def cloud(shape, m):
    if shape == "corners":  # On these the moments' bound is tight.
        return np.vstack([np.eye(m), np.zeros(m)])
    if shape == "cube":
        return 1.0 * (np.arange(2**m)[:, None] >> np.arange(m) & 1)
    return fr.datasets.make_clusters(400, m, 1, 1, seed=m, shape=shape)[0]


@pytest.mark.parametrize("gamma", [0, 0.1, 0.5, 3])
@pytest.mark.parametrize("m", [2, 3, 6])
@pytest.mark.parametrize("shape", ["ellipsoid", "box", "simplex", "heavy", "corners", "cube"])
def test_the_inner_ellipsoid_is_inside_the_expanded_hull(shape, m, gamma):
    Y = Frame(cloud(shape, m)).coordinates[:, :m]
    centre, axes, radius = inner_ellipsoid(Y, gamma, rounds=6)
    heights = (Y - centre) @ axes @ sphere(4000, m).T
    support = heights.max(axis=0) + gamma * np.ptp(heights, axis=0)
    assert 0 < radius < support.min()
    rim = centre + radius * sphere(200, m, seed=1) @ np.linalg.inv(axes)
    assert fr.Hull(Y).contains(rim, gamma).all()


def test_the_inner_ellipsoid_holds_most_of_a_round_cluster():
    X = fr.datasets.make_clusters(12_000, 6, 1, 1, seed=0)[0]
    region = ExpandedHull(X[:300], 0.5)
    plain, ball = (best_ball(region, X, np.arange(len(X)), rows) for rows in (0, 10**7))
    held = []
    for charts, inner, _ in (plain, ball):
        Y = charts.shift[0] + region.frame.offsets(X) @ charts.axes[0]
        held.append(((Y**2).sum(axis=1) <= inner).mean())
    assert held[0] < 0.2 < 0.9 < held[1]


def test_the_inner_ellipsoid_rests_on_members_that_are_no_longer_vertices():
    X = fr.datasets.make_clusters(12_000, 6, 1, 1, seed=0)[0]
    pool = Pool(6, X.dtype)
    pool.extend(np.arange(len(X)), X)
    pool.prove(np.arange(len(X)), 0)
    cluster = HullCluster(pool, QuerySelector(pool), 0, 0.5, np.arange(300))
    (charts, inner, _), (region, *_) = cluster.describe(10**7)
    Y = charts.shift[0] + region.frame.offsets(X) @ charts.axes[0]
    assert ((Y**2).sum(axis=1) <= inner).mean() > 0.9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extra", [0, 2])
def test_a_sweep_leaves_a_lone_row_just_past_the_margin(dtype, extra):
    rng = np.random.default_rng(extra)
    X = sphere(300_000, 5)[:, :3]
    X = np.vstack([X, [[1.62, 0, 0]]]) @ rng.normal(size=(3, 3 + extra)) + 5
    y = np.arange(len(X)) == len(X) - 1
    result = exact(recover(X.astype(dtype), y, fr.HullMargin(0.3), checks=0), y)
    assert len(X) - 1 in result.queried


def test_an_extended_frame_gives_the_levels_of_all_its_vertices():
    V, points = np.random.default_rng(0).normal(size=(2, 45, 3))
    frame = Frame(V[:13])
    for more in (V[13:14], V[14:]):
        frame = frame.including(more, frame.locate(more)[0])
    levels = Levels(frame)
    bounds = levels.quickly(levels.frame.locate(2 * points)[0])
    expected = np.array([naive_hull.level(V, point) for point in 2 * points])
    assert (bounds.lower <= expected + 1e-9).all()
    np.testing.assert_allclose(bounds.upper, expected, atol=1e-3)


@pytest.mark.parametrize("shape", ["ellipsoid", "simplex", "heavy"])
@pytest.mark.parametrize("m", [1, 3, 9])
@pytest.mark.parametrize("count", [100, 400])
def test_sifting_from_any_hint_gives_the_level_and_a_slab_that_shows_it(shape, m, count):
    frame, rng = Frame(cloud(shape, m)[:count]), np.random.default_rng(m)
    levels, V = Levels(frame), frame.coordinates[:, :m]
    assert (levels.program(np.float32).parts > 1) == (count > 100)
    Y = frame.locate(frame.embed(3 * rng.normal(size=(40, m))))[0]
    expected = np.array([naive_hull.level(V, y) for y in Y[:, :m]])
    for hints in (Y, -Y, 0 * Y, rng.normal(size=Y.shape)):
        bounds = levels.quickly(Y, hints=hints)
        assert (bounds.lower <= expected + 1e-9).all()
        assert (expected <= bounds.upper + 1e-9).all()
        np.testing.assert_allclose(bounds.lower, bounds.upper, atol=1e-3)
        widths = np.ptp(V @ bounds.directions[bounds.lower > 0].T, axis=0)
        np.testing.assert_allclose(widths, 1, atol=1e-3)


@pytest.mark.parametrize("shape", ["ellipsoid", "box", "simplex", "heavy"])
def test_shrinkage_proves_most_rows_well_inside_and_none_outside(shape):
    X = fr.datasets.make_clusters(1100, 40, 1, 1, seed=0, shape=shape)[0]
    frame = Frame(X[:800])
    Y = frame.locate(X[800:])[0]
    Y *= np.linspace(0, 6, len(Y))[:, None]
    levels = Levels(frame).bound(Y).lower
    for gamma in (0.5, 2):
        sure = surely_within(frame, Y, gamma)
        assert (levels[sure] <= gamma).all()
        assert (levels > gamma).any()
    assert sure[levels < 1].mean() > 0.5


@pytest.mark.parametrize("far", [1e15, 1e25, 1e50])
def test_a_hint_that_overflows_rejects_nothing(far):
    assert fr.Hull(sphere(50, 3)).contains(far * sphere(20, 3), 10 * far).all()


def test_touching_clusters_cost_a_few_questions_a_vertex():
    X, y = nearest_centre(300_000, 2, 5, seed=1)
    vertices = sum(len(ConvexHull(X[y == c]).vertices) for c in range(5))
    result = exact(recover(X, y, fr.HullMargin(0), checks=0), y)
    assert vertices <= result.n_queries <= 3 * vertices


@pytest.mark.parametrize("batch_size", [1, 7])
def test_a_run_in_rounds_survives_pickling_and_blank_answers(batch_size):
    X, y = fr.datasets.make_clusters(2000, 4, 2, 0.02, seed=0)
    run, told = fr.Recovery(X, fr.HullMargin(0.02), checks=0, seed=0), []
    while len(rows := run.ask(batch_size)):
        run.tell(rows, [None if row % 50 == 0 else y[row] for row in rows])
        told += rows.tolist()
        if len(told) % 100 < batch_size:
            run = pickle.loads(pickle.dumps(run))
    result = run.result()
    known = result.codes >= 0
    assert 200 < len(told) == len(set(told)) < 1000
    assert (np.flatnonzero(~known) % 50 == 0).all()
    np.testing.assert_array_equal(np.take(result.classes, result.codes[known]), y[known])
