"""What spares LPs and questions under a hull margin must change no label."""

import pickle

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import fastrecover as fr
import naive_hull
from bench.suites.workloads import exact, nearest_centre, recover
from fastrecover.assumptions.hull.cover import best_ball
from fastrecover.assumptions.hull.expanded_hull import ExpandedHull
from fastrecover.assumptions.hull.inner_ellipsoid import inner_ellipsoid
from fastrecover.geometry.frame import Frame
from fastrecover.geometry.level import Levels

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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extra", [0, 2])
def test_a_sweep_leaves_a_lone_row_just_past_the_margin(dtype, extra):
    rng = np.random.default_rng(extra)
    X = sphere(300_000, 5)[:, :3]
    X = np.vstack([X, [[1.62, 0, 0]]]) @ rng.normal(size=(3, 3 + extra)) + 5
    y = np.arange(len(X)) == len(X) - 1
    result = exact(recover(X.astype(dtype), y, fr.HullMargin(0.3), checks=0), y)
    assert len(X) - 1 in result.queried


def test_an_extended_program_gives_the_levels_of_all_its_vertices():
    V, points = np.random.default_rng(0).normal(size=(2, 45, 3))
    levels = Levels(Frame(V[:13]), expected=1000)
    levels.quickly(levels.frame.locate(points)[0])
    for more in (V[13:14], V[14:]):
        levels = levels.extended(levels.frame.including(more, levels.frame.locate(more)[0]))
    bounds = levels.quickly(levels.frame.locate(2 * points)[0])
    expected = np.array([naive_hull.level(V, point) for point in 2 * points])
    assert (bounds.lower <= expected + 1e-9).all()
    np.testing.assert_allclose(bounds.upper, expected, atol=1e-3)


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
